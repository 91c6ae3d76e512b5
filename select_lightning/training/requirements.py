"""What the module refuses before any training."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, get_args

from lightning.pytorch import Trainer
from lightning.pytorch.strategies import DDPStrategy

from select_lightning.core.errors import require
from select_lightning.data import ActiveDataModule
from select_lightning.sparse import EngineName, resolve_engine

if TYPE_CHECKING:
    from select_lightning.training.module import SegmentationModule

PRECISIONS = ("32-true", "16-mixed", "bf16-mixed")


def require_valid(settings: Mapping[str, Any]) -> None:
    engine, lr, steps = settings["engine"], settings["lr"], settings["cosine_steps"]
    require(engine in get_args(EngineName), "model.engine", engine, f"one of {get_args(EngineName)}")
    require(0 < lr < math.inf, "model.lr", lr, "above 0")
    for name in ("momentum", "label_smoothing", "dampening", "teacher_decay", "teacher_threshold"):
        require(0 <= settings[name] < 1, f"model.{name}", settings[name], "at least 0 and below 1")
    for name in ("weight_decay", "clip_norm", "lovasz"):
        require(settings[name] >= 0, f"model.{name}", settings[name], "0 or more")
    require(steps is None or steps >= 1, "model.cosine_steps", steps, "at least 1, or null")


def require_supported(module: "SegmentationModule", trainer: Trainer, data: ActiveDataModule) -> None:
    device, inputs = trainer.strategy.root_device.type, data.in_channels
    require(module.classes == data.classes, "model.classes", module.classes, f"the data set's: {data.classes}")
    given = module.backbone.in_channels
    has_shape = bool(data.tiler.shape_cell)
    require(
        bool(module.cell_net) == has_shape, "model.reads_shape", not has_shape, f"{has_shape}, as data.shape_cell is"
    )
    require(given == inputs, "model.backbone.in_channels", given, f"{inputs} for this data set")
    require(device in ("cpu", "cuda"), "trainer.accelerator", device, "cpu or cuda")
    require(trainer.precision in PRECISIONS, "trainer.precision", trainer.precision, f"one of {PRECISIONS}")
    if trainer.world_size > 1:
        strategy = trainer.strategy
        # A spawned or forked process would take the labels with it when it ends.
        plain = type(strategy) is DDPStrategy and strategy._start_method == "popen"
        require(plain, "trainer.strategy", type(strategy).__name__, "plain ddp on several devices")
    resolve_engine(module.engine, trainer.strategy.root_device, module.backbone.tolerates_spare_rows)
