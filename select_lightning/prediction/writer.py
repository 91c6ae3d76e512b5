"""The callback that writes what `Trainer.predict` finds."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from select_lightning.core.errors import InputError
from select_lightning.core.progress import Advance
from select_lightning.core.tile import ORIGIN
from select_lightning.data.files import ScanFile
from select_lightning.prediction.files import Predictions
from select_lightning.prediction.known_labels import KnownLabels
from select_lightning.training.inference import Prediction


@dataclass
class Outcome:
    written: list[Path] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    """Of `points`, those `known` to the run, and files `moved` to the model's frame."""
    lacking: Counter[str] = field(default_factory=Counter)
    """The files that lack each attribute."""

    def __add__(self, other: "Outcome") -> "Outcome":
        return Outcome(*(mine + vars(other)[name] for name, mine in vars(self).items()))


class PredictionWriter(Callback):
    def __init__(self, output: Predictions, targets: dict[Path, Path], known: KnownLabels) -> None:
        self.output, self.targets, self.known, self.outcome = output, targets, known, Outcome()
        self.advance: Advance = lambda done: None

    def on_predict_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Prediction,
        batch: ScanFile,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        try:
            self._write(outputs, batch)
        except (InputError, OSError) as error:
            self.outcome.failures.append(str(error))
        self.advance(trainer.world_size)

    def _write(self, prediction: Prediction, file: ScanFile) -> None:
        if prediction.error:
            raise prediction.error
        assert isinstance(file.content, tuple)
        (cloud, scan), target = file.content, self.targets[file.path]
        self.output.require_free(target, source := scan.place_checksum())
        labels, confidence, (rows, answers) = (
            prediction.labels.numpy(),
            prediction.confidence.numpy(),
            self.known.of(scan),
        )
        labels[rows], confidence[rows] = answers, 1
        self.output.write(target, source, cloud, labels, confidence)
        self.outcome.written.append(target)
        self.outcome.counts.update(points=len(labels), known=len(rows), moved=int(scan.origin != ORIGIN))
        self.outcome.lacking.update(filter(cloud.is_blank, self.output.dataset.attributes))
