"""One finished run, as a report needs it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple, Self

from select_lightning.core.errors import InputError
from select_lightning.core.words import name_key
from select_lightning.io.run_files import RunFiles
from select_lightning.io.table import read_table


class Test(NamedTuple):
    """What a run was scored on. Only runs with the same can be ranked."""

    source: str
    support: tuple[tuple[str, int], ...]

    def __str__(self) -> str:
        return f"{self.source}, {sum(points for _, points in self.support):,} validation points"


@dataclass(frozen=True)
class Run:
    files: RunFiles
    summary: dict[str, Any]
    rounds: list[dict[str, float | None]]
    """`score` is the mean over the chosen classes, or the official `miou` if none are chosen."""
    bought: Counter[str]
    scans_reached: list[int]
    """By each query."""

    @classmethod
    def read(cls, files: RunFiles, classes: Sequence[str]) -> Self:
        summary, columns = files.summarised(), ["voxels", "total_points", "miou"]
        names = {name_key(name): name for name in summary["iou"] or ()}
        if unknown := [name for name in classes if names and name_key(name) not in names]:
            raise InputError(f"{files.path} has no class {unknown[0]!r}. Choose among {', '.join(names.values())}.")
        rounds, answers = [], 0.0
        for line, cells in read_table(files.rounds, [*columns, *(names[name_key(name)] for name in classes if names)]):
            try:
                values = [float(cell) if cell else None for cell in cells]
            except ValueError:
                raise InputError(f"{files.rounds}, line {line} is damaged. Resume the run to write it again.") from None
            row, present = dict(zip(columns, values, strict=False)), [iou for iou in values[3:] if iou is not None]
            score = row["miou"] if not classes else fmean(present) if present else None
            rounds.append(row | {"score": score, "answers": (answers := answers + (row["voxels"] or 0))})
        if not rounds:
            raise InputError(f"{files.rounds} has no rounds. Resume the run with --ckpt_path last to write it again.")
        rounds[-1]["answers"] = summary.get("total_answers", answers)  # people may have left some open
        while len(rounds) > 1 and rounds[-1]["miou"] is None and summary["miou"] is not None:
            rounds.pop()  # the run was stopped before it learnt from this round
        bought, reached = Counter[str](), set[tuple[str, str]]()
        for _, (number, scan, label) in (
            read_table(files.picks, ["round", "scan", "label"]) if files.picks.exists() else ()
        ):
            bought[label] += 1
            reached.add((number, scan))
        scans = Counter(number for number, _ in reached)
        return cls(files, summary, rounds, bought, [scans[str(number)] for number in range(1, len(rounds))])

    @property
    def source(self) -> str:
        return "simulated scans" if self.summary["simulated"] else str(self.summary["dataset"])

    @property
    def test(self) -> Test | None:
        return self.summary["support"] and Test(self.source, tuple(sorted(self.summary["support"].items())))

    @property
    def mixed_share(self) -> float | None:
        """In percent of the voxels that its queries bought."""
        mixed, voxels = self.summary.get("mixed_voxels", [None])[1:], sum(row["voxels"] or 0 for row in self.rounds[1:])
        return 100 * sum(mixed) / voxels if mixed and voxels and None not in mixed else None
