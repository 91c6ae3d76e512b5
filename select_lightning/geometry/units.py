"""What one answer labels."""

from abc import ABC, abstractmethod

import torch
from jaxtyping import Float, Int
from torch import Tensor

from select_lightning.core import keys
from select_lightning.core.described import Described
from select_lightning.core.errors import InputError
from select_lightning.core.scan import Batch
from select_lightning.geometry.shape import cells_of
from select_lightning.geometry.voxels import Voxels


class Unit(Described, ABC):
    """It partitions a scan. Strategies see the parts as `view.voxels`, whatever their shape."""

    name = "unit"
    size: float | None = None
    """About how many metres across one is, if it is more than a point."""
    has_one_class = False
    """Whether an answer gives all its points one class."""
    fewest_points = 1
    """That a person needs to tell what it is. Under a budget in answers, smaller ones are not asked about."""

    @abstractmethod
    def partition(
        self, xyz: Float[Tensor, "points 3"], attributes: Float[Tensor, "points channels"]
    ) -> Int[Tensor, " points"]:
        """For one scan or tile: a number from 0 for each point, which those of one unit share."""

    def divide(self, batch: Batch, without: Int[Tensor, " points"] | None = None) -> Voxels:
        """The units of a batch, leaving out some points and all that belong to another tile."""
        scans = zip(batch.xyz.split(list(batch.sizes)), batch.attributes.split(list(batch.sizes)), strict=True)
        parts = self.partitions_in(batch) or [self.partition(*scan) for scan in scans]
        key = torch.cat([part + place * keys.SCAN_STEP for place, part in enumerate(parts)])
        is_left_out = (
            batch.in_margin(self.deciding_places(batch.xyz))
            if batch.is_tiled
            else torch.zeros_like(key, dtype=torch.bool)
        )
        return Voxels.of_keys(key, is_left_out if without is None else is_left_out.index_fill_(0, without, True))

    def partitions_in(self, batch: Batch) -> list[Tensor]:
        """Those that the batch already carries."""
        return []

    def labelled(self, batch: Batch) -> Voxels:
        return self.divide(batch, without=(~batch.is_labelled()).nonzero()[:, 0])

    def deciding_places(self, xyz: Float[Tensor, "points 3"]) -> Float[Tensor, "points 3"]:
        """The place that decides which tile each point is picked in. With the points' own, borders cut units."""
        return xyz

    def require_fits(self, scan: str, diagonal: float, margin: float | None) -> None:
        """Refuse a scan that cannot be divided. A scan that is cut into tiles has their `margin`."""

    def __str__(self) -> str:
        return self.name


class Point(Unit):
    name = "point"

    def partition(self, xyz: Float[Tensor, "points 3"], attributes: Tensor) -> Int[Tensor, " points"]:
        return torch.arange(len(xyz), device=xyz.device)


class Voxel(Unit):
    """floor(xyz / size), in x, y, z order. One on the border of two tiles belongs to that of its lowest corner."""

    name, fewest_points = "voxel", 3
    size: float

    def __init__(self, size: float = 0.25) -> None:
        self.size = size

    def partition(self, xyz: Float[Tensor, "points 3"], attributes: Tensor) -> Int[Tensor, " points"]:
        return keys.of_cells(keys.cells(xyz, self.size))

    def deciding_places(self, xyz: Float[Tensor, "points 3"]) -> Float[Tensor, "points 3"]:
        return keys.cells(xyz, self.size).double() * self.size

    def require_fits(self, scan: str, diagonal: float, margin: float | None) -> None:
        if diagonal > self.size * keys.MAX_CELLS_ACROSS:
            raise InputError(
                f"Scan {scan} is {diagonal:.6g} m across, over the limit of {keys.MAX_CELLS_ACROSS:,} cells of "
                f"{self.size} m. Remove its stray points, or raise query.voxel_size."
            )
        if margin and self.size > margin:
            raise InputError(
                f"Scan {scan} is cut into tiles that overlap by {margin:g} m. Lower query.voxel_size to that."
            )

    def __str__(self) -> str:
        return f"voxel of {self.size} m"


class Segment(Unit):
    """A small connected piece of one surface, made of cells of this size."""

    name, has_one_class, fewest_points = "segment", True, 5
    size: float

    def __init__(self, size: float = 0.25) -> None:
        self.size = size

    def partition(self, xyz: Float[Tensor, "points 3"], attributes: Tensor) -> Int[Tensor, " points"]:
        cells = cells_of(xyz, attributes, self.size)
        return cells.segment[cells.of_point].to(xyz.device)

    def partitions_in(self, batch: Batch) -> list[Tensor]:
        return list(batch.cells.segment[batch.cells.of_point].split(list(batch.sizes))) if batch.cells else []
