"""Mirrors the run folder in Weights & Biases."""

import os
import secrets
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from itertools import islice, product
from pathlib import Path
from typing import Any, Concatenate, Literal, ParamSpec

import numpy as np
import wandb
from lightning.pytorch import Callback, LightningModule, Trainer

from select_lightning.active import ActiveQueryCallback, Round
from select_lightning.core.described import flattened
from select_lightning.core.errors import InputError
from select_lightning.data.module import data_of
from select_lightning.datasets.colours import byte_colours
from select_lightning.io.files import replace_text
from select_lightning.runs.folder import RunFolder
from select_lightning.runs.scene import Scene, points_in_view
from select_lightning.runs.tables import rounds_table
from select_lightning.training.module import module_of

P = ParamSpec("P")
VIEW_POINTS, VIEW_BOXES = 20_000, 500
_AXIS_OF = {"step": "steps", "train": "epoch", "val": "epoch", "by_points": "labelled_points", "query": "round"}


@dataclass(frozen=True)
class WandbSettings:
    """Weights & Biases.

    Args:
        mode: Nothing leaves the machine unless this is online.
        project: The W&B project.
        entity: The user or team; your default if unset.
        group: The strategy's name if unset.
        name: The strategy, backbone and seed if unset.
        job_type: Tells the kinds of run in a group apart; the strategy's name if unset.
    """

    mode: Literal["offline", "online", "disabled"] = "offline"
    project: str = "select-lightning"
    entity: str | None = None
    group: str | None = None
    name: str | None = None
    job_type: str | None = None

    def require_login(self) -> None:
        try:
            if self.mode != "online" or wandb.login():
                return
        except wandb.Error:
            pass
        raise InputError("wandb.mode is online, but W&B has no working key. Run `wandb login`, or use offline.")


def folder_of_trial(run_dir: Path) -> Path:
    """Each trial of a sweep gets a folder of its own, named after the agent's run."""
    return run_dir / trial if (trial := _trial()) and run_dir.name != trial else run_dir


def _trial() -> str | None:
    return os.environ.get("WANDB_RUN_ID") if os.environ.get("WANDB_SWEEP_ID") else None


def _never_fatal(hook: Callable[Concatenate["WandbMirror", P], None]) -> Callable[Concatenate["WandbMirror", P], None]:
    """The run folder is the record, so training goes on without its mirror."""

    @wraps(hook)
    def guarded(mirror: "WandbMirror", /, *args: P.args, **kwargs: P.kwargs) -> None:
        try:
            hook(mirror, *args, **kwargs)
        except Exception as error:  # its client, its service and the network each fail in their own way
            mirror.give_up(error)

    return guarded


