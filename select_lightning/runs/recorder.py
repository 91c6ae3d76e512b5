"""Keeps the run folder up to date."""

import json
import platform
import time
from dataclasses import asdict, fields
from importlib.metadata import version
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from select_lightning.active import ActiveQueryCallback
from select_lightning.active.callback import module_of
from select_lightning.core.files import replace_text, replacing
from select_lightning.core.run_files import SUMMARY_VERSION
from select_lightning.runs.folder import RunFolder
from select_lightning.runs.tables import picks_csv, rounds_csv
from select_lightning.training import checkpoints
from select_lightning.training.data import data_of
from select_lightning.training.scores import Scores


class Recorder(Checkpoint):
    """Saves the checkpoint after each whole epoch and its query, then the files that are derived from it.

    Lightning runs a `Checkpoint` after the other callbacks. Every launch derives the files again, so a kill
    between two writes leaves nothing behind that a resume does not mend.
    """

    def __init__(self, folder: RunFolder, config: dict[str, Any], query: ActiveQueryCallback) -> None:
        self.folder, self.config, self.query = folder, config, query
        self.seconds = {"training": 0.0, "validation": 0.0}
        self._rounds_in_picks = 0

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._write_tables(trainer)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._since = time.perf_counter()

    def on_train_batch_end(self, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
        self._charge("training")

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.sanity_checking:
            self._charge("validation")

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # A Trainer that stops mid-epoch, as max_time makes it, could not resume from there exactly.
        if trainer.is_last_batch or trainer.global_step == trainer.max_steps:
            trainer.save_checkpoint(self.folder.checkpoint, weights_only=False)
            self._write_tables(trainer)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint.setdefault(checkpoints.SECTION, {})["config"] = self.config

    def state_dict(self) -> dict[str, Any]:
        return {"seconds": dict(self.seconds)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.seconds = state_dict["seconds"]

    def _charge(self, activity: str) -> None:
        now = time.perf_counter()
        self.seconds[activity] += now - self._since
        self._since = now

    def _write_tables(self, trainer: Trainer) -> None:
        if not trainer.is_global_zero:
            return
        data, history = data_of(trainer), self.query.history
        if self._rounds_in_picks != len(history) and not self.query.is_full:
            with replacing(self.folder.picks) as stream:
                stream.writelines(picks_csv(data.labels, data.classes))
            self._rounds_in_picks = len(history)
        replace_text(self.folder.rounds, rounds_csv(history, data.classes))
        replace_text(self.folder.summary, json.dumps(self._summary(trainer), indent=2) + "\n")

    def _summary(self, trainer: Trainer) -> dict[str, Any]:
        data, history = data_of(trainer), self.query.history
        scores = next((entry.scores for entry in reversed(history) if entry.scores), None)
        packages = ("select-lightning", "torch", "lightning", "numpy")
        return {
            "format_version": SUMMARY_VERSION,
            "status": "finished"
            if self.query.is_finished(trainer)
            else "waiting_for_labels"
            if self.query.waiting
            else "running",
            "strategy": type(self.query.strategy).__name__,
            "dataset": type(data.dataset).__name__,
            "simulated": data.reader.simulated,
            "seed": data.seed,
            "epochs": self.query.epochs_done,
            "steps": self.query.steps_done,
            **(asdict(scores) if scores else dict.fromkeys(field.name for field in fields(Scores))),
            "total_points": history[-1].total_points,
            "given_points": history[-1].given,
            "first_round_points": history[0].points,
            "mixed_voxels": [entry.mixed for entry in history],
            "pool_points": data.train_points,
            "timings": {**self.seconds, "rounds": [entry.seconds for entry in history]},
            "engine": module_of(trainer).engine_in_use,
            "device": trainer.strategy.root_device.type,
            "devices": trainer.world_size,
            "precision": trainer.precision,
            "versions": {"python": platform.python_version(), **{name: version(name) for name in packages}},
        }
