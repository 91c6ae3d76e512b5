"""select-lightning fit"""

import shlex
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from lightning.pytorch import Callback, Trainer

from select_lightning.cli.experiment import Experiment
from select_lightning.core.described import flattened
from select_lightning.core.errors import require
from select_lightning.core.settings import growth
from select_lightning.core.words import counted
from select_lightning.runs.folder import RunFolder
from select_lightning.runs.picture import draw_picture
from select_lightning.runs.recorder import Recorder
from select_lightning.runs.scene import Scene
from select_lightning.runs.scene_file import write_scene
from select_lightning.runs.terminal import Narrator
from select_lightning.runs.wandb_mirror import WandbMirror, folder_of_trial
from select_lightning.training import checkpoints


def run(options: Namespace) -> None:
    train(Experiment("fit", options.settings))


def train(experiment: Experiment, live: Callable[[RunFolder, dict[str, Any]], Callback] | None = None) -> None:
    """`live` makes the callback that keeps the run going beside the labelling page, from its folder and config."""
    query, terminal, asked = experiment.query, experiment.terminal, experiment.config.ckpt_path
    experiment.config.run_dir = query.run_dir = folder_of_trial(experiment.config.run_dir.expanduser())
    folder, config = RunFolder(query.run_dir), experiment.resolved_config()
    recorder, mirror = (
        Recorder(folder, config, query, terminal, asked),
        WandbMirror(experiment.wandb, folder, config, query),
    )
    trainer = experiment.build_trainer(
        [query, *([live(folder, config)] if live else []), Narrator(terminal, query), mirror, recorder]
    )
    _require_an_end(trainer)
    if trainer.is_global_zero:  # the quick refusals, before any scan is read
        if start := folder.starting_point(config, asked):
            recorder.risen = growth(
                checkpoints.config_of(checkpoints.read(start), start), config, f"checkpoint {start}"
            )
        experiment.wandb.require_login()
    if experiment.chosen:
        chosen = dict(flattened(config))
        terminal.say("Chosen     " + ", ".join(f"{key} {chosen[key]}" for key in experiment.chosen))
    with recorder.lock:
        failed = True
        try:
            # Beside the page, the answers alone bring back the rounds that come before training.
            start = None if live and not query.every_n_epochs else folder.locate(asked)
            trainer.fit(experiment.model, datamodule=experiment.datamodule, ckpt_path=start)
            failed = False
        finally:
            mirror.finish(failed)
        if trainer.is_global_zero:
            _conclude(experiment, trainer, folder)


def _require_an_end(trainer: Trainer) -> None:
    epochs, batches = trainer.max_epochs, trainer.limit_train_batches
    ends = (epochs or 0) > 0 or (epochs != 0 and trainer.max_steps > 0)
    require(ends, "trainer.max_epochs", epochs, "at least 1: the learning rate decays over the whole run")
    require(trainer.max_steps != 0, "trainer.max_steps", 0, "at least 1, or -1 for no limit")
    require(batches > 0, "trainer.limit_train_batches", batches, "above 0")


def _conclude(experiment: Experiment, trainer: Trainer, folder: RunFolder) -> None:
    data, query, terminal = experiment.datamodule, experiment.query, experiment.terminal
    last = query.history[-1]
    if query.waiting:
        asked = f"{counted(last.voxels, query.unit.name)}, {counted(last.points, 'point')}"
        terminal.say(f"Round {last.number} is waiting for labels: {asked}.")
        terminal.say(f"Answer:  select-lightning label {shlex.quote(str(folder.path))}    (or export and import)")
        terminal.say(f"Go on:   select-lightning fit --config {shlex.quote(str(folder.config))} --ckpt_path last")
        return
    if len(data.asked):
        terminal.say(f"{counted(len(data.asked), 'point')} that were asked for have no answer, and were left out.")
    if not query.is_finished(trainer):
        terminal.say(f"Stopped early, with {query.epochs_done} epochs saved. Add --ckpt_path last to go on.")
        return
    module = experiment.model.to(trainer.strategy.root_device)
    scenes = Scene.most_labelled(module, data), Scene.unseen(module, data)
    draw_picture(folder.picture, *scenes, data, query.unit)
    write_scene(folder.scene, module, scenes[1], data, query.unit)
    if scores := next((entry.scores for entry in reversed(query.history) if entry.scores), None):
        terminal.show_scores(scores, data.labels.class_counts(len(data.classes)).tolist() if len(data.labels) else None)
    kind, share = "simulated points" if data.reader.simulated else "points", last.total_points / data.train_points
    if purities := [entry.purity for entry in query.history if entry.purity is not None]:
        terminal.say(
            f"In the answered {query.unit.name}s, {sum(purities) / len(purities):.1%} of points had that class."
        )
    terminal.say(f"Finished with {last.total_points:,} {kind} labelled, {share:.2%} of the training scans.")
    terminal.say(f"Truth, prediction and picks: {folder.picture}")
