"""The callback that buys labels between epochs."""

import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Timer

from select_lightning.active.budget import Budget
from select_lightning.active.oracle import LabelFiles, Oracle
from select_lightning.active.people import People
from select_lightning.active.pool import TrainingPool
from select_lightning.active.round import Round
from select_lightning.active.sources import sources_for
from select_lightning.active.summary import Stopwatch, summary_of
from select_lightning.core.described import Described, build, flattened
from select_lightning.core.errors import InputError, require, require_between
from select_lightning.core.progress import Progress, silent
from select_lightning.data import ActiveDataModule
from select_lightning.data.module import data_of
from select_lightning.geometry.units import Point, Segment, Unit, Voxel
from select_lightning.io.run_files import RunFiles
from select_lightning.labels.answers.store import AnswerStore
from select_lightning.strategies import QueryStrategy, Select
from select_lightning.training import SegmentationModule, checkpoints
from select_lightning.training.inference import Predictor, predicting
from select_lightning.training.module import module_of
from select_lightning.training.scores import Scores


class ActiveQueryCallback(Described, Callback):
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
        unit: Literal["voxel", "point", "segment"] | Unit = "voxel",
        share: float | None = None,
        max_scans: int | None = None,
        answers_from: str | None = None,
        labels_from_files: bool = False,
        answers: int | None = None,
        round_answers: int | None = None,
        spot_checks: float = 0,
    ) -> None:
        """
        Args:
            strategy: The name of one of our strategies, or the import path of your own class.
            voxel_size: The edge of the voxel that is labelled, in metres.
            first_round: Picks round 0; the strategy chooses if unset. It can use a model only with `weights_from`.
            per_scan: The units that a round picks in each scan. Null ranks all scans together, and needs `share`.
            every_n_epochs: The epochs between queries. With 0 all come before training, which needs a quick model.
            rounds: The queries after round 0.
            budget: The points that all queries together may buy, or null for no cap. Round 0 is not charged.
            round_budget: The points that one query may buy. Unset, the rounds share what is left evenly.
            oracle: Who answers: the data set's label files, or people, for whom the run stops at each round.
            budget_includes_first_round: Charge round 0 too, so that runs which start differently end equal.
            unit: What is picked: a voxel, a single point, a segment, or the import path of your own class.
            share: Of all training points, for the whole run. Each round may buy an equal part, round 0 too.
            max_scans: Each round picks from a random sample of this many scans.
            answers_from: Another run's folder. All of its labels become round 0.
            labels_from_files: Start from the labels that training scans already have, and ask people about the rest.
            answers: The answers that the whole run may ask for, round 0 included. It replaces `per_scan`.
            round_answers: The most answers that one round may ask for. It replaces `per_scan` too.
            spot_checks: The share of a query's answers that is drawn at random, to estimate the model's accuracy.
        """
        require(0 < voxel_size <= 100, "query.voxel_size", voxel_size, "above 0 and at most 100 metres")
        for name, value in {"per_scan": per_scan, "max_scans": max_scans}.items():
            require_between(f"query.{name}", value, 1)
        require_between("query.rounds", rounds, 0)
        require_between("query.every_n_epochs", every_n_epochs, 0)
        per_scan = per_scan or ((answers or round_answers) and 1)
        is_usable = 0 < spot_checks <= 1 and bool(answers or round_answers)
        require(is_usable or not spot_checks, "query.spot_checks", spot_checks, "0, or up to 1 with query.answers")
        self.strategy = strategy or Select()
        self.first_round = first_round or build(
            {"class_path": self.strategy.defaults.get("query.first_round", "Random")}
        )
        self.first_source, self.source = sources_for(
            self.strategy, self.first_round, answers_from, per_scan, max_scans, spot_checks
        )
        if self.source.is_bought:
            require(
                bool(per_scan or share), "query.per_scan", None, "a number, unless query.share says what a round buys"
            )
        self.budget = (
            Budget(budget, round_budget, budget_includes_first_round, share, answers, round_answers)
            if self.source.is_bought
            else Budget()
        )
        self.asks_people, oracles = oracle == "human", ["ground_truth", "human"][: 1 + self.source.has_queries]
        require(oracle in oracles, "query.oracle", oracle, " or ".join(oracles))
        require(
            self.asks_people or not labels_from_files,
            "query.labels_from_files",
            True,
            "false unless query.oracle is human",
        )
        self.unit = (
            unit
            if isinstance(unit, Unit)
            else Point()
            if unit == "point"
            else {"voxel": Voxel, "segment": Segment}[unit](voxel_size)
        )
        self.per_scan, self.answers_from, self.labels_from_files = per_scan, answers_from, labels_from_files
        self.every_n_epochs, self.rounds = every_n_epochs, rounds * self.source.has_queries
        self.run_dir: Path | None = None
        """Where the answers of people are kept; the Trainer's `default_root_dir` if unset."""
        self.history: list[Round] = []
        """The rounds so far, round 0 first."""
        self.waiting = False
        """For people to answer the last round."""
        self.epochs_done = self.steps_done = 0
        self.stopwatch = Stopwatch()
        self.progress: Progress = silent
        self._stopped_at_limit: list[int | None] | None = None

    def query_epochs(self, trainer: Trainer) -> list[int]:
        """After how many finished epochs each query runs. None follows the last epoch: its labels would go unused."""
        done = [entry.epoch for entry in self.history[1:]]
        first = max(max(done, default=0) + self.every_n_epochs, self.epochs_done)
        planned = (first + count * self.every_n_epochs for count in range(self.rounds - len(done)))
        return [
            *done,
            *(epoch for epoch in planned if trainer.max_epochs in (None, -1) or epoch < (trainer.max_epochs or 0)),
        ]

    def answers(self, trainer: Trainer) -> float:
        """That the next round may ask for."""
        return self.budget.answers_for(self.history, max(len(self.query_epochs(trainer)) + 1 - len(self.history), 1))

    def allowance(self, trainer: Trainer, data: ActiveDataModule) -> float:
        """What the next round may buy."""
        rounds_left = max(len(self.query_epochs(trainer)) + 1 - len(self.history), 1)
        return self.budget.allowance(self.history, rounds_left, self.rounds, lambda: data.train_points)

    def is_finished(self, trainer: Trainer) -> bool:
        """A callback such as EarlyStopping ends a run for good, unless it gets more epochs. A time limit does not."""
        callbacks: list[Callback] = vars(trainer)["callbacks"]
        is_out_of_time = any(isinstance(timer, Timer) and (timer.time_remaining() or 0) <= 0 for timer in callbacks)
        if (
            trainer.should_stop
            and not (self.waiting or is_out_of_time)
            and self.epochs_done >= (trainer.min_epochs or 0)
        ):
            self._stopped_at_limit = [trainer.max_epochs, trainer.max_steps]
        is_at_limit = self.epochs_done == trainer.max_epochs or self.steps_done == trainer.max_steps
        return is_at_limit or self._stopped_at_limit == [trainer.max_epochs, trainer.max_steps]

    def adapt(self, module: SegmentationModule, data: ActiveDataModule) -> None:
        """Give the model what the strategy brings to training, and tell the data how it will be asked about."""
        module.take_defaults(self.strategy.defaults, data, self.strategy.extras())
        data.expect_queries(self.unit, reads_truth=not self.asks_people)

    def prepare(self, trainer: Trainer, module: SegmentationModule, data: ActiveDataModule) -> None:
        """Refuse what cannot run."""
        self.adapt(module, data)
        has_stand_in = any(extra.picks_rounds for extra in module.extras)
        require(
            self.every_n_epochs > 0 or has_stand_in, "query.every_n_epochs", 0, "at least 1 without model.quick_model"
        )
        if self.asks_people:
            for key, least in {"min_epochs": trainer.min_epochs, "min_steps": trainer.min_steps}.items():
                require(not least, f"trainer.{key}", least, "unset, or the run could not stop for people")
            store = AnswerStore(RunFiles(self.run_dir or Path(trainer.default_root_dir)).answers)
            self._oracle: Oracle = People(data, store, self.answers_from, self.labels_from_files)
        else:
            data.require_truth("training", "set query.oracle to human.")
            self._oracle = LabelFiles(data, self.unit.has_one_class)
        self.source.prepare(module, data, len(self.query_epochs(trainer)))

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage == "fit":
            self.prepare(trainer, module_of(trainer), data_of(trainer))

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._validation_interval = trainer.check_val_every_n_epoch
        module, data = module_of(trainer), data_of(trainer)
        with data.ranks.waiting_for_first():
            if trainer.ckpt_path is None and trainer.is_global_zero and not self._has_started(data):
                self._first_round(trainer, module, data)
        data.share_first_read()
        self.history = data.ranks.gather(self.history)[0]
        for entry in self.history:
            entry.scores = entry.scores and entry.scores.under(data.classes)
        was_waiting, self.waiting = self.waiting, False
        self.waiting = not self._oracle.catch_up(self.history, self.is_finished(trainer))
        if (was_waiting or trainer.ckpt_path is None) and not self.waiting:
            self._begin_round(module, data)
        trainer.should_stop = self.waiting or self.is_finished(trainer)

    def take_answers(self, trainer: Trainer) -> None:
        """Learn from what people have answered so far, without waiting for the rest of the round."""
        assert isinstance(self._oracle, People)
        self._oracle.collect(self.history)
        self.waiting = not data_of(trainer).has_labels_to_train_on
        if not self.waiting:
            self._begin_round(module_of(trainer), data_of(trainer))

    def _begin_round(self, module: SegmentationModule, data: ActiveDataModule) -> None:
        module.initialise(data)
        with predicting(module) as predictor:
            module.begin_round(len(self.history) - 1, self._pool(data, predictor, len(self.history) - 1))

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        config = {"data": data_of(trainer).arguments, "model": module_of(trainer).settings, "query": self.arguments}
        for logger in trainer.loggers:
            logger.log_hyperparams(dict(flattened(config)))
        if trainer.current_epoch == 0:
            self._log_round(trainer)
        # A checkpoint that was saved between an epoch and its query still owes that query.
        self._query_if_owed(trainer, trainer.current_epoch)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # However seldom the Trainer validates, each round gets its score.
        ends_round = trainer.current_epoch + 1 in (*self.query_epochs(trainer), trainer.max_epochs)
        if self._validation_interval is not None:
            trainer.check_val_every_n_epoch = 1 if ends_round else self._validation_interval
        self.stopwatch.start()

    def on_train_batch_end(self, *args: Any, **kwargs: Any) -> None:
        self.stopwatch.charge("training")

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self.history[-1].scores = module_of(trainer).scores
            self.stopwatch.charge("validation")
            for logger in trainer.loggers:
                logger.log_metrics({"labelled_points": self.history[-1].total_points}, max(trainer.global_step - 1, 0))

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.history[-1].loss = module_of(trainer).epoch_loss
        if trainer.is_last_batch or trainer.global_step == trainer.max_steps:
            self.epochs_done, self.steps_done = trainer.current_epoch + 1, trainer.global_step
            if not self.is_finished(trainer):
                self._query_if_owed(trainer, self.epochs_done)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.check_val_every_n_epoch = self._validation_interval

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        if self.history:
            checkpoints.stamp(checkpoint, summary=self.summary(trainer))
            checkpoint["callbacks"][self.state_key] = (
                self.state_dict()
            )  # only now is it known whether the run has ended

    def summary(self, trainer: Trainer) -> dict[str, Any]:
        is_last = trainer.is_last_batch and trainer.current_epoch + 1 == trainer.max_epochs
        status = (
            "waiting_for_labels" if self.waiting else "finished" if self.is_finished(trainer) or is_last else "running"
        )
        progress = {
            "status": status,
            "strategy": self.source.name,
            "epochs": self.epochs_done,
            "steps": self.steps_done,
        }
        return summary_of(trainer, progress, self.history, self.stopwatch)

    def state_dict(self) -> dict[str, Any]:
        return {
            "history": [asdict(entry) for entry in self.history],
            "waiting": self.waiting,
            "epochs_done": self.epochs_done,
            "steps_done": self.steps_done,
            "stopped_at_limit": self._stopped_at_limit,
            "seconds": dict(self.stopwatch.seconds),
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history = [Round.from_state(state) for state in state_dict["history"]]
        self.waiting, self._stopped_at_limit = state_dict["waiting"], state_dict["stopped_at_limit"]
        self.epochs_done, self.steps_done = state_dict["epochs_done"], state_dict["steps_done"]
        self.stopwatch.seconds |= state_dict["seconds"]

    def _has_started(self, data: ActiveDataModule) -> bool:
        if (has_labels := bool(len(data.labels) or len(data.asked))) and not self.history:
            raise InputError("This data module holds another run's labels. Create a new one, or pass ckpt_path.")
        return has_labels

    def _first_round(self, trainer: Trainer, module: SegmentationModule, data: ActiveDataModule) -> None:
        """One process does it, in the same read of each scan that checks the files."""
        self.history, self.epochs_done, self.steps_done, self._stopped_at_limit = [], 0, 0, None
        if self.first_source is not self.source:
            self.first_source.prepare(module, data, 0)
        module.initialise(data)
        self._oracle.prepare_first_round(picks_afresh=self.first_source.is_bought)
        self.run_round(trainer, epochs_done=0)
        require(
            self.history[0].points + self.history[0].given > 0,
            "The number of points in round 0",
            0,
            "above 0. Raise query.budget",
        )
        data.require_no_twins()

    def _query_if_owed(self, trainer: Trainer, epochs_done: int) -> None:
        data, module = data_of(trainer), module_of(trainer)
        for epoch in self.query_epochs(trainer)[len(self.history) - 1 :]:
            if (
                epoch > epochs_done
                or trainer.should_stop
                or not (self.allowance(trainer, data) and self.answers(trainer))
            ):
                return
            data.ranks.agree_on_statistics(module)
            if not self.every_n_epochs and not self.history[-1].scores:
                with predicting(module) as predictor:
                    self.history[-1].scores = Scores.of_model(predictor.for_queries.predict, data)
            self.run_round(trainer, epochs_done)
            self._log_round(trainer)
            trainer.should_stop |= self.waiting

    def run_round(self, trainer: Trainer, epochs_done: int) -> None:
        """Pick, ask, and let training take in the answers."""
        module, data, number, started = module_of(trainer), data_of(trainer), len(self.history), time.perf_counter()
        source = self.source if number else self.first_source
        with predicting(module) as predictor:
            pool = self._pool(data, predictor, number, self.allowance(trainer, data))
            pool = replace(pool, answers=self.answers(trainer))
            picks = source.pick(pool, data)
            self.history.append(
                entry := Round(number, epochs_done, len(picks), sum(len(pick.points) for pick in picks))
            )
            entry.scans = len({pick.scan for pick in picks})
            self.waiting = not self._oracle.ask(self.history, picks, () if number else source.given, predictor)
            if number and not self.waiting:
                module.begin_round(number, pool)
        entry.seconds = time.perf_counter() - started

    def _pool(self, data: ActiveDataModule, predictor: Predictor, number: int, allowance: float = 0) -> TrainingPool:
        return TrainingPool(data, predictor, self.progress, data.train_scans, number, self.unit, allowance)

    def _log_round(self, trainer: Trainer) -> None:
        for logger in trainer.loggers:
            logger.log_metrics(self.history[-1].metrics(), trainer.global_step)
