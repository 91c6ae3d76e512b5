"""Using a module that is being trained without disturbing its training."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from jaxtyping import Float, Int
from torch import Tensor

from select_lightning.core.errors import InputError
from select_lightning.core.scan import IGNORE, Batch, Scan
from select_lightning.core.sites import Encoding
from select_lightning.data.files import ScanFile
from select_lightning.data.source import Tiler

if TYPE_CHECKING:
    from select_lightning.training.module import SegmentationModule


@dataclass
class Prediction:
    """For each row of a file. One that is no point has the label -1."""

    path: Path
    labels: Int[Tensor, " rows"]
    confidence: Float[Tensor, " rows"]
    error: Exception | None = None
    """Why the file has no labels, if it has none."""


@dataclass(frozen=True)
class Predictor:
    """The backbone runs in the Trainer's precision; what it returns is float32, so that scores do not tie."""

    module: "SegmentationModule"

    @property
    def for_queries(self) -> Any:
        """The extra that picks the rounds, or else the network."""
        return next((extra for extra in self.module.extras if extra.picks_rounds), self)

    def encode(self, batch: Batch, dropout: bool = False) -> Encoding:
        for layer in self.module.backbone.dropouts:
            layer.train(dropout)
        with self._precision():
            encoding = self.module.encode(batch)
        return Encoding(encoding.features.float(), encoding.site_of_point)

    def classify(self, features: Float[Tensor, "rows channels"]) -> Float[Tensor, "rows classes"]:
        logits: Tensor = self.module.classifier(features)
        return logits

    def predict(self, batch: Batch) -> Int[Tensor, " points"]:
        """What validation scores."""
        with self._precision():
            classes: Tensor = self.module(batch.to(self.module.device))
        return classes.cpu()

    def logits(self, batch: Batch) -> tuple[Float[Tensor, "sites classes"], Int[Tensor, " points"]]:
        """On the CPU, with each point's site."""
        with self._precision():
            logits, sites = self.module.logits(batch.to(self.module.device))
        return logits.cpu(), sites.cpu()

    def probabilities(self, scan: Scan, tiler: Tiler) -> Float[Tensor, "rows classes"]:
        """For each row of a scan's file, and NaN where it is no point."""
        probabilities = torch.full((len(scan.xyz) + scan.blank_rows, len(self.module.classes)), torch.nan)
        for rows, logits, sites in self.by_tile(scan, tiler):
            probabilities[rows] = logits.softmax(dim=1)[sites]
        return probabilities

    def label_file(self, file: ScanFile, tiler: Tiler) -> Prediction:
        try:
            if isinstance(file.content, Exception):
                raise file.content
            return Prediction(file.path, *self.label(file.content[1], tiler))
        except (InputError, OSError) as error:
            return Prediction(file.path, torch.empty(0), torch.empty(0), error)

    def label(self, scan: Scan, tiler: Tiler) -> tuple[Int[Tensor, " rows"], Float[Tensor, " rows"]]:
        """A class and its probability for each row of a scan's file. IGNORE and 0 where it is no point."""
        labels = torch.full((len(scan.xyz) + scan.blank_rows,), IGNORE)
        confidence = torch.zeros(len(labels))
        for rows, logits, sites in self.by_tile(scan, tiler):
            labels[rows], confidence[rows] = logits.argmax(dim=1)[sites], logits.softmax(dim=1).amax(dim=1)[sites]
        return labels, confidence

    def by_tile(self, scan: Scan, tiler: Tiler) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """On the CPU: each tile's rows of the file, the logits of its sites, and those rows' sites."""
        for part in tiler.tiles_of(scan) if len(scan.xyz) else ():
            batch = Batch.of([part], tiler.voxel_size)
            logits, sites = self.logits(batch)
            inside = ~batch.in_margin(batch.xyz)
            yield part.rows[inside], logits, sites[inside]

    def _precision(self) -> AbstractContextManager[Any]:
        return trainer.precision_plugin.forward_context() if (trainer := self.module._trainer) else nullcontext()


@contextmanager
def predicting(module: "SegmentationModule") -> Iterator[Predictor]:
    """Evaluation mode without gradients. Every layer's mode and the random state are put back afterwards."""
    modes = [(layer, layer.training) for layer in module.modules()]
    devices = [module.device] if module.device.type == "cuda" else []
    module.eval()
    try:
        # Triton launches on the current device.
        with torch.no_grad(), torch.random.fork_rng(devices), torch.cuda.device(devices[0] if devices else -1):
            yield Predictor(module)
    finally:
        for layer, training in modes:
            layer.training = training
