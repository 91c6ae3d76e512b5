"""What a person watching a run sees."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Column, Table

from select_lightning.active import ActiveQueryCallback
from select_lightning.core.progress import Advance
from select_lightning.data.module import data_of
from select_lightning.training.module import module_of
from select_lightning.training.scores import Scores


class Terminal:
    """Lines, tables and progress bars. Bars need a terminal; a log file gets none."""

    def __init__(self, bars: bool = True) -> None:
        self._console = Console(markup=False, emoji=False, highlight=False)
        self.has_bars = bars and self._console.is_terminal
        columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn())
        self.bars = Progress(
            *columns, TimeRemainingColumn(), console=self._console, transient=True, refresh_per_second=4
        )

    def mute(self) -> None:
        self._console.quiet, self.has_bars = True, False

    def say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    @contextmanager
    def progress(self, description: str, total: int, completed: int = 0) -> Iterator[Advance]:
        task = self.bars.add_task(description, total=total, completed=completed)
        if self.has_bars:
            self.bars.start()
        try:
            yield lambda done: self.bars.advance(task, done)
        finally:
            self.bars.remove_task(task)
            if self.has_bars and not self.bars.tasks:
                self.bars.stop()

    def show_plan(self, plan: dict[str, str]) -> None:
        for topic, text in plan.items():
            self.say(f"{topic:<11}{text}")
        self.say("")

    def show_shares(self, classes: list[str], points: dict[str, list[int]]) -> None:
        """Each split's points by class, with the ignored ones last."""
        columns = (Column(f"{split.capitalize()} points", justify="right") for split in points)
        table = Table("Class", *columns, box=box.SIMPLE_HEAD)
        for index, name in enumerate([*classes, "ignore"]):
            table.add_row(
                name, *(f"{totals[index]:,} {totals[index] / max(sum(totals), 1):8.2%}" for totals in points.values())
            )
        self._console.print(table)

    def show_scores(self, scores: Scores, labelled: list[int] | None = None) -> None:
        numbers = ["IoU", "Scored points", *(["Labelled points"] if labelled else [])]
        table = Table("Class", *(Column(name, justify="right") for name in numbers), box=box.SIMPLE_HEAD)
        for index, (name, iou) in enumerate(scores.iou.items()):
            bought = [f"{labelled[index]:,}"] if labelled else []
            table.add_row(name, "absent" if iou is None else f"{iou:.1f}", f"{scores.support[name]:,}", *bought)
        self._console.print(table)
        present = sum(iou is not None for iou in scores.iou.values())
        self.say(
            f"mIoU {scores.miou:.1f} by the official rule, {scores.miou_present:.1f} over {present} classes present."
        )
        self.say(f"Weighted by frequency it is {scores.frequency_weighted_iou:.1f}.")
        self.say(f"Always predicting the commonest class scores {scores.miou_commonest_class:.1f}.")


class Narrator(Callback):
    """A bar for the whole of training, or a line for each epoch where there are no bars, and a line for each round."""

    def __init__(self, terminal: Terminal, query: ActiveQueryCallback | None) -> None:
        self.terminal, self.query = terminal, query
        self._training, self._validation = ExitStack(), ExitStack()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert self.query is not None
        self._rounds_told = 0 if trainer.current_epoch == 0 else len(self.query.history)
        self._scans = len(data_of(trainer).train_scans)
        self._tell_rounds()
        steps = int(trainer.estimated_stepping_batches)
        self._training.enter_context(self.terminal.progress("Training", steps, trainer.global_step))
        self._bar = self.terminal.bars.task_ids[-1]

    def on_train_batch_end(self, trainer: Trainer, *args: Any) -> None:
        self.terminal.bars.update(self._bar, completed=trainer.global_step)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        batches = trainer.num_sanity_val_batches if trainer.sanity_checking else trainer.num_val_batches
        batches = trainer.num_test_batches if trainer.testing else batches
        self._advance = self._validation.enter_context(self.terminal.progress("Scoring", int(sum(batches))))

    def on_validation_batch_end(self, *args: Any, **kwargs: Any) -> None:
        self._advance(1)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._validation.close()

    on_test_start, on_test_batch_end, on_test_end = on_validation_start, on_validation_batch_end, on_validation_end

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module = module_of(trainer)
        text = f"Epoch {trainer.current_epoch + 1}: loss {module.epoch_loss:.3f}"
        if module.scores:
            text += f", mIoU {module.scores.miou:.1f}"
        self.terminal.bars.update(self._bar, description=text)
        if not self.terminal.has_bars:
            self.terminal.say(text)
        self._tell_rounds()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._training.close()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._validation.close()
        self._training.close()

    def _tell_rounds(self) -> None:
        assert self.query is not None
        history = self.query.history[: -1 if self.query.waiting else None]
        for entry in history[self._rounds_told :]:
            before = history[entry.number - 1].scores if entry.number else None
            when = f" after epoch {entry.epoch}" if entry.number else ""
            score = f", at mIoU {before.miou:.1f}" if before else ""
            is_partial = entry.scans and entry.scans < self._scans
            reach = f"; it reached {entry.scans:,} of the {self._scans:,} scans" if is_partial else ""
            self.terminal.say(
                f"Round {entry.number}{when}{score}: {entry.voxels:,} {self.query.unit.name}s, {entry.points:,} points "
                f"({entry.total_points:,} in all), {entry.seconds:.1f} s{reach}"
            )
        self._rounds_told = len(history)
