"""select-lightning fit"""

import shlex
from argparse import Namespace
from pathlib import Path
from typing import Any

from lightning.pytorch import Trainer

from select_lightning.cli.experiment import Experiment
from select_lightning.core.errors import require
from select_lightning.core.words import counted
from select_lightning.runs.folder import RunFolder, stored_config
from select_lightning.runs.picture import draw_picture
from select_lightning.runs.plan import growth_notes, plan
from select_lightning.runs.recorder import Recorder
from select_lightning.runs.scene import Scene
from select_lightning.runs.scene_file import write_scene
from select_lightning.runs.settings import growth
from select_lightning.runs.terminal import Narrator
from select_lightning.runs.wandb_mirror import WandbMirror
from select_lightning.training import checkpoints
from select_lightning.training.new_classes import follow_classes
from select_lightning.training.ranks import Ranks


def run(options: Namespace) -> None:
    experiment = Experiment("fit", options.settings)
    model, data, query, terminal = experiment.model, experiment.datamodule, experiment.query, experiment.terminal
    folder, asked = RunFolder(experiment.config.run_dir.expanduser()), experiment.config.ckpt_path
    config, query.run_dir = experiment.resolved_config(), folder.path
    recorder, mirror = Recorder(folder, config, query), WandbMirror(experiment.wandb, folder, config, query)
    trainer = experiment.build_trainer([query, Narrator(terminal, query), mirror, recorder])
    _require_an_end(trainer)
    # Nothing is written until every check has passed, so a mended command can simply be run again.
    with Ranks.before_fit(trainer).waiting_for_first():
        if trainer.is_global_zero:
            opening, grown = _check(experiment, trainer, config, folder.starting_point(config, asked))
    if not trainer.is_global_zero:  # the first rank keeps the folder
        trainer.fit(model, datamodule=data, ckpt_path=folder.locate(asked))
        return

    with folder.claim():
        start = folder.starting_point(config, asked)  # another command may have come between
        folder.write_config(config)
        points_per_voxel = query.history[0].points / max(query.history[0].voxels, 1)
        terminal.show_plan({**plan(trainer, model, data, query, points_per_voxel), "Folder": str(folder.path)})
        for note in data.reader.notes:
            terminal.say(note)
        if asked:
            terminal.say("\n".join(opening))
        if start and (replaced := folder.adopt(start)):
            terminal.say(f"The folder's own checkpoint is kept as {replaced}.")
        if grown:
            terminal.say(f"The checkpoint from before the change is kept as {folder.replace_checkpoint(grown)}.")
            start = folder.checkpoint
        failed = True
        try:
            trainer.fit(model, datamodule=data, ckpt_path=start)
            failed = False
        finally:
            mirror.finish(failed)
        _conclude(experiment, trainer, folder)


def _require_an_end(trainer: Trainer) -> None:
    epochs, batches = trainer.max_epochs, trainer.limit_train_batches
    ends = (epochs or 0) > 0 or (epochs != 0 and trainer.max_steps > 0)
    require(ends, "trainer.max_epochs", epochs, "at least 1: the learning rate decays over the whole run")
    require(trainer.max_steps != 0, "trainer.max_steps", 0, "at least 1, or -1 for no limit")
    require(batches > 0, "trainer.limit_train_batches", batches, "above 0")


def _check(
    experiment: Experiment, trainer: Trainer, config: dict[str, Any], start: Path | None
) -> tuple[list[str], dict[str, Any] | None]:
    """Refuse what cannot run, the quickest checks first.

    Returns what to say about a resume, and the checkpoint of a run that has grown.
    """
    model, data, query = experiment.model, experiment.datamodule, experiment.query
    checkpoint = checkpoints.read(start) if start else None
    changes = growth(stored_config(checkpoint, start), config, f"checkpoint {start}") if start and checkpoint else []
    experiment.wandb.require_login()
    data.prepare_data()
    data.setup("fit")
    query.require_needs(trainer, model, data)
    if checkpoint is None:
        model.join(trainer)
        query.start(model, data)
        query.update_store(data)
        return ["The run has no checkpoint yet, so it starts at epoch 0."], None
    data.load_state_dict(checkpoint[type(data).__qualname__])
    query.load_state_dict(checkpoint["callbacks"][query.state_key])
    query.update_store(data)
    opening = f"Resuming from {start}, after epoch {query.epochs_done}."
    if not (changes := changes + data.growth):
        return [opening], None
    follow_classes(checkpoint, data.classes)
    query.follow_classes(data.classes)
    checkpoint["callbacks"][query.state_key] = query.state_dict()
    checkpoint[type(data).__qualname__], checkpoint[checkpoints.SECTION]["config"] = data.state_dict(), config
    lr = checkpoint["optimizer_states"][0]["param_groups"][0]["lr"]
    return [opening, *growth_notes(trainer, model, data, query, changes, lr)], checkpoint


def _conclude(experiment: Experiment, trainer: Trainer, folder: RunFolder) -> None:
    data, terminal = experiment.datamodule, experiment.terminal
    if experiment.query.waiting:
        last, place = experiment.query.history[-1], shlex.quote(str(folder.path))
        terminal.say(
            f"Round {last.number} is waiting for labels: {counted(last.voxels, 'voxel')}, "
            f"{counted(last.points, 'point')}."
        )
        terminal.say(f"Answer:  select-lightning label {place}    (or export and import)")
        terminal.say(f"Go on:   select-lightning fit --config {shlex.quote(str(folder.config))} --ckpt_path last")
        return
    if len(data.asked):
        terminal.say(f"{counted(len(data.asked), 'point')} that were asked for have no answer, and were left out.")
    if not experiment.query.is_finished(trainer):
        terminal.say(f"Stopped early, with {experiment.query.epochs_done} epochs saved. Add --ckpt_path last to go on.")
        return
    module, edge = experiment.model.to(trainer.strategy.root_device), experiment.query.edge
    scenes = Scene.most_labelled(module, data), Scene.unseen(module, data)
    draw_picture(folder.picture, *scenes, data, edge)
    write_scene(folder.scene, *scenes, data, edge)
    last = experiment.query.history[-1]
    if last.scores:
        terminal.show_scores(
            last.scores, data.labels.class_counts(len(data.classes)).tolist() if len(data.labels) else None
        )
    kind = "simulated points" if data.reader.simulated else "points"
    share = last.total_points / data.train_points
    terminal.say(f"Finished with {last.total_points:,} {kind} labelled, {share:.2%} of the training scans.")
    terminal.say(f"Truth, prediction and picks: {folder.picture}")
