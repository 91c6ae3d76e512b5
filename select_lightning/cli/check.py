"""select-lightning check"""

from argparse import Namespace

from select_lightning.cli.experiment import Experiment
from select_lightning.core.errors import InputError
from select_lightning.data import ActiveDataModule
from select_lightning.data.audit import Audit
from select_lightning.runs.picture import draw_scan
from select_lightning.runs.plan import first_round_estimate, plan


def run(options: Namespace) -> None:
    experiment = Experiment("check", options.settings)
    model, data, query, terminal = experiment.model, experiment.datamodule, experiment.query, experiment.terminal
    trainer = experiment.build_trainer([])
    data.prepare_data()
    data.index("fit")
    training = data.splits["training"]
    query.adapt(model, data)
    audits = [Audit.of(split, len(data.classes), query.unit) for split in (training, data.splits["validation"])]

    found = {audit.split.name.capitalize(): audit.describe(_expected(data, audit)) for audit in audits}
    terminal.show_plan({**found, "Poses": _poses(data)})
    if data.dataset.has_labels:
        terminal.show_shares(data.classes, {audit.split.name: audit.class_points.tolist() for audit in audits})
    for note in data.reader.notes:
        terminal.say(note)
    if training.scans:
        per_voxel = audits[0].points_per_voxel
        estimate = first_round_estimate(trainer, data, query, per_voxel)
        terminal.show_plan({**plan(trainer, model, data, query, per_voxel), "Cost": estimate})
        picture = experiment.config.run_dir.expanduser() / "check.png"
        draw_scan(picture, training.inspect(training.scans[len(training.scans) // 2]), data)
        terminal.say(f"One scan: {picture}")

    if broken := [message for audit in audits for message in audit.broken]:
        for message in broken:
            terminal.say(f"Broken: {message}")
        raise InputError(f"{len(broken):,} scan{'s are' if broken[1:] else ' is'} broken. The first: {broken[0]}")
    data.require_no_twins()
    if not (data.dataset.has_labels or query.asks_people):
        terminal.say(
            "The scans are sound. They have no labels, so fit needs query.oracle human, or data.dataset.label_field."
        )
        return
    data.require_truth("validation", "set that split to [].")
    query.prepare(trainer, model, data)
    query.first_source.prepare(model, data, query.rounds)
    model.initialise(data)
    terminal.say("No problem found.")


def _expected(data: ActiveDataModule, audit: Audit) -> int | None:
    parts = data.train_split if audit.split.name == "training" else data.val_split
    return data.reader.official_size(parts, data.val_split)


def _poses(data: ActiveDataModule) -> str:
    try:
        return f"found for all {len(data.reader.poses(data.train_scans)):,} training scans"
    except InputError as error:
        return str(error)
