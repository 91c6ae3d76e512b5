"""The callback that buys labels between epochs."""

import math
import time
from dataclasses import asdict
from typing import Any, Literal

from lightning.pytorch import Callback, LightningModule, Trainer

from select_lightning.active.budget import Budget, afford
from select_lightning.active.pool import TrainingPool
from select_lightning.active.round import Round
from select_lightning.core.errors import InputError, require
from select_lightning.core.progress import Progress, silent
from select_lightning.labels import GroundTruthOracle
from select_lightning.strategies import Need, QueryStrategy, Random, Select
from select_lightning.training import ActiveDataModule, SegmentationModule
from select_lightning.training.data import data_of
from select_lightning.training.inference import predicting


class ActiveQueryCallback(Callback):
    """Labels a first round before training, then queries on a schedule. Weights are never reset."""

    def __init__(
        self,
        strategy: QueryStrategy | None = None,
        voxel_size: float = 0.25,
        first_round: QueryStrategy | None = None,
        per_scan: int = 1,
        every_n_epochs: int = 3,
        rounds: int = 5,
        budget: int | None = 6000,
        round_budget: int | None = None,
        oracle: Literal["ground_truth"] = "ground_truth",
    ) -> None:
        """
        Args:
            strategy: Select, Random, or the import path of your own class.
            voxel_size: The edge of the unit that is labelled, in metres.
            first_round: Picks round 0, before there is a model; Random if unset.
            per_scan: The voxels that a round picks in each scan.
            every_n_epochs: The epochs between queries.
            rounds: The queries after round 0.
            budget: The points that all queries together may buy, or null for no cap. Round 0 is not charged.
            round_budget: The points that one query may buy. Unset, the rounds share what is left evenly.
            oracle: Who answers: the data set's label files.
        """
        require(0 < voxel_size <= 100, "query.voxel_size", voxel_size, "above 0 and at most 100 metres")
        require(per_scan >= 1, "query.per_scan", per_scan, "at least 1")
        require(every_n_epochs >= 1, "query.every_n_epochs", every_n_epochs, "at least 1")
        require(rounds >= 0, "query.rounds", rounds, "0 or more")
        require(oracle == "ground_truth", "query.oracle", oracle, "ground_truth")
        self.strategy, self.first_round = strategy or Select(), first_round or Random()
        name = type(self.first_round).__name__
        require(not self.first_round.needs, "query.first_round", name, "a strategy that needs no model, such as Random")
        self.voxel_size, self.per_scan = voxel_size, per_scan
        self.every_n_epochs, self.rounds = every_n_epochs, rounds
        self.budget = Budget(budget, round_budget)
        self.history: list[Round] = []
        """The rounds so far, round 0 first."""
        self.progress: Progress = silent

    def query_epochs(self, trainer: Trainer) -> range:
        """After how many finished epochs each query runs. None follows the last epoch: its labels would go unused."""
        end = self.rounds * self.every_n_epochs + 1
        if trainer.max_epochs not in (None, -1):
            end = min(end, trainer.max_epochs or 0)
        return range(self.every_n_epochs, end, self.every_n_epochs)

    def require_needs(self, module: SegmentationModule, data: ActiveDataModule) -> None:
        data.require_fits(self.voxel_size, "query.voxel_size")
        if Need.BACKBONE_DROPOUT in self.strategy.needs and module.backbone.dropout.p == 0:
            raise InputError(
                "query.strategy asks for dropout in the backbone, but model.backbone.dropout is 0, so every pass "
                "would be the same. Raise it, to 0.3 for example."
            )

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage == "fit":
            self.require_needs(module_of(trainer), data_of(trainer))

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._validation_interval = trainer.check_val_every_n_epoch
        # Any checkpoint has been loaded by now, so no labels means a fresh start.
        if not len(data_of(trainer).labels):
            self.history = []
            self._buy(trainer, self.first_round, math.inf, epochs_done=0)
        elif not self.history:
            raise InputError("This data module holds another run's labels. Create a new one, or pass ckpt_path.")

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
        if trainer.is_last_batch and trainer.global_step != trainer.max_steps:
            self._query_if_owed(trainer, trainer.current_epoch + 1)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.check_val_every_n_epoch = self._validation_interval

    def state_dict(self) -> dict[str, Any]:
        return {"history": [asdict(entry) for entry in self.history]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history = [Round.from_state(state) for state in state_dict["history"]]

    def _query_if_owed(self, trainer: Trainer, epochs_done: int) -> None:
        pending = self.query_epochs(trainer)[len(self.history) - 1 :]
        if pending and pending[0] <= epochs_done:
            allowance = self.budget.allowance(sum(entry.points for entry in self.history[1:]), len(pending))
            if allowance:
                self._buy(trainer, self.strategy, allowance, epochs_done)

    def _buy(self, trainer: Trainer, strategy: QueryStrategy, allowance: float, epochs_done: int) -> None:
        data, number, started = data_of(trainer), len(self.history), time.perf_counter()
        data.ranks.agree_on_statistics(module_of(trainer))
        with (
            predicting(module_of(trainer)) as predictor,
            self.progress(f"Round {number}: {type(strategy).__name__}", len(data.train_scans)) as advance,
        ):
            pool = TrainingPool(data, predictor, advance, number, self.voxel_size, allowance)
            picks = afford(strategy.select(pool, self.per_scan), allowance)
        answers = GroundTruthOracle(data.reader).answer(picks)
        data.labels.add(number, picks, answers)
        seconds = time.perf_counter() - started
        self.history.append(Round(number, epochs_done, len(picks), len(answers), len(data.labels), seconds))


def module_of(trainer: Trainer) -> SegmentationModule:
    module = trainer.lightning_module
    if not isinstance(module, SegmentationModule):
        raise InputError("ActiveQueryCallback needs a SegmentationModule as the model.")
    return module
