"""The optimiser and its schedule."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from lightning.pytorch import Trainer

LR_FLOOR = 0.001


def lr_factor(step: int, warmup_steps: int, all_steps: float) -> float:
    """Linear warm-up, then a cosine whose half-period is the whole run."""
    if step < warmup_steps:
        return LR_FLOOR + (1 - LR_FLOOR) * step / warmup_steps
    return LR_FLOOR + (1 - LR_FLOOR) * (1 + math.cos(math.pi * (step - warmup_steps) / all_steps)) / 2


def optimiser_for(
    weights: Iterable[torch.nn.Parameter],
    settings: Mapping[str, Any],
    trainer: Trainer,
    batch_size: int,
    scheduled: bool,
) -> Any:
    lr, decay = _peak_lr(settings, trainer, batch_size), settings["weight_decay"]
    optimizer: torch.optim.Optimizer
    if settings["optimizer"] == "adamw":
        optimizer = torch.optim.AdamW(weights, lr, (settings["momentum"], 0.999), weight_decay=decay, foreach=True)
    else:
        optimizer = torch.optim.SGD(weights, lr, settings["momentum"], settings["dampening"], decay)

    if not scheduled:
        return {"optimizer": optimizer}

    def factor(step: int) -> float:
        if half_period := settings["cosine_steps"]:
            return (1 + math.cos(math.pi * step / half_period)) / 2
        if step == 0:  # asked for before the Trainer has counted its batches
            return LR_FLOOR
        return lr_factor(step, _steps_per_epoch(trainer), trainer.estimated_stepping_batches)

    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


def carry_over(settings: Mapping[str, Any], trainer: Trainer, batch_size: int, batches_before: int | None) -> None:
    """With other devices or more scans an epoch has other steps. The schedule goes on from the same epoch."""
    schedule = trainer.lr_scheduler_configs[0].scheduler
    assert isinstance(schedule, torch.optim.lr_scheduler.LambdaLR)
    if trainer.max_steps == -1 and not settings["cosine_steps"] and batches_before != trainer.num_training_batches:
        schedule.last_epoch = trainer.current_epoch * _steps_per_epoch(trainer)
    schedule.base_lrs = [peak := _peak_lr(settings, trainer, batch_size)]
    schedule.optimizer.param_groups[0]["lr"] = peak * schedule.lr_lambdas[0](schedule.last_epoch)


def lr_after(settings: Mapping[str, Any], trainer: Trainer, batch_size: int, epochs: int) -> float | None:
    """Where the cosine over the whole run is after some epochs, if it is measured in those."""
    if settings["cosine_steps"] or trainer.max_steps != -1:
        return None
    return _peak_lr(settings, trainer, batch_size) * lr_factor(epochs, 1, trainer.max_epochs or 1)


def _peak_lr(settings: Mapping[str, Any], trainer: Trainer, batch_size: int) -> float:
    scans_per_step = batch_size * trainer.accumulate_grad_batches * trainer.world_size
    return float(settings["lr"] * (scans_per_step if settings["lr_per_sample"] else 1))


def _steps_per_epoch(trainer: Trainer) -> int:
    return math.ceil(trainer.num_training_batches / trainer.accumulate_grad_batches)
