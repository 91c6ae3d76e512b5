"""Run folders as groups that differ only by seed, with their means and spreads."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, Self

from select_lightning.core.errors import InputError
from select_lightning.core.words import natural
from select_lightning.io.run_files import RunFiles
from select_lightning.io.table import read_table

COMPARISON = "comparison.json"
"""Written by `compare`: the order of its rows, and the classes that it scores."""


@dataclass(frozen=True)
class Spread:
    mean: float
    deviation: float | None
    """The sample standard deviation; None for a single value."""

    @classmethod
    def of(cls, values: Iterable[float | None]) -> Self | None:
        known = [value for value in values if value is not None]
        return cls(fmean(known), stdev(known) if len(known) > 1 else None) if known else None

    def text(self, digits: int = 1) -> str:
        spread = "" if self.deviation is None else f" \N{PLUS-MINUS SIGN} {self.deviation:,.{digits}f}"
        return f"{self.mean:,.{digits}f}{spread}"


@dataclass(frozen=True)
class Run:
    files: RunFiles
    summary: dict[str, Any]
    rounds: list[dict[str, float | None]]
    """Each row of rounds.csv. `miou` is over the chosen classes, if there are any."""
    bought: Counter[str]

    @classmethod
    def read(cls, files: RunFiles, classes: Sequence[str]) -> Self:
        summary, columns = files.summarised(), ["voxels", "total_points", "miou"]
        if unknown := [name for name in classes if summary["iou"] and name not in summary["iou"]]:
            raise InputError(f"{files.path} has no class {unknown[0]!r}. Choose among {', '.join(summary['iou'])}.")
        rounds = []
        for line, cells in read_table(files.rounds, [*columns, *classes]):
            try:
                values = [float(cell) if cell else None for cell in cells]
            except ValueError:
                raise InputError(f"{files.rounds}, line {line} is damaged. Resume the run to write it again.") from None
            rounds.append(row := dict(zip(columns, values, strict=False)))
            if classes and row["miou"] is not None:
                row["miou"] = fmean(value or 0 for value in values[len(columns) :])
        while len(rounds) > 1 and rounds[-1]["miou"] is None and summary["miou"] is not None:
            rounds.pop()  # the run was stopped before it learnt from this round
        picks = read_table(files.picks, ["label"]) if files.picks.exists() else ()
        return cls(files, summary, rounds, Counter(label for _, (label,) in picks))

    @property
    def mixed_share(self) -> float | None:
        """In percent of the voxels that its queries bought."""
        mixed, voxels = self.summary.get("mixed_voxels", [None])[1:], sum(row["voxels"] or 0 for row in self.rounds[1:])
        return 100 * sum(mixed) / voxels if mixed and voxels and None not in mixed else None


@dataclass(frozen=True)
class Group:
    name: str
    runs: list[Run]
    """The finished ones."""
    unfinished: list[str]

    def at(self, key: str, round_number: int = -1) -> Spread | None:
        return Spread.of(run.rounds[round_number][key] for run in self.runs if round_number < len(run.rounds))

    def iou(self, name: str) -> Spread | None:
        return Spread.of((run.summary["iou"] or {}).get(name) for run in self.runs)

    def bought(self, name: str) -> float:
        return fmean(run.bought[name] for run in self.runs)

    def seconds(self, activity: str) -> Spread | None:
        timings = [run.summary["timings"] for run in self.runs]
        return Spread.of(sum(timing["rounds"][1:]) if activity == "queries" else timing[activity] for timing in timings)

    @property
    def voxels(self) -> Spread | None:
        return Spread.of(sum(row["voxels"] or 0 for row in run.rounds) or None for run in self.runs)

    @property
    def mixed_share(self) -> Spread | None:
        return Spread.of(run.mixed_share for run in self.runs)

    @property
    def is_ceiling(self) -> bool:
        return all(run.summary["strategy"] == "Full" for run in self.runs)


@dataclass(frozen=True)
class Comparison:
    groups: list[Group]
    chosen_classes: list[str]

    @classmethod
    def read(cls, folders: Sequence[Path], classes: Sequence[str] = ()) -> Self:
        """Folders named seedN in one parent are a group. Any other run folder is a group of its own."""
        layouts = [_layout(folder) for folder in folders]
        classes = list(classes) or layouts[0].get("classes", [])
        found: dict[Path, list[RunFiles]] = {}
        names: dict[Path, str] = {}
        for folder, layout in zip(folders, layouts, strict=True):
            runs = [
                path.parent.resolve() for path in folder.rglob("summary.json") if (path.parent / "rounds.csv").exists()
            ]
            if not runs:
                raise InputError(f"{folder} holds no run. Name a run_dir of fit or compare.")
            order = {name: place for place, name in enumerate(layout.get("rows", []))}
            for run in sorted(runs, key=lambda run: (order.get(run.parent.name, len(order)), natural(str(run)))):
                home = run.parent if re.fullmatch(r"seed\d+", run.name) else run
                if RunFiles(run) not in found.setdefault(home, []):
                    found[home].append(RunFiles(run))
                names[home] = home.name
        uses = Counter(names.values())
        names = {home: name if uses[name] == 1 else f"{home.parent.name}/{name}" for home, name in names.items()}
        return cls([_group(names[home], runs, classes) for home, runs in found.items()], classes)

    @property
    def scored(self) -> list[Group]:
        return [group for group in self.groups if group.runs]

    @property
    def runs(self) -> list[Run]:
        return [run for group in self.groups for run in group.runs]

    @property
    def classes(self) -> list[str]:
        named = (name for run in self.runs for name in [*(run.summary["iou"] or ()), *run.bought])
        return [name for name in dict.fromkeys(named) if name != "ignore"]

    @property
    def source(self) -> str:
        sources = ("simulated scans" if run.summary["simulated"] else run.summary["dataset"] for run in self.runs)
        return ", ".join(dict.fromkeys(sources))

    def verdict(self, group: Group) -> str:
        """How a group stands against the best one that is not fully supervised."""
        rivals = [(score, own) for own in self.scored if not own.is_ceiling and (score := own.at("miou"))]
        if (score := group.at("miou")) is None or group.is_ceiling:
            return "not validated" if score is None else "ceiling"
        top, best = max(rivals, key=lambda rival: rival[0].mean)
        if best is group:
            return "highest"
        gap = top.mean - score.mean
        if top.deviation is None or score.deviation is None:
            return f"{gap:.1f} lower; one seed, so the spread is unknown"
        return f"{gap:.1f} lower, {'within' if gap <= top.deviation + score.deviation else 'beyond'} the seeds' spread"

    def cautions(self) -> list[str]:
        def differ(key: str) -> bool:
            return len({json.dumps(run.summary[key]) for run in self.runs}) > 1

        points = [
            spread.mean for member in self.scored if not member.is_ceiling and (spread := member.at("total_points"))
        ]
        found = [
            f"{member.name} leaves out what has not finished: {', '.join(member.unfinished)}."
            for member in self.groups
            if member.unfinished
        ]
        if points and max(points) > 1.2 * min(points):
            found.append(f"The runs bought unequal numbers of points, by up to {max(points) / min(points):.1f} times.")
        if differ("steps"):
            found.append("The runs trained for unequal numbers of steps.")
        if differ("support"):
            found.append("The runs were scored on different validation points, so their scores cannot be compared.")
        return found


def _group(name: str, folders: list[RunFiles], classes: Sequence[str]) -> Group:
    finished = [files for files in folders if files.summarised()["status"] == "finished"]
    unfinished = [files.path.name for files in folders if files not in finished]
    return Group(name, [Run.read(files, classes) for files in finished], unfinished)


def _layout(folder: Path) -> dict[str, list[str]]:
    try:
        return dict(json.loads((folder / COMPARISON).read_bytes())) if (folder / COMPARISON).exists() else {}
    except (ValueError, TypeError):
        raise InputError(f"{folder / COMPARISON} is damaged. Remove it, or run compare again.") from None
