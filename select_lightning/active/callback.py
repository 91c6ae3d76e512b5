"""The callback that buys labels between epochs."""

import math
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from select_lightning.active.budget import Budget
from select_lightning.active.needs import require_met
from select_lightning.active.other_run import OtherRun
from select_lightning.active.people import People
from select_lightning.active.pool import TrainingPool
from select_lightning.active.purchase import choose, prepare_training
from select_lightning.active.round import Round, count_mixed
from select_lightning.answers.merging import OTHER_RUN
from select_lightning.answers.store import AnswerStore
from select_lightning.core.errors import InputError, require, require_between
from select_lightning.core.progress import Progress, silent
from select_lightning.core.run_files import RunFiles
from select_lightning.labels import GroundTruthOracle
from select_lightning.labels.table import GIVEN, Entry
from select_lightning.strategies import Full, QueryStrategy, Random, Replay, Scorer, Select
from select_lightning.training import ActiveDataModule, SegmentationModule
from select_lightning.training.data import data_of
from select_lightning.training.inference import Predictor, predicting
from select_lightning.training.ranks import Ranks


class ActiveQueryCallback(Callback):
    """Labels a first round before training, then queries on a schedule. Weights are never reset."""

    def __init__(
        self,
        strategy: QueryStrategy | None = None,
        voxel_size: float = 0.25,
        first_round: QueryStrategy | None = None,
        per_scan: int | None = 1,
        every_n_epochs: int = 3,
        rounds: int = 5,
        budget: int | None = 6000,
        round_budget: int | None = None,
        oracle: Literal["ground_truth", "human"] = "ground_truth",
        budget_includes_first_round: bool = False,
        unit: Literal["voxel", "point"] = "voxel",
        share: float | None = None,
        max_scans: int | None = None,
        answers_from: str | None = None,
        labels_from_files: bool = False,
    ) -> None:
        """
        Args:
            strategy: Select, Frugal, a baseline such as Entropy or Hpal, or the import path of your own class.
            voxel_size: The edge of the unit that is labelled, in metres.
            first_round: Picks round 0; Random if unset. It can use a model only with `model.weights_from`.
            per_scan: The voxels that a round picks in each scan. Null ranks all scans together, and needs `share`.
            every_n_epochs: The epochs between queries.
            rounds: The queries after round 0.
            budget: The points that all queries together may buy, or null for no cap. Round 0 is not charged.
            round_budget: The points that one query may buy. Unset, the rounds share what is left evenly.
            oracle: Who answers: the data set's label files, or people, for whom the run stops at each round.
            budget_includes_first_round: Charge round 0 too, so that runs which start differently end equal.
            unit: What is picked: a voxel, or a single point.
            share: Of all training points, for the whole run. Each round may buy an equal part, round 0 too.
            max_scans: Each round picks from a random sample of this many scans.
            answers_from: Another run's folder. All of its labels become round 0.
            labels_from_files: Start from the labels that training scans already have, and ask people about the rest.
        """
        require(0 < voxel_size <= 100, "query.voxel_size", voxel_size, "above 0 and at most 100 metres")
        require(share is None or 0 < share <= 1, "query.share", share, "above 0 and at most 1, or null")
        for name, value in {"per_scan": per_scan, "every_n_epochs": every_n_epochs, "max_scans": max_scans}.items():
            require_between(f"query.{name}", value, 1)
        require_between("query.rounds", rounds, 0)
        self.strategy = strategy or Select()
        self.first_round = Replay(answers_from) if answers_from else first_round or Random()
        self.is_full, self.is_replay = isinstance(self.strategy, Full), isinstance(self.strategy, Replay)
        oracles = ["ground_truth"] if self.is_full else ["ground_truth", "human"]
        require(oracle in oracles, "query.oracle", oracle, " or ".join(oracles))
        if self.is_full or self.is_replay:  # they buy nothing
            self.first_round, per_scan, budget, round_budget, share = self.strategy, 1, None, None, None
            rounds = 0 if self.is_full else rounds
        else:
            require(not isinstance(self.first_round, Full), "query.first_round", "Full", "a strategy that picks")
        if per_scan is None:
            require(share is not None, "query.per_scan", None, "a number, unless query.share says what a round buys")
            for own in (self.strategy, self.first_round):
                require(isinstance(own, Scorer | Replay), "query.per_scan", None, f"a number for {type(own).__name__}")
        require(
            oracle == "human" or not labels_from_files,
            "query.labels_from_files",
            True,
            "false unless query.oracle is human",
        )
        self.answers_from, self.labels_from_files = answers_from, labels_from_files
        self.voxel_size, self.edge = voxel_size, voxel_size if unit == "voxel" else None
        self.per_scan, self.share, self.max_scans = per_scan, share, max_scans
        self.asks_people = oracle == "human"
        self.run_dir: Path | None = None
        """Where the answers of people are kept; the Trainer's `default_root_dir` if unset."""
        self.waiting = False
        """For people to answer the last round."""
        self.epochs_done = self.steps_done = 0
        self._given: list[Entry] = []
        self._store_is_current = False
        self.every_n_epochs, self.rounds = every_n_epochs, rounds
        self.budget = Budget(budget, round_budget, budget_includes_first_round)
        self.history: list[Round] = []
        """The rounds so far, round 0 first."""
        self.progress: Progress = silent

    def query_epochs(self, trainer: Trainer) -> list[int]:
        """After how many finished epochs each query runs. None follows the last epoch: its labels would go unused."""
        done = [entry.epoch for entry in self.history[1:]]
        first = max(max(done, default=0) + self.every_n_epochs, self.epochs_done)
        end = first + (self.rounds - len(done)) * self.every_n_epochs
        if trainer.max_epochs not in (None, -1):
            end = min(end, trainer.max_epochs or 0)
        return [*done, *range(first, end, self.every_n_epochs)]

    def is_finished(self, trainer: Trainer) -> bool:
        return self.epochs_done == trainer.max_epochs or self.steps_done == trainer.max_steps

    def allowance(self, data: ActiveDataModule, rounds_left: int | None) -> float:
        """What the next round may buy. `rounds_left` is None for round 0."""
        spent = self.budget.spent([entry.points for entry in self.history])
        capped = self.budget.first_allowance if rounds_left is None else self.budget.allowance(spent, rounds_left)
        return min(capped, max(1, int(self.share * data.train_points / (self.rounds + 1)))) if self.share else capped

    def require_needs(self, trainer: Trainer, module: SegmentationModule, data: ActiveDataModule) -> None:
        self.tell_survey(data)
        if self.asks_people:
            for key, least in {"min_epochs": trainer.min_epochs, "min_steps": trainer.min_steps}.items():
                require(not least, f"trainer.{key}", least, "unset, or the run could not stop for people")
            self.run_dir = self.run_dir or Path(trainer.default_root_dir)
        elif not data.surveys["training"].facts:
            data.require_truth("training", "set query.oracle to human.")
        require_met(self.first_round, "query.first_round", module, data)
        require_met(self.strategy, "query.strategy", module, data)
        if self.labels_from_files:
            require(
                data.dataset.has_labels,
                "query.labels_from_files",
                True,
                "false without data.dataset.label_field or label_file",
            )
        if isinstance(self.strategy, Replay):
            entries = OtherRun.at(self.strategy.path).labels(data, must_be_checked=False)
            if (last := max(entry.round for entry in entries)) > len(self.query_epochs(trainer)):
                raise InputError(
                    f"{self.strategy.path}: round {last} would never come. Raise query.rounds or trainer.max_epochs."
                )
            self._follow(self.strategy, entries)
        if self.is_full:
            data.reveal_everything()
        data.feed.uses_unlabelled = module.teacher is not None

    def tell_survey(self, data: ActiveDataModule) -> None:
        """What the first read of the training scans has to check."""
        data.surveys["training"].allow_queries(self.edge)
        data.surveys["training"].reads_truth &= not self.asks_people

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage == "fit":
            self.require_needs(trainer, module_of(trainer), data_of(trainer))

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._validation_interval = trainer.check_val_every_n_epoch
        module, data = module_of(trainer), data_of(trainer)
        with data.ranks.waiting_for_first():
            if trainer.ckpt_path is None and trainer.is_global_zero:
                self.start(module, data)
            if trainer.is_global_zero:
                self.update_store(data)
        self._store_is_current = False
        self.follow_classes(data.classes)
        data.share_surveys()
        labels, self.history = data.ranks.gather((data.labels.state_dict(), self.history))[0]
        data.labels.load_state_dict(labels)
        if self.asks_people and not self.is_finished(trainer):
            was_waiting, self.waiting = self.waiting, not self._people(data).collect(self.history)
            if was_waiting and not self.waiting:
                with predicting(module) as predictor:
                    prepare_training(module, self._pool(data, predictor, len(self.history) - 1, 0))
            trainer.should_stop = self.waiting

    def start(self, module: SegmentationModule, data: ActiveDataModule) -> None:
        """Round 0, once. One process does it, in the same read of each scan that checks the files."""
        has_started = len(data.labels) or len(data.asked)
        if has_started and not self.history:
            raise InputError("This data module holds another run's labels. Create a new one, or pass ckpt_path.")
        if self.is_full:
            module.initialise(data)
            self.history = [Round(0, 0, 0, data.train_points, data.train_points, 0)]
        elif not has_started:
            module.initialise(data)
            self.history, self.epochs_done, self.steps_done = [], 0, 0
            if isinstance(self.first_round, Replay) and not self.is_replay:
                entries = OtherRun.at(self.first_round.path).labels(data, must_be_checked=bool(self.answers_from))
                self._follow(self.first_round, [entry._replace(round=min(entry.round, 0)) for entry in entries])
            if self.asks_people:
                data.require_no_twins()  # nobody should label for a run that cannot go on
                (people := self._people(data)).describe_run(rounds=0)
                if self.labels_from_files and not isinstance(self.first_round, Replay):
                    people.take_from_files()
                    people.collect([], alone=True)
            self._buy(module, data, self.first_round, self.allowance(data, None), epochs_done=0)
            require(
                len(data.labels) + len(data.asked) > 0,
                "The number of points in round 0",
                0,
                "above 0. Raise query.budget",
            )
        if not has_started:
            data.require_no_twins()

    def update_store(self, data: ActiveDataModule) -> None:
        """At each start of a run that asks people: its classes and scans, and the labels that it has elsewhere."""
        if not self.asks_people or self._store_is_current:
            return
        people, other_run = self._people(data), self.answers_from and OtherRun.at(self.answers_from)
        was_read = people.store.path.exists() and people.store.has_answers_from(OTHER_RUN)
        entries = (
            other_run.labels(data, must_be_checked=True)
            if other_run and (other_run.path.exists() or not was_read)
            else []
        )
        people.describe_run(len(self.history))
        people.take_from_run([*self._given, *entries])
        if self.labels_from_files:
            people.take_from_files()
        self._store_is_current = True

    def follow_classes(self, classes: list[str]) -> None:
        for entry in self.history:
            entry.scores = entry.scores and entry.scores.under(classes)

    def _follow(self, replay: Replay, entries: list[Entry]) -> None:
        replay.follow(entry for entry in entries if entry.round != GIVEN)
        self._given = [entry for entry in entries if entry.round == GIVEN]

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # A checkpoint that was saved between an epoch and its query still owes that query.
        self._query_if_owed(trainer, trainer.current_epoch)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # However seldom the Trainer validates, each round gets its score.
        ends_round = trainer.current_epoch + 1 in (*self.query_epochs(trainer), trainer.max_epochs)
        if self._validation_interval is not None:
            trainer.check_val_every_n_epoch = 1 if ends_round else self._validation_interval

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self.history[-1].scores = module_of(trainer).scores

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.history[-1].loss = module_of(trainer).epoch_loss
        if trainer.is_last_batch or trainer.global_step == trainer.max_steps:
            self.epochs_done, self.steps_done = trainer.current_epoch + 1, trainer.global_step
            if not self.is_finished(trainer):
                self._query_if_owed(trainer, self.epochs_done)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.check_val_every_n_epoch = self._validation_interval

    def state_dict(self) -> dict[str, Any]:
        return {
            "history": [asdict(entry) for entry in self.history],
            "waiting": self.waiting,
            "epochs_done": self.epochs_done,
            "steps_done": self.steps_done,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history = [Round.from_state(state) for state in state_dict["history"]]
        self.waiting = state_dict["waiting"]
        self.epochs_done, self.steps_done = state_dict["epochs_done"], state_dict["steps_done"]

    def _query_if_owed(self, trainer: Trainer, epochs_done: int) -> None:
        pending = self.query_epochs(trainer)[len(self.history) - 1 :]
        if pending and pending[0] <= epochs_done:
            module, data = module_of(trainer), data_of(trainer)
            if allowance := self.allowance(data, len(pending)):
                data.ranks.agree_on_statistics(module)
                self._buy(module, data, self.strategy, allowance, epochs_done)
                trainer.should_stop |= self.waiting

    def _buy(
        self,
        module: SegmentationModule,
        data: ActiveDataModule,
        strategy: QueryStrategy,
        allowance: float,
        epochs_done: int,
    ) -> None:
        number, started = len(self.history), time.perf_counter()
        with predicting(module) as predictor:
            per_scan: int | None
            if isinstance(strategy, Replay):
                pool, per_scan = self._pool(data, predictor, number, math.inf), self.per_scan or 1
            else:
                pool, per_scan = self._pool(data, predictor, number, allowance).sample(self.max_scans), self.per_scan
            picks = choose(strategy, pool, per_scan, data.pseudo_labels)
            sizes = torch.tensor([len(pick.points) for pick in picks], dtype=torch.long)
            self.history.append(entry := Round(number, epochs_done, len(picks), int(sizes.sum()), 0, 0))
            if self.asks_people:
                with (data.ranks if number else Ranks()).waiting_for_first():
                    self._people(data).ask(number, picks, predictor if number else None)
                self.waiting = not self._people(data).collect(self.history, alone=not number)
            else:
                answers = GroundTruthOracle(data.reader, data.num_workers).answer(picks)
                data.labels.add(number, picks, answers)
                data.labels.extend([] if number else self._given)
                entry.given = len(data.labels) - sum(own.points for own in self.history)
                entry.total_points, entry.mixed = len(data.labels), count_mixed(torch.repeat_interleave(sizes), answers)
            if not self.waiting:
                prepare_training(module, self._pool(data, predictor, number, 0))
        entry.seconds = time.perf_counter() - started

    def _pool(self, data: ActiveDataModule, predictor: Predictor, number: int, allowance: float) -> TrainingPool:
        return TrainingPool(data, predictor, self.progress, data.train_scans, number, self.edge, allowance)

    def _people(self, data: ActiveDataModule) -> People:
        assert self.run_dir
        return People(AnswerStore(RunFiles(self.run_dir).answers), data)


def module_of(trainer: Trainer) -> SegmentationModule:
    module = trainer.lightning_module
    if not isinstance(module, SegmentationModule):
        raise InputError("ActiveQueryCallback needs a SegmentationModule as the model.")
    return module
