"""Using a module that is being trained without disturbing its training."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor

from select_lightning.core.scan import Batch
from select_lightning.core.sites import Encoding
from select_lightning.training.module import SegmentationModule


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
        encoding = self.encode(batch.to(self.module.device))
        return self.classify(encoding.features).argmax(dim=1)[encoding.site_of_point].cpu()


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
