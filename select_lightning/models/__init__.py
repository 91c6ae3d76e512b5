"""The backbones, written once over the engine interface."""

from select_lightning.models.backbone import Backbone
from select_lightning.models.minknet import MinkNet
from select_lightning.models.spvcnn import SPVCNN

__all__ = ["SPVCNN", "Backbone", "MinkNet"]
