"""What a method may add to training."""

from collections.abc import Callable
from typing import Protocol, TypeAlias

from jaxtyping import Float, Int
from torch import Tensor, nn

from select_lightning.core.described import Described
from select_lightning.core.scan import Batch
from select_lightning.core.sites import Encoding

LabelledFeatures: TypeAlias = Callable[[int], tuple[Float[Tensor, "points channels"], Int[Tensor, " points"]]]
"""Runs the model on at most so many scans, and gives their labelled points' features and labels, on the CPU."""


class Student(Protocol):
    """The model that is being trained."""

    @property
    def backbone(self) -> nn.Module: ...

    @property
    def classifier(self) -> nn.Linear: ...

    def encode(self, batch: Batch, backbone: nn.Module | None = None) -> Encoding: ...


class Extra(Described, nn.Module):
    """Override any of the hooks. Its parameters are in the checkpoint, and are optimised if they require a gradient."""

    name = "extra"
    """Its attribute on the module, and its word in the plan."""
    needs_unlabelled_scans = False
    """Otherwise an epoch passes over scans that have no label."""

    def attach(self, student: Student) -> None:
        """Make the parameters that depend on the model."""

    def begin_round(self, student: Student, number: int, labelled_features: LabelledFeatures) -> None:
        """Once a round's labels are in, on every process."""

    def pseudo_labels(self, batch: Batch) -> Int[Tensor, " points"] | None:
        """Classes to train on beside the labels, with -1 for none. The batch is still on the CPU."""
        return None

    def loss(self, student: Student, batch: Batch, encoding: Encoding) -> Float[Tensor, ""] | None:
        """What to add to a training step's loss."""
        return None

    def after_step(self, student: Student) -> None:
        """After each step of the optimiser."""
