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
    total_points: int = 0
    seconds: float = 0
    loss: float | None = None
    """Of the last epoch before the next query or the end."""
    scores: Scores | None = None
    """From the last validation before the next query or the end."""

    mixed: int | None = None
    """The voxels that turned out to hold more than one class."""
    given: int = 0
    """Those of `total_points` that nobody asked for."""
    unanswered: int = 0
    """The requests that people have left open."""
    purity: float | None = None
    """Of the points that a simulated answer gave one class, the share that truly have it."""
    scans: int | None = None
    """Those that it picked from."""

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**{**state, "scores": state["scores"] and Scores(**state["scores"])})

    def metrics(self) -> dict[str, float]:
        """What it cost and bought, under the names that loggers show."""
        bought = {f"query/{name}": getattr(self, name) for name in ("seconds", "voxels", "points", "total_points")}
        return {"round": self.number, **bought, "query/answers": self.voxels - self.unanswered}
