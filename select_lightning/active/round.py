from dataclasses import dataclass
from typing import Any, Self

from select_lightning.training.scores import Scores


@dataclass
class Round:
    """What a round bought, and how good the model became with it. Round 0 comes before training."""

    number: int
    epoch: int
    """The epochs finished when it ran."""
    voxels: int
    points: int
    total_points: int
    seconds: float
    loss: float | None = None
    """Of the last epoch before the next query or the end."""
    scores: Scores | None = None
    """From the last validation before the next query or the end."""

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**{**state, "scores": state["scores"] and Scores(**state["scores"])})
