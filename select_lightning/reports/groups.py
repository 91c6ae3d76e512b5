"""Runs that differ only by seed, with their means and spreads."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import NamedTuple, Self

from scipy.special import stdtrit

from select_lightning.reports.run import Run, Test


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


class Gain(NamedTuple):
    mean: float
    margin: float | None
    """Half of Student's 95 % interval; None for a single seed."""
    seeds: int


@dataclass(frozen=True)
class Group:
    name: str
    runs: list[Run]

    def at(self, key: str, round_number: int = -1) -> Spread | None:
        return Spread.of(run.rounds[round_number][key] for run in self.runs if round_number < len(run.rounds))

    def iou(self, name: str) -> Spread | None:
        return Spread.of((run.summary["iou"] or {}).get(name) for run in self.runs)

    def bought(self, name: str) -> float:
        return fmean(run.bought[name] for run in self.runs)

    def seconds(self, activity: str) -> Spread | None:
        timings = [run.summary["timings"] for run in self.runs]
        return Spread.of(sum(timing["rounds"][1:]) if activity == "queries" else timing[activity] for timing in timings)

    def gain_over(self, baseline: "Group") -> Gain | None:
        """Paired by seed: runs of one seed share their first weights, their order of scans and often round 0."""
        mine, theirs = (
            {run.summary["seed"]: run.rounds[-1]["score"] for run in group.runs} for group in (self, baseline)
        )
        gaps = [
            one - other for seed, one in mine.items() if one is not None and (other := theirs.get(seed)) is not None
        ]
        if self.test != baseline.test or not gaps:
            return None
        margin = stdtrit(len(gaps) - 1, 0.975) * stdev(gaps) / len(gaps) ** 0.5 if gaps[1:] else None
        return Gain(fmean(gaps), margin, len(gaps))

    @property
    def test(self) -> Test | None:
        return self.runs[0].test

    @property
    def scans_reached(self) -> Spread | None:
        """By the query that reached the fewest."""
        return Spread.of(min(run.scans_reached, default=None) for run in self.runs)

    @property
    def mixed_share(self) -> Spread | None:
        return Spread.of(run.mixed_share for run in self.runs)

    @property
    def is_ceiling(self) -> bool:
        return all(run.summary["strategy"] == "Full" for run in self.runs)
