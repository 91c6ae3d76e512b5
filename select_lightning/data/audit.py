"""What a split holds, file by file, for `check`. Unlike a run, it goes on past a broken file."""

from collections import Counter
from dataclasses import dataclass, field

import torch
from jaxtyping import Int
from torch import Tensor

from select_lightning.core.errors import InputError
from select_lightning.core.parallel import in_order
from select_lightning.core.scan import IGNORE, Batch
from select_lightning.core.words import counted
from select_lightning.data.split import Split
from select_lightning.geometry.cutting import first_in_cell
from select_lightning.geometry.units import Unit

MEASURED_SCANS = 200
"""Counting voxels costs more than reading, so it is done on this many scans, evenly spaced."""
_NOTES = {
    "blank": "with rows that are no point",
    "tiled": "cut into tiles",
    "flat": "with a missing or constant attribute",
}


@dataclass
class Audit:
    split: Split
    class_points: Int[Tensor, " classes"]
    """The last counts the ignored points."""
    totals: Counter[str] = field(default_factory=Counter)
    broken: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, split: Split, classes: int, unit: Unit) -> "Audit":
        """Leaves only the sound scans in the split."""
        audit, scans = cls(split, torch.zeros(classes + 1, dtype=torch.long)), list(split.scans)
        measured = set(scans[:: -(-len(scans) // MEASURED_SCANS) or 1])

        def examine(scan: str) -> tuple[Counter[str], Tensor | int] | str:
            try:
                return _examine(split, scan, classes, unit, scan in measured)
            except (InputError, OSError) as error:
                return str(error)

        with split.progress(f"Checking {split.name} scans", len(scans)) as advance:
            for found in in_order(examine, scans, split.threads):
                if isinstance(found, str):
                    audit.broken.append(found)
                else:
                    audit.totals.update(found[0])
                    audit.class_points += found[1]
                advance(1)
        split.scans[:] = [scan for scan in scans if scan in split.summaries]
        return audit

    @property
    def points_per_voxel(self) -> float:
        return self.totals["measured points"] / max(self.totals["voxels"], 1)

    def describe(self, expected: int | None) -> str:
        totals, sound = self.totals, len(self.split.scans)
        text = counted(sound + len(self.broken), "scan")
        if expected:
            text += f" of the {expected:,} that the whole download has"
        if self.broken:
            text += f", {len(self.broken):,} of them broken"
        if totals["measured"]:
            sites, voxels = (totals[name] // totals["measured"] for name in ("sites", "voxels"))
            text += (
                f"; {self.split.points:,} points. A scan has about {self.split.points // sound:,} points, "
                f"{sites:,} sites of the network's grid and {voxels:,} query voxels"
            )
        notes = [f"{totals[key]:,} {note}" for key, note in _NOTES.items() if totals[key]]
        return f"{text}. Scans: {', '.join(notes)}" if notes else text


def _examine(split: Split, scan: str, classes: int, unit: Unit, measure: bool) -> tuple[Counter[str], Tensor | int]:
    reading, grid = split.inspect(scan), split.source.tiler.voxel_size
    first = reading.tiles[0]
    totals = Counter(
        blank=int(first.blank_rows > 0),
        tiled=int(len(reading.tiles) > 1),
        flat=int((first.attributes == first.attributes[0]).all(dim=0).any()),
    )
    if measure:
        totals.update({"measured": 1, "measured points": reading.summary.points})
        for part in reading.tiles:
            batch = Batch.of([part], grid)
            totals["sites"] += int((first_in_cell(part.xyz, grid) & ~batch.in_margin(part.xyz)).sum())
            totals["voxels"] += len(unit.divide(batch))
    truth = reading.truth
    return totals, 0 if truth is None else truth.masked_fill(truth == IGNORE, classes).bincount(minlength=classes + 1)
