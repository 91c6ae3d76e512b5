"""What a run is about to do, in words."""

import math

from lightning.pytorch import Trainer

from select_lightning.active import ActiveQueryCallback, Round
from select_lightning.core.words import counted
from select_lightning.data import ActiveDataModule
from select_lightning.sparse.choice import obstacle, resolve_engine
from select_lightning.training import SegmentationModule
from select_lightning.training.optimiser import lr_after


def plan(
    trainer: Trainer,
    module: SegmentationModule,
    data: ActiveDataModule,
    query: ActiveQueryCallback,
    points_per_voxel: float,
) -> dict[str, str]:
    backbone, weights = module.backbone, sum(weight.numel() for weight in module.parameters())
    source = f"{type(data.dataset).__name__}{' layout, simulated,' if data.reader.simulated else ''} in {data.root}"
    length = f"{trainer.max_epochs} epochs" if trainer.max_steps == -1 else f"at most {trainer.max_steps:,} steps"
    unit, width = query.unit, f" at width {backbone.width:g}" if hasattr(backbone, "width") else ""
    voxels = f"{query.per_scan} x {unit} in each scan" if query.per_scan else f"by the {unit}, over all scans"
    if query.budget.answers:
        voxels = f"{query.budget.answers:,} answers in all, each for a {unit}"
    elif query.budget.round_answers:
        voxels = f"{query.budget.round_answers:,} answers a round, each for a {unit}"
    tiles = len(data.splits["training"].tiles(data.train_scans))
    steps = data.steps_per_epoch or math.ceil(tiles / (data.batch_size * trainer.world_size))
    in_tiles = f", in {tiles:,} tiles" if tiles > len(data.train_scans) else ""
    labelling = {
        "Round 0": f"{query.first_source.name}, {voxels if query.first_source.is_bought else 'as recorded'}",
        "Queries": _queries(trainer, query, voxels if query.source.is_bought else "as recorded"),
        **({"Oracle": "people: the run stops at each round"} if query.asks_people else {}),
        "Budget": _budget(trainer, data, query, points_per_voxel),
        **_cautions(trainer, data, query),
    }
    return {
        "Data": f"{source}, {len(data.classes)} classes",
        "Scans": f"{len(data.train_scans):,} to train on ({data.train_points:,} points{in_tiles}), "
        f"{len(data.val_scans):,} to validate on",
        "Network": f"{type(backbone).__name__}{width} ({weights:,} parameters) "
        f"on a {data.voxel_size} m grid{_inheritance(module)}",
        "Engine": _engine(trainer, module),
        "Schedule": f"{length}, {counted(data.batch_size, 'scan')} a batch, {counted(steps, 'step')} an epoch; "
        "weights carry over between rounds",
        "Training": _training(module, data),
        **({"Labels": "every point's, from the start"} if data.reveals_everything else labelling),
    }


def growth_notes(
    trainer: Trainer,
    module: SegmentationModule,
    data: ActiveDataModule,
    query: ActiveQueryCallback,
    changes: list[str],
    lr: float,
) -> list[str]:
    notes, rounds_left = [f"The run has grown: {'; '.join(changes)}."], query.rounds + 1 - len(query.history)
    if len(query.query_epochs(trainer)) < query.rounds and trainer.max_steps == -1:
        first = max(query.history[-1].epoch + query.every_n_epochs, query.epochs_done)
        needed = first + rounds_left * query.every_n_epochs
        notes.append(f"Not all rounds fit. To run them, raise trainer.max_epochs to {needed}.")
    if query.is_finished(trainer):
        return [*notes, "No epochs are left, so nothing more is trained until trainer.max_epochs is raised."]
    if module.hparams["cosine_steps"] or module.make_optimizer or module.make_scheduler:
        return [*notes, f"The learning rate goes on from {lr:.2g}, by the same schedule."]
    now = lr_after(module.hparams, trainer, data.batch_size, query.epochs_done)
    moves = "moves" if now is None else f"becomes {now:.2g}, moving"
    return [
        *notes,
        f"The learning rate was {lr:.2g}. It {moves} to its place on the longer cosine.",
    ]


