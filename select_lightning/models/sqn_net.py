from itertools import pairwise

import torch
from torch import nn

from select_lightning.models.backbone import LIDAR_INPUTS
from select_lightning.models.layers import ConvNorm
from select_lightning.models.unet import Encoder
from select_lightning.sparse.grid import Features, Grid, Kernel

HEAD_CHANNELS = (256, 128, 64, 64, 32)


class SqnNet(Encoder):
    """The encoder with SQN's query head (Hu et al., ECCV 2022) in place of the decoder."""

    def __init__(self, width: float = 1.0, dropout: float = 0.0, in_channels: int = LIDAR_INPUTS) -> None:
        super().__init__(width, dropout, in_channels)
        self.head_channels = [sum(self.encoder_channels[1:]), *self.scaled(HEAD_CHANNELS)]
        self.head = nn.ModuleList(ConvNorm(Kernel.POINT, *pair) for pair in pairwise(self.head_channels))

    @property
    def out_channels(self) -> int:
        return self.head_channels[-1]

    def forward(self, x: Features, grid: Grid) -> Features:
        encoded = self.encode(x, grid)
        y: Features = self.dropout(torch.cat([grid.nearest(encoded[level], level) for level in range(1, 5)], dim=1))
        for layer in self.head:
            y = layer(y, grid, 0)
        return y
