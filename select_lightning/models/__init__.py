"""The backbones, written once over the engine interface."""

from select_lightning.models.backbone import Backbone
from select_lightning.models.minknet import MinkNet
from select_lightning.models.spvcnn import SPVCNN
from select_lightning.models.sqn_net import SqnNet

__all__ = ["SPVCNN", "Backbone", "MinkNet", "SqnNet"]
