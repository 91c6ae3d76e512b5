"""Point clouds without their labels, one at a time and in batches."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, Self

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from numpy.typing import NDArray
from torch import Tensor

from select_lightning.core.cells import Cells
from select_lightning.core.sites import Sites
from select_lightning.core.tile import ORIGIN, Point, Tile

IGNORE = -1
"""The label of a point that belongs to no scored class. It is never predicted."""


def checksum(*tensors: Tensor | None) -> int:
    total = 0
    for values in (values for values in tensors if values is not None and values.numel()):
        total = zlib.crc32(np.ascontiguousarray(values.numpy()).data, total)
    return total


def checksum_of_places(xyz: NDArray[Any]) -> int:
    return len(xyz) << 32 | zlib.crc32(np.ascontiguousarray(xyz, np.float64).data)


def sequence_of(scan: str) -> str:
    return scan.rpartition("/")[0]


@dataclass(frozen=True)
class Scan:
    """One cloud or one tile of it, with its points in the order of the raw file."""

    id: str
    xyz: Float[Tensor, "points 3"]
    attributes: Float[Tensor, "points channels"]
    raw_index: Int[Tensor, " points"] | None = None
    """Each point's row in the file; None when all rows are here."""
    origin: Point = ORIGIN
    """What was subtracted from the file's coordinates."""
    blank_rows: int = 0
    """The file's rows that are no point."""
    tile: Tile | None = None
    file_checksum: int | None = None
    """Of the coordinates as the file has them, where `xyz` is not that."""
    declares_units: bool = False
    cells: Cells | None = None

    @property
    def rows(self) -> Int[Tensor, " points"]:
        return torch.arange(len(self.xyz)) if self.raw_index is None else self.raw_index

    def checksum(self) -> int:
        return checksum(self.xyz.T, self.attributes.T, self.raw_index)

    def place_checksum(self) -> int:
        """It changes when a point's index would mean another point, and with no setting."""
        return checksum_of_places(self.xyz.numpy()) if self.file_checksum is None else self.file_checksum

    def lacks_row(self, row: int) -> bool:
        return row >= len(self.xyz) + self.blank_rows

    def part(self, points: Int[Tensor, " kept"] | None, tile: Tile | None = None) -> Self:
        """Some of the points, or all for None."""
        if points is None:
            return replace(self, tile=tile)
        rows = points if self.raw_index is None else self.raw_index[points]
        cells = self.cells and self.cells.of_points(points)
        return replace(
            self, xyz=self.xyz[points], attributes=self.attributes[points], raw_index=rows, tile=tile, cells=cells
        )


@dataclass(frozen=True)
class Pick:
    """A request to label one unit of a scan. `points` are indices into the raw file, on the CPU."""

    scan: str
    points: Int[Tensor, " points"]
    answers: Int[Tensor, " points"] | None = None
    """Their labels, if those are known already."""
    guesses: Int[Tensor, " points"] | None = None
    """With these it is no request, but pseudo-labels for the time until the next round."""
    is_spot_check: bool = False


@dataclass(frozen=True)
class Batch:
    """Several scans or tiles laid end to end. Fields that a pass has no right to, or no use for, are None."""

    tiles: tuple[Tile, ...]
    sizes: tuple[int, ...]
    xyz: Float[Tensor, "points 3"]
    attributes: Float[Tensor, "points channels"]
    voxel_size: float
    """The edge of the network's grid, in metres."""
    raw_index: Int[Tensor, " points"] | None = None
    """Each point's row in its file; None when every scan is whole."""
    motion: Float[Tensor, "scans 3 4"] | None = None
    """The affine map that augments each scan."""
    distortion: tuple[int, ...] | None = None
    """Or the seed of each scan's indoor augmentation."""
    guesses: Int[Tensor, " points"] | None = None
    """Pseudo-labels. IGNORE where there is none, and where a label was bought."""
    labelled: Int[Tensor, " labelled"] | None = None
    """The points that `labels` describes; None when it describes them all."""
    labels: Int[Tensor, " labelled"] | None = None
    cells: Cells | None = None
    """With shape features, these are what the network reads in place of the points."""
    sites: Sites | None = None
    """The points on the network's grid, once they are on its device."""

    @classmethod
    def of(cls, scans: Sequence[Scan], voxel_size: float) -> Self:
        whole = all(scan.raw_index is None for scan in scans)
        return cls(
            tiles=tuple(scan.tile or Tile(scan.id) for scan in scans),
            sizes=tuple(len(scan.xyz) for scan in scans),
            xyz=torch.cat([scan.xyz for scan in scans]),
            attributes=torch.cat([scan.attributes for scan in scans]),
            voxel_size=voxel_size,
            cells=Cells.joined(cells) if (cells := [scan.cells for scan in scans if scan.cells]) else None,
            raw_index=None if whole else torch.cat([scan.rows for scan in scans]),
        )

    @property
    def scans(self) -> tuple[str, ...]:
        return tuple(tile.scan for tile in self.tiles)

    @property
    def is_tiled(self) -> bool:
        return any(tile.count > 1 for tile in self.tiles)

    def is_labelled(self) -> Bool[Tensor, " points"]:
        marks = torch.zeros(len(self.xyz), dtype=torch.bool, device=self.xyz.device)
        return marks if self.labelled is None else marks.index_fill_(0, self.labelled, True)

    def label_of_point(self) -> Int[Tensor, " points"]:
        """IGNORE where there is none."""
        if self.labels is not None and self.labelled is None:
            return self.labels
        labels = torch.full((len(self.xyz),), IGNORE, device=self.xyz.device)
        return labels if self.labels is None else labels.index_put_((self.labelled,), self.labels)

    def in_margin(self, positions: Float[Tensor, "points 3"]) -> Bool[Tensor, " points"]:
        """Whether each point is only context here, because the position that stands for it is in another tile."""
        parts = zip(self.tiles, positions.split(list(self.sizes)), strict=True)
        return ~torch.cat([tile.holds(part) for tile, part in parts])

    @property
    def starts(self) -> list[int]:
        """The index in the batch of each scan's first point."""
        return list(accumulate(self.sizes[:-1], initial=0))

    def tensors(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Self:
        moved = {name: tensor.to(device, non_blocking=non_blocking) for name, tensor in self.tensors().items()}
        return replace(self, **moved, cells=self.cells and self.cells.to(device), sites=None)

    def pin_memory(self) -> Self:
        return replace(self, **{name: tensor.pin_memory() for name, tensor in self.tensors().items()})
