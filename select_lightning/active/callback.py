"""The callback that buys labels between epochs."""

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
        budget_includes_first_round: bool = False,
    ) -> None:
        """
        Args:
            strategy: Select, Random, or the import path of your own class.
            voxel_size: The edge of the unit that is labelled, in metres.
            first_round: Picks round 0; Random if unset. It can use a model only with `model.weights_from`.
            per_scan: The voxels that a round picks in each scan.
            every_n_epochs: The epochs between queries.
            rounds: The queries after round 0.
            budget: The points that all queries together may buy, or null for no cap. Round 0 is not charged.
            round_budget: The points that one query may buy. Unset, the rounds share what is left evenly.
            oracle: Who answers: the data set's label files.
            budget_includes_first_round: Charge round 0 too, so that runs which start differently end equal.
        """
        require(0 < voxel_size <= 100, "query.voxel_size", voxel_size, "above 0 and at most 100 metres")
        require(per_scan >= 1, "query.per_scan", per_scan, "at least 1")
        require(every_n_epochs >= 1, "query.every_n_epochs", every_n_epochs, "at least 1")
        require(rounds >= 0, "query.rounds", rounds, "0 or more")
        require(oracle == "ground_truth", "query.oracle", oracle, "ground_truth")
        self.strategy, self.first_round = strategy or Select(), first_round or Random()
        self.voxel_size, self.per_scan = voxel_size, per_scan
        self.every_n_epochs, self.rounds = every_n_epochs, rounds
        self.budget = Budget(budget, round_budget, budget_includes_first_round)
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
        data.surveys["training"].allow_queries(self.voxel_size)
        can_start = Need.MODEL not in self.first_round.needs or bool(module.hparams["weights_from"])
        expected = "a strategy that needs no model, such as Random, unless model.weights_from is set"
        require(can_start, "query.first_round", type(self.first_round).__name__, expected)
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
        data = data_of(trainer)
        if trainer.ckpt_path is None and trainer.is_global_zero:
            self.start(module_of(trainer), data)
        if trainer.ckpt_path is None and trainer.world_size > 1:
            found = {split: survey.facts for split, survey in data.surveys.items()}, data.labels, self.history
            facts, data.labels, self.history = data.ranks.gather(found)[0]
            for split, survey in data.surveys.items():
                survey.facts = facts[split]

    def start(self, module: SegmentationModule, data: ActiveDataModule) -> None:
        """Round 0, once. One process does it, in the same read of each scan that checks the files."""
        if len(data.labels) and not self.history:
            raise InputError("This data module holds another run's labels. Create a new one, or pass ckpt_path.")
        if not len(data.labels):
            module.start_from_other_run(data)
            self.history = []
            self._buy(module, data, self.first_round, self.budget.first_allowance, epochs_done=0)
        for survey in data.surveys.values():
            survey.complete()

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
            allowance = self.budget.allowance(self.budget.spent([entry.points for entry in self.history]), len(pending))
            if allowance:
                module, data = module_of(trainer), data_of(trainer)
                data.ranks.agree_on_statistics(module)
                self._buy(module, data, self.strategy, allowance, epochs_done)

    def _buy(
        self,
        module: SegmentationModule,
        data: ActiveDataModule,
        strategy: QueryStrategy,
        allowance: float,
        epochs_done: int,
    ) -> None:
        number, started = len(self.history), time.perf_counter()
        with (
            predicting(module) as predictor,
            self.progress(f"Round {number}: {type(strategy).__name__}", len(data.train_scans)) as advance,
        ):
            pool = TrainingPool(data, predictor, advance, number, self.voxel_size, allowance)
            picks = afford(strategy.select(pool, self.per_scan), allowance)
        answers = GroundTruthOracle(data.reader, data.num_workers).answer(picks)
        data.labels.add(number, picks, answers)
        seconds = time.perf_counter() - started
        self.history.append(Round(number, epochs_done, len(picks), len(answers), len(data.labels), seconds))


def module_of(trainer: Trainer) -> SegmentationModule:
    module = trainer.lightning_module
    if not isinstance(module, SegmentationModule):
        raise InputError("ActiveQueryCallback needs a SegmentationModule as the model.")
    return module