def _training(module: SegmentationModule, data: ActiveDataModule) -> str:
    settings = module.hparams
    parts = {
        f"{'AdamW' if settings['optimizer'] == 'adamw' else 'SGD'} at {settings['lr']:g}": not module.make_optimizer,
        "your optimizer": module.make_optimizer,
        "your lr_scheduler": module.make_scheduler,
        "scaled inputs": settings["scale_inputs"],
        "class weights": settings["class_weights"] != "none",
        **{f"the extra '{extra.name}'": True for extra in module.extras},
        "indoor augmentation": data.augmentation.indoor,
    }
    return ", ".join(name for name, used in parts.items() if used)


def first_round_estimate(
    trainer: Trainer, data: ActiveDataModule, query: ActiveQueryCallback, points_per_voxel: float
) -> str:
    wanted = len(data.train_scans) * query.per_scan * points_per_voxel if query.per_scan else math.inf
    points = round(min(wanted, data.train_points, query.allowance(trainer, data)))
    return (
        f"a random pick holds {points_per_voxel:.1f} points, so round 0 buys about "
        f"{points:,} ({points / data.train_points:.3%} of the training points)"
    )


def _inheritance(module: SegmentationModule) -> str:
    if not (source := module.hparams["weights_from"]):
        return ""
    shared = module.inherited_classes
    return f", starting from {source}" + (f" and its classifier for {', '.join(shared)}" if shared else "")


def _engine(trainer: Trainer, module: SegmentationModule) -> str:
    device = trainer.strategy.root_device
    engine = resolve_engine(module.engine, device, module.backbone.tolerates_spare_rows)
    text = f"{engine} on {device}, precision {trainer.precision}"
    if trainer.world_size > 1:
        text += f", in {trainer.world_size} processes with a batch each"
    reason = (
        module.engine == "auto"
        and device.type == "cuda"
        and obstacle("triton", device, module.backbone.tolerates_spare_rows)
    )
    return f"{text}; not triton, because {reason}" if reason else text


def _queries(trainer: Trainer, query: ActiveQueryCallback, voxels: str) -> str:
    epochs = [str(epoch) for epoch in query.query_epochs(trainer)]
    listed = ", ".join(epochs if len(epochs) <= 8 else [*epochs[:3], "...", epochs[-1]])
    text = (
        f"{type(query.strategy).__name__}, {voxels}, after epoch{'s' * (len(epochs) > 1)} {listed}"
        if epochs
        else "none"
    )
    if len(epochs) < query.rounds:
        text += f" ({len(epochs)} of the {query.rounds} rounds fit before trainer.max_epochs)"
    return text


def _cautions(trainer: Trainer, data: ActiveDataModule, query: ActiveQueryCallback) -> dict[str, str]:
    cautions, scans = {}, len(data.train_scans)
    if (grid := data.tiler.shape_cell or data.voxel_size) > (query.unit.size or math.inf):
        cautions["Ties"] = (
            f"The network's grid ({grid:g} m) is coarser than the {query.unit}, so neighbouring candidates score alike"
        )
    if (reached := min(query.answers(trainer), query.arguments["max_scans"] or scans)) < scans and reached:
        cautions["Reach"] = f"A query reaches at most {reached:,} of the {scans:,} scans"
    return cautions if query.source.is_bought else {}


def _budget(trainer: Trainer, data: ActiveDataModule, query: ActiveQueryCallback, points_per_voxel: float) -> str:
    first = query.budget.allowance(
        query.history or [Round(0, 0, 0, 0)],
        max(len(query.query_epochs(trainer)) - len(query.history[1:]), 1),
        query.rounds,
        lambda: data.train_points,
    )
    if first == math.inf:
        return "no cap"
    if query.budget.share:
        return f"{query.budget.share:.3%} of the training points in all, and at most {first:,} in a round"
    total = "no cap in all" if query.budget.total is None else f"{query.budget.total:,} points in all"
    charged = "charged" if query.budget.includes_first_round else "not charged"
    text = f"{total}, {first:,} in the next query; round 0 is {charged}"
    reached = int(first / (max(points_per_voxel, 1) * (query.per_scan or 1)))
    if reached < len(data.train_scans):
        text += (
            f". At {points_per_voxel:.1f} points a voxel, a query reaches only about {reached:,} "
            f"of the {len(data.train_scans):,} scans"
        )
    return text
