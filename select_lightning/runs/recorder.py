"""Keeps the run folder up to date."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from select_lightning.active import ActiveQueryCallback
from select_lightning.data.module import data_of
from select_lightning.runs.folder import RunFolder
from select_lightning.runs.plan import growth_notes, plan
from select_lightning.runs.tables import write_picks, write_progress
from select_lightning.runs.terminal import Terminal
from select_lightning.training import checkpoints
from select_lightning.training.module import module_of


class Recorder(Checkpoint):
    """Saves the checkpoint after each whole epoch and its query, then the files that are derived from it.

    Lightning runs a `Checkpoint` after the other callbacks, so nothing is written until every check has passed. Every
    launch derives the files again, so a kill between two writes leaves nothing behind that a resume does not mend.
    """

    def __init__(
        self,
        folder: RunFolder,
        config: dict[str, Any],
        query: ActiveQueryCallback,
        terminal: Terminal,
        asked: str | None,
    ) -> None:
        """`asked` is the --ckpt_path."""
        self.folder, self.config, self.query, self.terminal, self.asked = folder, config, query, terminal, asked
        self.risen: list[str] = []
        """The settings by which the run has grown."""
        self.lock = ExitStack()
        self._loaded: dict[str, Any] = {}
        self._rounds_in_picks = 0

    def on_load_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        self._loaded = checkpoint

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero:
            self.lock.enter_context(self.folder.claim())
            start = self.folder.starting_point(self.config, self.asked)  # another command may have come between
            self.folder.write_config(self.config)
            data, first = data_of(trainer), self.query.history[0]
            topics = plan(trainer, module_of(trainer), data, self.query, first.points / max(first.voxels, 1))
            self.terminal.show_plan({**topics, "Folder": str(self.folder.path)})
            no_checkpoint = ["The run has no checkpoint yet, so it starts at epoch 0."] * bool(self.asked)
            for line in [*data.reader.notes, *(self._take_over(trainer, start) if start else no_checkpoint)]:
                self.terminal.say(line)
            self._write_tables(trainer)
        self._loaded = {}

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # A Trainer that stops mid-epoch, as max_time makes it, could not resume from there exactly.
        if trainer.is_last_batch or self.query.is_finished(trainer):
            trainer.save_checkpoint(self.folder.checkpoint, weights_only=False)
            if trainer.is_global_zero:
                self._write_tables(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.query.waiting and trainer.is_global_zero:  # also for a round that no epoch came before
            self._write_tables(trainer)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoints.stamp(checkpoint, config=self.config)

    def _take_over(self, trainer: Trainer, start: Path) -> list[str]:
        """Make the checkpoint that was loaded the folder's own, as the run now is. Returns what to say."""
        data, query, checkpoint = data_of(trainer), self.query, self._loaded
        lines = [f"Resuming from {start}, after epoch {query.epochs_done}."]
        if replaced := self.folder.adopt(start):
            lines.append(f"The folder's own checkpoint is kept as {replaced}.")
        if changes := self.risen + data.growth:
            checkpoint[type(data).__qualname__] = data.state_dict()
            for part in (query, self):
                part.on_save_checkpoint(trainer, module_of(trainer), checkpoint)
            lr = checkpoint["optimizer_states"][0]["param_groups"][0]["lr"]
            lines += growth_notes(trainer, module_of(trainer), data, query, changes, lr)
            lines.append(
                f"The checkpoint from before the change is kept as {self.folder.replace_checkpoint(checkpoint)}."
            )
        return lines

    def _write_tables(self, trainer: Trainer) -> None:
        data, history = data_of(trainer), self.query.history
        if self._rounds_in_picks != len(history) and not data.reveals_everything:
            write_picks(self.folder, data.labels, data.classes)
            self._rounds_in_picks = len(history)
        write_progress(self.folder, history, data.classes, self.query.summary(trainer))
