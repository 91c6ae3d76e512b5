"""The LightningModule and the DataModule."""

from select_lightning.training.augmentation import Augmentation
from select_lightning.training.data import ActiveDataModule
from select_lightning.training.module import SegmentationModule

__all__ = ["ActiveDataModule", "Augmentation", "SegmentationModule"]
