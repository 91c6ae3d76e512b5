"""The LightningModule, with its losses, optimiser, scores and checkpoints."""

from select_lightning.training.module import SegmentationModule

__all__ = ["SegmentationModule"]
