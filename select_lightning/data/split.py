"""The first read of each scan: it finds broken files, cuts tiles, and lets a resume notice changed files."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from select_lightning.core.errors import InputError
from select_lightning.core.parallel import in_order
from select_lightning.core.progress import Progress
from select_lightning.core.scan import Scan, checksum
from select_lightning.core.tile import MARGIN_CELLS, Point, Tile
from select_lightning.data.source import TileSource, Truth
from select_lightning.geometry.cutting import extent
from select_lightning.geometry.units import Unit


@dataclass(frozen=True, slots=True)
class ScanSummary:
    points: int
    """Those that can be labelled or scored."""
    points_checksum: int
    labels_checksum: int
    place_checksum: int
    diagonal: float
    """Of the widest tile."""
    shape: tuple[int, list[float]]
    """The number of points and their spread, which no change of name, format, order or frame alters."""
    origin: Point
    tiles: tuple[Tile, ...]


@dataclass(frozen=True)
class Reading:
    summary: ScanSummary
    tiles: list[Scan]
    truth: Truth


@dataclass
class Split:
    """It reads nothing until asked, so that round 0 can pick from the same read."""

    name: str
    scans: list[str]
    source: TileSource
    reads_truth: bool
    threads: int
    progress: Progress
    unit: Unit | None = None
    summaries: dict[str, ScanSummary] = field(default_factory=dict)

    def walk(self, scans: Iterable[str]) -> Iterator[Scan]:
        """The tiles of these scans, without their truth."""
        for reading in in_order(self.inspect, scans, self.threads):
            yield from map(self.source.with_cells, reading.tiles)

    def complete(self) -> dict[str, ScanSummary]:
        if len(self.summaries) < len(self.scans):
            unread = [scan for scan in self.scans if scan not in self.summaries]
            with self.progress(f"Checking {self.name} scans", len(unread)) as advance:
                for _ in in_order(self.inspect, unread, self.threads):
                    advance(1)
        return self.summaries

    def inspect(self, scan: str) -> Reading:
        reader = self.source.reader
        cloud, truth = reader.with_truth(scan) if self.reads_truth else (reader.scan(scan), None)
        if not len(cloud.xyz):
            raise InputError(
                f"{reader.path(scan)} has no point with finite coordinates other than 0, 0, 0. "
                "Export it again, or remove it."
            )
        if truth is not None:
            self.require_a_label_a_row(cloud, truth)
        of_points = cloud.checksum()
        of_labels = checksum(None if truth is None else truth.short())
        parts = self.source.prepare(cloud, truth, of_points, of_labels)
        tiles = tuple(part.tile for part in parts if part.tile)
        inside = [
            tile.holds(part.xyz).sum() if tile.count > 1 else len(part.xyz)
            for tile, part in zip(tiles, parts, strict=True)
        ]
        diagonal = max(float(extent(part.xyz).norm()) for part in parts)
        shape = len(cloud.xyz), cloud.xyz.double().std(dim=0, correction=0).tolist()
        summary = ScanSummary(
            int(sum(inside)), of_points, of_labels, cloud.place_checksum(), diagonal, shape, cloud.origin, tiles
        )
        self._require_fits(scan, summary)
        self.summaries[scan] = summary
        return Reading(summary, parts, truth)

    def require_a_label_a_row(self, scan: Scan, truth: torch.Tensor) -> None:
        if len(truth) != len(scan.xyz) + scan.blank_rows:
            raise InputError(
                f"{self.source.reader.path(scan.id)} has {len(scan.xyz) + scan.blank_rows:,} rows, but its labels have "
                f"{len(truth):,}. Give each row one label, rows without coordinates too."
            )

    def tiles(self, scans: Iterable[str]) -> list[Tile]:
        summary = self.complete()
        return [tile for scan in scans for tile in summary[scan].tiles]

    @property
    def points(self) -> int:
        return sum(summary.points for summary in self.complete().values())

    def checksums(self) -> dict[str, int]:
        return {scan: summary.place_checksum for scan, summary in self.complete().items()}

    def allow_queries(self, unit: Unit) -> None:
        """From now on, refuse a scan that cannot be divided into these."""
        self.unit = unit
        for scan, summary in self.summaries.items():
            self._require_fits(scan, summary)

    def state_dict(self) -> dict[str, Any]:
        summary = [self.complete()[scan] for scan in self.scans]
        checksums = [(entry.points_checksum, entry.labels_checksum, entry.place_checksum) for entry in summary]
        return {"scans": list(self.scans), "checksums": torch.tensor(checksums, dtype=torch.long).view(-1, 3)}

    def differences(
        self, state: dict[str, Any], labelled: Container[str], same_classes: bool
    ) -> tuple[list[str], list[str]]:
        """How these scans differ from those that `state_dict` described: the `labelled` ones, and the others."""
        before, now = dict(zip(state["scans"], state["checksums"].tolist(), strict=True)), self.complete()
        shared = [scan for scan in before if scan in now]
        found = {
            "missing": [scan for scan in before if scan not in now],
            "new": [scan for scan in self.scans if scan not in before],
            "changed points in": [scan for scan in shared if before[scan][0] != now[scan].points_checksum],
            "changed labels in": [scan for scan in shared if before[scan][1] != now[scan].labels_checksum]
            * same_classes,
        }
        with_labels, without = (
            [
                f"{what} {self.name} scan {scans[0]}" + (f" and {len(scans) - 1:,} more" if scans[1:] else "")
                for what, of_kind in found.items()
                if (scans := [scan for scan in of_kind if (scan in labelled) == wanted])
            ]
            for wanted in (True, False)
        )
        return with_labels, without

    def require_none_of(self, training: dict[str, Any]) -> None:
        """Refuse a scan that was trained on, by the `state_dict` of those."""
        trained = {checksum: scan for scan, checksum in recorded_places(training).items()}
        for scan, summary in self.complete().items():
            if twin := trained.get(summary.place_checksum) or (scan == trained.get(~summary.points_checksum) and scan):
                raise InputError(f"Scan {scan} of data.{self.name}_split was trained on, as {twin}. Leave it out.")

    def _require_fits(self, scan: str, summary: ScanSummary) -> None:
        if self.unit:
            margin = MARGIN_CELLS * self.source.tiler.voxel_size
            self.unit.require_fits(scan, summary.diagonal, margin if len(summary.tiles) > 1 else None)


def recorded_places(state: dict[str, Any]) -> dict[str, int]:
    """Each scan's `place_checksum`, from a split's `state_dict`."""
    return dict(zip(state["scans"], state["checksums"][:, 2].tolist(), strict=True))
