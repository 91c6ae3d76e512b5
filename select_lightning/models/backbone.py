"""The sparse U-Net that the backbones are built on."""

from abc import ABC, abstractmethod

import torch
from torch import nn

from select_lightning.core.errors import require
from select_lightning.core.sites import LEVELS
from select_lightning.models.layers import ConvNorm, Stage
from select_lightning.sparse.grid import Features, Grid, Kernel

ENCODER_CHANNELS = (32, 32, 64, 128, 256)
DECODER_CHANNELS = (256, 128, 96, 96)
LIDAR_INPUTS = 4


class Backbone(nn.Module, ABC):
    """Turns the input of each level-0 site into the features that enter the classifier."""

    def __init__(self, width: float = 1.0, dropout: float = 0.0, in_channels: int = LIDAR_INPUTS) -> None:
        """
        Args:
            width: Scales every channel count.
            dropout: The rate before the first and third decoder stages.
            in_channels: x, y, z and the data set's attributes. On the command line it follows the data.
        """
        super().__init__()
        require(0 < width <= 8, "model.backbone.width", width, "above 0 and at most 8")
        require(0 <= dropout < 1, "model.backbone.dropout", dropout, "at least 0 and below 1")
        self.width, self.in_channels = width, in_channels
        self.encoder_channels = down = [max(1, int(width * channels)) for channels in ENCODER_CHANNELS]
        self.decoder_channels = up = [max(1, int(width * channels)) for channels in DECODER_CHANNELS]
        self.stem = nn.ModuleList(ConvNorm(Kernel.CUBE, inputs, down[0]) for inputs in (in_channels, down[0]))
        self.encoder = nn.ModuleList(Stage(Kernel.DOWN, down[i], down[i + 1]) for i in range(4))
        self.decoder = nn.ModuleList(Stage(Kernel.UP, [down[4], *up][i], up[i], down[3 - i]) for i in range(4))
        self.dropout = nn.Dropout(dropout)

    @property
    @abstractmethod
    def out_channels(self) -> int: ...

    @abstractmethod
    def forward(self, x: Features, grid: Grid) -> Features: ...

    def encode(self, x: Features, grid: Grid) -> list[Features]:
        """The encoder's output at every level, finest first."""
        with torch.autocast(x.device.type, enabled=False):  # bfloat16 would round a far point's place to 0.25 m
            x = self.stem[0](x, grid, 0)
        encoded = [self.stem[1](x, grid, 0)]
        for level, stage in enumerate(self.encoder):
            encoded.append(stage(encoded[-1], grid, level))
        return encoded

    def decode(self, x: Features, grid: Grid, level: int, encoded: list[Features]) -> Features:
        """Dropout, then the two decoder stages that lead from `level` to `level - 2`."""
        y: Features = self.dropout(x)
        for source in (level, level - 1):
            y = self.decoder[LEVELS - 1 - source](y, grid, source, encoded[source - 1])
        return y
