"""What a method may add to training."""

from typing import Protocol

from jaxtyping import Float, Int
from torch import Tensor, nn

from select_lightning.core.described import Described
from select_lightning.core.scan import Batch
from select_lightning.core.sites import Encoding
from select_lightning.extras.cell_net import CellNet


class Labelled(Protocol):
    """What is labelled so far, on the CPU."""

    def labelled_features(self, most_scans: int) -> tuple[Float[Tensor, "points channels"], Int[Tensor, " points"]]:
        """The model's features and the labels of the labelled points, in at most so many scans."""

    def labelled_cells(self) -> tuple[Float[Tensor, "cells features"], Int[Tensor, " cells"], Float[Tensor, " cells"]]:
        """The shape features, labels and weights of the labelled cells."""


class Student(Protocol):
    """The model that is being trained."""

    @property
    def backbone(self) -> nn.Module: ...

    @property
    def classifier(self) -> nn.Linear: ...

    @property
    def cell_net(self) -> CellNet | None: ...

    @property
    def global_step(self) -> int: ...

    @property
    def inherited_classes(self) -> list[str] | None: ...

    def encode(self, batch: Batch, backbone: nn.Module | None = None) -> Encoding: ...


class Extra(Described, nn.Module):
    """Override any of the hooks. Its parameters are in the checkpoint, and are optimised if they require a gradient."""

    name = "extra"
    """Its attribute on the module, and its word in the plan."""
    needs_unlabelled_scans = False
    """Otherwise an epoch passes over scans that have no label."""
    picks_rounds = False
    """Strategies then ask it in place of the network, through `encode`, `classify`, `logits` and `predict`."""

    def attach(self, student: Student) -> None:
        """Make the parameters that depend on the model."""

    def begin_round(self, student: Student, number: int, labelled: Labelled) -> None:
        """Once a round's labels are in, on every process."""

    def pseudo_labels(self, batch: Batch) -> Int[Tensor, " points"] | None:
        """Classes to train on beside the labels, with -1 for none. The batch is still on the CPU."""
        return None

    def loss(self, student: Student, batch: Batch, encoding: Encoding) -> Float[Tensor, ""] | None:
        """What to add to a training step's loss."""
        return None

    def after_step(self, student: Student) -> None:
        """After each step of the optimiser."""