class WandbMirror(Callback):
    """Logs each value in one call with its own x-axis, and never W&B's step, which restarts with an offline resume."""

    def __init__(self, settings: WandbSettings, folder: RunFolder, config: dict[str, Any], query: ActiveQueryCallback):
        self.settings, self.folder, self.config, self.query = settings, folder, config, query
        self._run: wandb.Run | None = None
        self._has_trained = False

    @_never_fatal
    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.settings.mode == "disabled" or not trainer.is_global_zero:
            return
        self._start(trainer)
        self._rounds_seen = len(self.query.history)
        if trainer.current_epoch == 0:
            for entry in self.query.history[:-1]:  # those that a quick model picked
                self._log(
                    {
                        **entry.metrics(),
                        "labelled_points": entry.total_points,
                        **(entry.scores.metrics("by_points") if entry.scores else {}),
                    }
                )
            self._log_purchase(trainer)

    @_never_fatal
    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *args: Any) -> None:
        interval = self.config["trainer"]["log_every_n_steps"]
        if self._run and interval and trainer.global_step % interval == 0:
            lr = trainer.optimizers[0].param_groups[0]["lr"]
            self._log({"steps": trainer.global_step, "step/loss": float(outputs["loss"]), "step/lr": lr})

    @_never_fatal
    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not self._run:
            return
        self._has_trained = True
        module, history = module_of(trainer), self.query.history
        scores = module.scores.metrics("val") if module.scores else {}
        self._log({"epoch": trainer.current_epoch + 1, "train/loss": module.epoch_loss, **scores})
        if len(history) > self._rounds_seen:
            self._rounds_seen = len(history)
            self._log_outcome(trainer, history[-2])
            self._log_purchase(trainer)

    @_never_fatal
    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._run and self._has_trained and self.query.is_finished(trainer):
            self._log_outcome(trainer, self.query.history[-1])

    @_never_fatal
    def finish(self, failed: bool) -> None:
        if self._run:
            self._run.finish(exit_code=int(failed))

    def give_up(self, error: Exception) -> None:
        self._run = None
        print(f"warning: W&B failed, and this launch goes on without it: {error}", file=sys.stderr)

    def _start(self, trainer: Trainer) -> None:
        if not self.folder.wandb_id.exists():
            replace_text(self.folder.wandb_id, _trial() or secrets.token_hex(6))
        settings, data = self.settings, data_of(trainer)
        strategy, backbone = type(self.query.strategy).__name__, type(module_of(trainer).backbone).__name__
        if settings.mode != "online":  # even offline, W&B's service would send telemetry
            os.environ["WANDB_ERROR_REPORTING"] = "false"
        self._run = wandb.init(
            id=self.folder.wandb_id.read_text().strip(),
            resume="allow",
            mode=settings.mode,
            dir=self.folder.path,
            project=settings.project,
            entity=settings.entity,
            group=settings.group or strategy,
            name=settings.name or f"{strategy}-{backbone}-seed{data.seed}",
            job_type=settings.job_type or strategy,
            tags=["simulated"] if data.reader.simulated else [],
            config=dict(flattened(self.config)),
            settings=wandb.Settings(silent=settings.mode != "online", console="off"),
        )
        for section, axis in _AXIS_OF.items():
            self._run.define_metric(axis)
            self._run.define_metric(f"{section}/*", step_metric=axis)

    def _log(self, values: dict[str, Any]) -> None:
        assert self._run is not None
        self._run.log(values)

    def _log_purchase(self, trainer: Trainer) -> None:
        data, entry = data_of(trainer), self.query.history[-1]
        counts = list(zip(data.classes, data.labels.class_counts(len(data.classes)).tolist(), strict=True))
        histogram = wandb.plot.bar(wandb.Table(["class", "points"], counts), "class", "points", "Labelled points")
        self._log(
            {
                **entry.metrics(),
                **{f"query/labelled/{name}": count for name, count in counts},
                "labelled_classes": histogram,
            }
        )

    def _log_outcome(self, trainer: Trainer, entry: Round) -> None:
        """The score that a round's labels led to, and the whole curve again in case a sync has dropped a part."""
        header, rows = rounds_table(self.query.history, data_of(trainer).classes)
        self._log(
            {
                "labelled_points": entry.total_points,
                "by_points/answers": sum(
                    past.voxels - past.unanswered for past in self.query.history[: entry.number + 1]
                ),
                "by_points/loss": entry.loss,
                **(entry.scores.metrics("by_points") if entry.scores else {}),
                "rounds": wandb.Table([*header], rows),
            }
        )
        self._log({"round": self.query.history[-1].number, "picks_and_predictions": self._view(trainer)})

    def _view(self, trainer: Trainer) -> wandb.Object3D:
        """A training scan coloured by prediction, with a named box round each voxel bought."""
        data, edge = data_of(trainer), self.query.unit.size or data_of(trainer).voxel_size
        scene, names = Scene.most_labelled(module_of(trainer), data), [*data.classes, "ignore"]
        colours = byte_colours(data.dataset)
        shown = points_in_view(scene.xyz, VIEW_POINTS, data.dataset)
        points = np.column_stack([scene.xyz[shown].astype(float).round(2), colours[scene.prediction[shown]]])
        corners = np.array(list(product((-edge / 2, edge / 2), repeat=3)))
        boxes = [
            {"corners": (centre + corners).tolist(), "label": names[label], "color": colours[label].tolist()}
            for centre, label in islice(zip(*scene.picked_voxels(self.query.unit), strict=True), VIEW_BOXES)
        ]
        return wandb.Object3D({"type": "lidar/beta", "points": points, "boxes": np.array(boxes)})
