"""Point clouds without their labels, one at a time and in batches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, Self

import torch
from jaxtyping import Float, Int
from torch import Tensor

from select_lightning.core.sites import Sites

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


@dataclass(frozen=True)
class Batch:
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
    sites: Sites | None = None
    """The points on the network's grid, once they are on its device."""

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

    def tensors(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Self:
        moved = {name: tensor.to(device, non_blocking=non_blocking) for name, tensor in self.tensors().items()}
        return replace(self, **moved, sites=None)

    def pin_memory(self) -> Self:
        return replace(self, **{name: tensor.pin_memory() for name, tensor in self.tensors().items()})
