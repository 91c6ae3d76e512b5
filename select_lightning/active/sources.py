"""Where a round's picks come from: a strategy's query, another run, or nowhere, since every label is there."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from select_lightning.active.budget import afford
from select_lightning.active.other_run import OtherRun
from select_lightning.active.pool import TrainingPool
from select_lightning.active.spot_checks import with_spot_checks
from select_lightning.core.errors import InputError, require
from select_lightning.core.scan import Pick
from select_lightning.data import ActiveDataModule
from select_lightning.labels.table import GIVEN, Entry
from select_lightning.strategies import Full, Need, QueryStrategy, Replay, Scorer, View
from select_lightning.training import SegmentationModule


class Source(ABC):
    name: str
    is_bought = False
    """Whether the budget applies."""
    has_queries = True
    given: Sequence[Entry] = ()
    """Labels that come with round 0 without being picked."""

    @abstractmethod
    def prepare(self, module: SegmentationModule, data: ActiveDataModule, queries: int) -> None:
        """Refuse, before any training, what this source cannot work with."""

    @abstractmethod
    def pick(self, pool: TrainingPool, data: ActiveDataModule) -> list[Pick]: ...


@dataclass
class Queries(Source):
    strategy: QueryStrategy
    key: str
    per_scan: int | None
    max_scans: int | None
    spot_checks: float = 0
    is_bought = True

    def __post_init__(self) -> None:
        self.name = type(self.strategy).__name__
        require(
            bool(self.per_scan) or isinstance(self.strategy, Scorer),
            "query.per_scan",
            None,
            f"a number for {self.name}",
        )

    def prepare(self, module: SegmentationModule, data: ActiveDataModule, queries: int) -> None:
        needs = self.strategy.needs
        if self.key == "query.first_round" and Need.MODEL in needs:
            expected = "a strategy that needs no model, such as Random, unless model.weights_from is set"
            require(bool(module.hparams["weights_from"]), self.key, self.name, expected)
        if Need.BACKBONE_DROPOUT in needs and not module.backbone.dropouts:
            raise InputError(
                f"{self.key} asks for dropout in the backbone, but model.backbone.dropout is 0, so every pass "
                "would be the same. Raise it, to 0.3 for example."
            )
        if Need.POSES in needs:
            try:
                data.reader.poses(data.train_scans)
            except InputError as error:
                raise InputError(f"{self.key} is {self.name}, which needs poses. {error}") from None
        self.strategy.require_fitting(module.extras)

    def pick(self, pool: TrainingPool, data: ActiveDataModule) -> list[Pick]:
        """What the allowance pays for. The strategy's pseudo-labels replace those of the round before."""
        pool = pool.sample(self.max_scans)
        per_scan = self.per_scan if pool.answers == math.inf else None
        if per_scan is None and isinstance(self.strategy, Scorer):
            picks = self.strategy.select_across(pool, None)
        else:
            picks = self.strategy.select(pool, per_scan or math.ceil(pool.answers / len(pool.scans)))
        if self.spot_checks and pool.round_number:
            picks = with_spot_checks(picks, pool, self.spot_checks)
        offered = afford(picks, pool.allowance, pool.answers)
        guessed = ((pick, pick.guesses) for pick in offered if pick.guesses is not None)
        data.pseudo_labels.load(
            Entry(pool.round_number, pick.scan, pick.points.numpy(), guesses.numpy()) for pick, guesses in guessed
        )
        return [pick for pick in offered if pick.guesses is None]


@dataclass
class Replayed(Source):
    """Another run's labels: round by round, or all of them as round 0."""

    path: str
    keeps_rounds: bool
    must_be_checked: bool = False
    name = "Replay"

    def prepare(self, module: SegmentationModule, data: ActiveDataModule, queries: int) -> None:
        entries = OtherRun.at(self.path).labels(data, self.must_be_checked)
        if self.keeps_rounds and (last := max(entry.round for entry in entries)) > queries:
            raise InputError(f"{self.path}: round {last} would never come. Raise query.rounds or trainer.max_epochs.")
        self.given, self._rounds = (
            [entry for entry in entries if entry.round == GIVEN],
            dict[int, dict[str, dict[int, int]]](),
        )
        for number, scan, points, labels in (entry for entry in entries if entry.round != GIVEN):
            of_point = self._rounds.setdefault(number * self.keeps_rounds, {}).setdefault(scan, {})
            of_point |= zip(points.tolist(), labels.tolist(), strict=True)

    def pick(self, pool: TrainingPool, data: ActiveDataModule) -> list[Pick]:
        """The points are grouped by this run's unit."""
        wanted = self._rounds.get(pool.round_number, {})

        def regrouped(view: View) -> list[Pick]:
            rows, members = view.raw_points(view.voxels).cpu(), [len(part.voxels.points) for part in view.parts()]
            asked = (torch.tensor(list(wanted.get(part.tile.scan, ())), dtype=torch.long) for part in view.parts())
            kept = torch.cat(list(map(torch.isin, rows.split(members), asked)))
            return view.picks(view.voxels.where(kept.to(view.voxels.points.device)))

        picks = [
            pick
            for found in (replace(pool, allowance=math.inf, answers=math.inf).map(regrouped) if wanted else ())
            for pick in found
        ]
        found = {(pick.scan, point) for pick in picks for point in pick.points.tolist()}
        for scan, point in sorted({(scan, point) for scan, points in wanted.items() for point in points} - found):
            if data.reader.scan(scan).lacks_row(point):
                raise InputError(
                    f"{self.path} names point {point} of {scan}, which that scan lacks here. Use that run's data."
                )
            picks.append(Pick(scan, torch.tensor([point])))  # it is thinned away, or is no point by today's rules
        return [
            replace(pick, answers=torch.tensor([wanted[pick.scan][point] for point in pick.points.tolist()]))
            for pick in picks
        ]


class Everything(Source):
    """Training batches carry every label, and the table stays empty."""

    name, has_queries = "Full", False

    def prepare(self, module: SegmentationModule, data: ActiveDataModule, queries: int) -> None:
        data.reveal_everything()

    def pick(self, pool: TrainingPool, data: ActiveDataModule) -> list[Pick]:
        return []


def sources_for(
    strategy: QueryStrategy,
    first_round: QueryStrategy,
    answers_from: str | None,
    per_scan: int | None,
    max_scans: int | None,
    spot_checks: float,
) -> tuple[Source, Source]:
    """Of round 0, and of the rounds after it."""
    if isinstance(strategy, Full | Replay):
        return (
            only := Replayed(strategy.picks, keeps_rounds=True) if isinstance(strategy, Replay) else Everything()
        ), only
    require(not isinstance(first_round, Full), "query.first_round", "Full", "a strategy that picks")
    later = Queries(strategy, "query.strategy", per_scan, max_scans, spot_checks)
    if path := answers_from or (isinstance(first_round, Replay) and first_round.picks):
        return Replayed(path, keeps_rounds=False, must_be_checked=bool(answers_from)), later
    return Queries(first_round, "query.first_round", per_scan, max_scans), later
