"""Scans as the network takes them: whole if they fit, and otherwise as tiles that are cut once and cached."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import torch
from jaxtyping import Int
from torch import Tensor

from select_lightning.core.cells import Cells
from select_lightning.core.errors import InputError
from select_lightning.core.scan import IGNORE, Batch, Scan
from select_lightning.core.tile import MARGIN_CELLS, Tile
from select_lightning.datasets.dataset import Dataset, Reader
from select_lightning.geometry.cutting import cut, first_in_cell
from select_lightning.geometry.shape import REACH, VERSION, cells_of
from select_lightning.geometry.spacing import require_metres
from select_lightning.io import cache

Truth: TypeAlias = Int[Tensor, " points"] | None


@dataclass(frozen=True)
class Tiler:
    dataset: Dataset
    voxel_size: float
    max_sites: int
    subsample: float | None = None
    shape_cell: float | None = None

    def tiles_of(self, scan: Scan) -> Iterator[Scan]:
        if not self.dataset.calibration.is_format_2:
            require_metres(scan, self.voxel_size)
        if self.subsample:
            scan = scan.part(first_in_cell(scan.xyz, self.subsample).nonzero()[:, 0])
        margin = MARGIN_CELLS * self.voxel_size
        reach = max(margin, REACH * (self.shape_cell or 0))  # all that a feature sees, so that tiles leave no seam
        for tile, rows in cut(scan, self.voxel_size, self.max_sites, self.dataset.anchor, reach):
            part = scan.part(rows, tile)
            if self.shape_cell:
                part = replace(part, cells=cells_of(part.xyz, part.attributes, self.shape_cell))
            yield part if rows is None else part.part(tile.holds(part.xyz, margin).nonzero()[:, 0], tile)


@dataclass(frozen=True)
class TileSource:
    """Reads tiles. With `reveals_truth` its batches carry every label, as validation needs."""

    reader: Reader
    tiler: Tiler
    reveals_truth: bool = False

    def prepare(self, scan: Scan, truth: Truth, *content: int) -> list[Scan]:
        """`content` is checksums of the scan and its truth."""
        tiler, parts = self.tiler, []
        settings = type(tiler.dataset).__name__, tiler.voxel_size, tiler.max_sites, tiler.subsample, self.reveals_truth
        settings += (tiler.shape_cell, VERSION)  # type: ignore[assignment]
        for part in tiler.tiles_of(scan):
            assert part.tile
            if part.tile.count > 1 or tiler.subsample or tiler.shape_cell:
                name = cache.name_for([], "tile", scan.id, len(scan.xyz), content, settings, part.tile.number)
                part = replace(part, tile=replace(part.tile, stored=name))
                if not cache.holds(name):
                    self._store(name, part, truth)
            parts.append(part if part.tile and part.tile.count == 1 else replace(part, cells=None))  # to save memory
        return parts

    def with_cells(self, part: Scan) -> Scan:
        """One of those that `prepare` returned."""
        return self._read(part.tile)[0] if part.tile and self.tiler.shape_cell and not part.cells else part

    def batch(self, tiles: list[Tile]) -> Batch:
        scans, truths = zip(*map(self._read, tiles), strict=True)
        batch = Batch.of(scans, self.tiler.voxel_size)
        if not self.reveals_truth:
            return batch
        labels = torch.cat(truths)
        return replace(
            batch, labels=labels.masked_fill(batch.in_margin(batch.xyz), IGNORE) if batch.is_tiled else labels
        )

    def _read(self, tile: Tile) -> tuple[Scan, Truth]:
        if tile.stored and (arrays := cache.load_often(tile.stored)):
            held = {name: torch.from_numpy(values) for name, values in arrays.items()}
            cells = {name.removeprefix("cells."): values for name, values in held.items() if "." in name}
            scan = Scan(
                tile.scan,
                held["xyz"],
                held["attributes"],
                held["rows"],
                tile=tile,
                cells=Cells(**cells) if cells else None,
            )
            return scan, held["truth"].long() if self.reveals_truth else None
        scan, truth = self.reader.with_truth(tile.scan) if self.reveals_truth else (self.reader.scan(tile.scan), None)
        if tile.stored:  # the cache was cleared, or is another machine's
            same = (part for part in self.tiler.tiles_of(scan) if part.tile and _box(part.tile) == _box(tile))
            if (part := next(same, None)) is None:
                raise InputError(f"{self.reader.path(tile.scan)} changed during the run. Restore it, and resume.")
            self._store(tile.stored, scan := part, truth)
        return replace(scan, tile=tile), truth if truth is None or scan.raw_index is None else truth[scan.raw_index]

    def _store(self, name: str, part: Scan, truth: Truth) -> None:
        labels = {"truth": truth[part.rows].short()} if self.reveals_truth and truth is not None else {}
        held = {"xyz": part.xyz, "attributes": part.attributes, "rows": part.rows, **labels}
        held |= {f"cells.{key}": values for key, values in (vars(part.cells) if part.cells else {}).items()}
        cache.store(name, {key: values.numpy() for key, values in held.items()})


def _box(tile: Tile) -> object:
    return tile.low, tile.high
