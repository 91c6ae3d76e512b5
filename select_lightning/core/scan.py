"""Point clouds without their labels, one at a time and in batches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from itertools import accumulate
from typing import Self

import torch
from jaxtyping import Float, Int
from torch import Tensor

IGNORE = -1
"""The label of a point that belongs to no scored class. It is never predicted."""


@dataclass(frozen=True)
class Scan:
    """One cloud, with its points in the order of the raw file."""

    id: str
    xyz: Float[Tensor, "points 3"]
    attributes: Float[Tensor, "points channels"]


@dataclass(frozen=True)
class Pick:
    """A request to label one unit of a scan. `points` are indices into the raw file, on the CPU."""

    scan: str
    points: Int[Tensor, " points"]


class Movable:
    """Lets Lightning and its loaders move a dataclass of tensors."""

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Self:
        return self._with_tensors(lambda tensor: tensor.to(device, non_blocking=non_blocking))

    def pin_memory(self) -> Self:
        return self._with_tensors(Tensor.pin_memory)

    def _with_tensors(self, move: Callable[[Tensor], Tensor]) -> Self:
        values = {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]
        moved = {name: move(value) for name, value in values.items() if isinstance(value, Tensor)}
        return replace(self, **moved)  # type: ignore[type-var]


@dataclass(frozen=True)
class Batch(Movable):
    """Several scans laid end to end. Fields that a pass has no right to, or no use for, are None."""

    scans: tuple[str, ...]
    sizes: tuple[int, ...]
    xyz: Float[Tensor, "points 3"]
    attributes: Float[Tensor, "points channels"]
    voxel_size: float
    """The edge of the network's grid, in metres."""
    motion: Float[Tensor, "scans 3 4"] | None = None
    """The affine map that augments each scan."""
    labelled: Int[Tensor, " labelled"] | None = None
    """The points that `labels` describes; None when it describes them all."""
    labels: Int[Tensor, " labelled"] | None = None

    @classmethod
    def of(cls, scans: Sequence[Scan], voxel_size: float) -> Self:
        return cls(
            scans=tuple(scan.id for scan in scans),
            sizes=tuple(len(scan.xyz) for scan in scans),
            xyz=torch.cat([scan.xyz for scan in scans]),
            attributes=torch.cat([scan.attributes for scan in scans]),
            voxel_size=voxel_size,
        )

    @property
    def starts(self) -> list[int]:
        """The index in the batch of each scan's first point."""
        return list(accumulate(self.sizes[:-1], initial=0))
