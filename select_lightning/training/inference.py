"""Using a module that is being trained without disturbing its training."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor

from select_lightning.core.scan import IGNORE, Batch, Scan
from select_lightning.core.sites import Encoding
from select_lightning.training.module import SegmentationModule
from select_lightning.training.tiles import Tiler


@dataclass(frozen=True)
class Predictor:
    """The backbone runs in the Trainer's precision; what it returns is float32, so that scores do not tie."""

    module: SegmentationModule

    def encode(self, batch: Batch, dropout: bool = False) -> Encoding:
        self.module.backbone.dropout.train(dropout)
        with self.module.trainer.precision_plugin.forward_context():
            encoding = self.module.encode(batch)
        return Encoding(encoding.features.float(), encoding.site_of_point)

    def classify(self, features: Float[Tensor, "rows channels"]) -> Float[Tensor, "rows classes"]:
        logits: Tensor = self.module.classifier(features)
        return logits

    def predict(self, batch: Batch) -> Int[Tensor, " points"]:
        """What validation scores."""
        with self.module.trainer.precision_plugin.forward_context():
            classes: Tensor = self.module(batch.to(self.module.device))
        return classes.cpu()

    def label(self, scan: Scan, tiler: Tiler) -> tuple[Int[Tensor, " rows"], Float[Tensor, " rows"]]:
        """A class and its probability for each row of a scan's file. IGNORE and 0 where it is no point."""
        labels = torch.full((len(scan.xyz) + scan.blank_rows,), IGNORE)
        confidence = torch.zeros(len(labels))
        for part in tiler.tiles_of(scan) if len(scan.xyz) else ():
            batch = Batch.of([part], tiler.voxel_size)
            with self.module.trainer.precision_plugin.forward_context():
                encoding = self.module.encode(batch.to(self.module.device))
                logits = self.module.classifier(encoding.features)
            own = ~batch.in_margin(batch.xyz)
            rows, sites = part.rows[own], encoding.site_of_point.cpu()[own]
            labels[rows], confidence[rows] = (
                logits.argmax(dim=1).cpu()[sites],
                logits.float().softmax(dim=1).amax(dim=1).cpu()[sites],
            )
        return labels, confidence


@contextmanager
def predicting(module: SegmentationModule) -> Iterator[Predictor]:
    """Evaluation mode without gradients. Every layer's mode and the random state are put back afterwards."""
    modes = [(layer, layer.training) for layer in module.modules()]
    devices = [module.device] if module.device.type == "cuda" else []
    module.eval()
    try:
        with torch.no_grad(), torch.random.fork_rng(devices):
            yield Predictor(module)
    finally:
        for layer, training in modes:
            layer.training = training
