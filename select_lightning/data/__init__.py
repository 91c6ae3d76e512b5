"""The DataModule: the first read of the scans, their tiles, loading and augmentation."""

from select_lightning.data.augmentation import Augmentation
from select_lightning.data.module import ActiveDataModule

__all__ = ["ActiveDataModule", "Augmentation"]
