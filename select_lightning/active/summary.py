"""What summary.json says of a run."""

import platform
import time
from collections.abc import Sequence
from dataclasses import asdict, fields
from importlib.metadata import version
from typing import Any

from lightning.pytorch import Trainer

from select_lightning.active.round import Round
from select_lightning.data.module import data_of
from select_lightning.io.run_files import SUMMARY_VERSION
from select_lightning.training.module import module_of
from select_lightning.training.scores import Scores


class Stopwatch:
    def __init__(self) -> None:
        self.seconds = {"training": 0.0, "validation": 0.0}
        self.start()

    def start(self) -> None:
        self._since = time.perf_counter()

    def charge(self, activity: str) -> None:
        self.seconds[activity] += time.perf_counter() - self._since
        self.start()


def summary_of(
    trainer: Trainer, progress: dict[str, Any], history: Sequence[Round], stopwatch: Stopwatch
) -> dict[str, Any]:
    data, packages = data_of(trainer), ("select-lightning", "torch", "lightning", "numpy")
    scores = next((entry.scores for entry in reversed(history) if entry.scores), None)
    return {
        "format_version": SUMMARY_VERSION,
        **progress,
        "dataset": type(data.dataset).__name__,
        "simulated": data.reader.simulated,
        "seed": data.seed,
        **(asdict(scores) if scores else dict.fromkeys(field.name for field in fields(Scores))),
        "total_points": history[-1].total_points,
        "total_answers": sum(entry.voxels - entry.unanswered for entry in history),
        "purity": [entry.purity for entry in history],
        "given_points": history[-1].given,
        "first_round_points": history[0].points,
        "mixed_voxels": [entry.mixed for entry in history],
        "pool_points": data.train_points,
        "timings": {**stopwatch.seconds, "rounds": [entry.seconds for entry in history]},
        "engine": module_of(trainer).engine_in_use,
        "device": trainer.strategy.root_device.type,
        "devices": trainer.world_size,
        "precision": trainer.precision,
        "versions": {"python": platform.python_version(), **{name: version(name) for name in packages}},
    }
