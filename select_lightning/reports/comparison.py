"""Rows side by side, and what may truly be said of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from select_lightning.core.errors import InputError
from select_lightning.core.words import name_key
from select_lightning.reports.finding import Layout, find_groups
from select_lightning.reports.groups import Group
from select_lightning.reports.run import Run

TIE = 0.05
"""Scores are shown to a tenth."""


@dataclass(frozen=True)
class Comparison:
    groups: list[Group]
    """Those scored on the same points stand together, the best first."""
    chosen_classes: list[str]
    left_out: list[str]

    @classmethod
    def read(cls, folders: Sequence[Path], classes: Sequence[str] = ()) -> Self:
        chosen = list({name_key(name): name for name in classes or Layout.read(folders[0]).classes}.values())
        groups, left_out = find_groups(folders, chosen)
        if not groups:
            raise InputError(f"No run in {folders[0]} has finished. Resume them, and report again.")
        tests = [*dict.fromkeys(group.test for group in groups if group.test), None]
        groups.sort(key=lambda group: (tests.index(group.test), -(score.mean if (score := group.at("score")) else -1)))
        comparison = cls(groups, chosen, left_out)
        if chosen and tests[0] and not comparison.scored_classes:
            raise InputError(f"No validation point is of the class {chosen[0]!r}. Choose classes that have some.")
        return comparison

    @property
    def runs(self) -> list[Run]:
        return [run for group in self.groups for run in group.runs]

    @cached_property
    def classes(self) -> list[str]:
        named = (name for run in self.runs for name in [*(run.summary["iou"] or ()), *run.bought])
        chosen, names = set(map(name_key, self.chosen_classes)), dict.fromkeys(named)
        return sorted((name for name in names if name != "ignore"), key=lambda name: name_key(name) not in chosen)

    @cached_property
    def scored_classes(self) -> list[str]:
        """The chosen ones that have validation points."""
        chosen = set(map(name_key, self.chosen_classes))
        return [
            name for name in self.classes if name_key(name) in chosen and any(group.iou(name) for group in self.groups)
        ]

    @property
    def score_name(self) -> str:
        count = len(self.scored_classes)
        return f"Mean IoU of {count} class{'es' * (count != 1)}" if self.chosen_classes else "mIoU"

    @property
    def rule(self) -> str:
        if self.chosen_classes:
            return f"{self.score_name} is over {', '.join(self.scored_classes)}, and is not the official score."
        return "mIoU follows the data set's official rule."

    @property
    def source(self) -> str:
        return ", ".join(dict.fromkeys(run.source for run in self.runs))

    @property
    def notes(self) -> list[str]:
        """What has to go wherever the table goes."""
        return [f"Scores on {self.source}, in percent. {self.rule}", *self.cautions]

    def verdict(self, group: Group) -> str:
        """How a group stands against the best that was scored on the same points and is not fully supervised."""
        if (score := group.at("score")) is None or group.is_ceiling:
            return "not validated" if score is None else "ceiling"
        rivals = [
            (spread, other)
            for other in self.groups
            if other is not group
            and other.test == group.test
            and not other.is_ceiling
            and (spread := other.at("score"))
        ]
        if not rivals:
            return "no other row was scored on its data" if self.groups[1:] else "the only row"
        top, best = rivals[0]
        if abs(gap := top.mean - score.mean) < TIE:
            return f"level with {best.name}"
        if gap < 0:
            is_alone = all(other.test in (None, group.test) for other in self.groups)
            return "highest" + " on its data" * (not is_alone) + " of those that finished" * bool(self.left_out)
        if top.deviation is None or score.deviation is None:
            few = "one seed" if score.deviation is None else "the highest has one seed"
            return f"{gap:.1f} lower; {few}, so the spread is unknown"
        return f"{gap:.1f} lower, {'within' if gap <= top.deviation + score.deviation else 'beyond'} the seeds' spread"

    @cached_property
    def cautions(self) -> list[str]:
        found, rows_of = list(self.left_out), dict[str, list[Group]]()
        for group in (group for group in self.groups if group.test):
            rows_of.setdefault(repr(group.test), []).append(group)
        if len(rows_of) > 1:
            parts = (f"{', '.join(group.name for group in rows)} on {rows[0].test}" for rows in rows_of.values())
            found.append(f"Only rows that were scored on the same points can be compared: {'; '.join(parts)}.")
        scored = set(map(name_key, self.scored_classes))
        if rows_of and (absent := [name for name in self.chosen_classes if name_key(name) not in scored]):
            found.append(f"The mean leaves out the classes without validation points: {', '.join(absent)}.")
        for rows in rows_of.values():
            found += _inequalities([group for group in rows if not group.is_ceiling])
        return list(dict.fromkeys(found))


def _inequalities(groups: list[Group]) -> list[str]:
    found, runs = [], [run for group in groups for run in group.runs]
    for key, name in {"total_points": "points", "answers": "answers"}.items():
        costs = [spread.mean for group in groups if (spread := group.at(key)) and spread.mean]
        if costs and max(costs) > 1.2 * min(costs):
            found.append(f"The runs bought unequal numbers of {name}, by up to {max(costs) / min(costs):.1f} times.")
    for key, words in {"steps": "for unequal numbers of steps", "pool_points": "on different scans"}.items():
        if len({run.summary.get(key) for run in runs}) > 1:
            found.append(f"The runs trained {words}.")
    return found
