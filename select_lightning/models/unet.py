"""The sparse encoder and U-Net that our backbones are built on."""

import torch
from torch import nn

from select_lightning.core.errors import require
from select_lightning.core.sites import LEVELS
from select_lightning.models.backbone import LIDAR_INPUTS, Backbone
from select_lightning.models.layers import ConvNorm, Stage
from select_lightning.sparse.grid import Features, Grid, Kernel

ENCODER_CHANNELS = (32, 32, 64, 128, 256)
DECODER_CHANNELS = (256, 128, 96, 96)


class Encoder(Backbone):
    tolerates_spare_rows = True

    def __init__(self, width: float = 1.0, dropout: float = 0.0, in_channels: int = LIDAR_INPUTS) -> None:
        """
        Args:
            width: Scales every channel count.
            dropout: The rate before the first and third decoder stages.
            in_channels: x, y, z and the data set's attributes. On the command line it follows the data.
        """
        super().__init__(in_channels)
        require(0 < width <= 8, "model.backbone.width", width, "above 0 and at most 8")
        require(0 <= dropout < 1, "model.backbone.dropout", dropout, "at least 0 and below 1")
        self.width = width
        self.encoder_channels = down = self.scaled(ENCODER_CHANNELS)
        self.stem = nn.ModuleList(ConvNorm(Kernel.CUBE, inputs, down[0]) for inputs in (in_channels, down[0]))
        self.encoder = nn.ModuleList(Stage(Kernel.DOWN, down[i], down[i + 1]) for i in range(4))
        self.dropout = nn.Dropout(dropout)

    def scaled(self, channels: tuple[int, ...]) -> list[int]:
        return [max(1, int(self.width * count)) for count in channels]

    def encode(self, x: Features, grid: Grid) -> list[Features]:
        """The encoder's output at every level, finest first."""
        with torch.autocast(x.device.type, enabled=False):  # bfloat16 would round a far point's place to 0.25 m
            x = self.stem[0](x, grid, 0)
        encoded = [self.stem[1](x, grid, 0)]
        for level, stage in enumerate(self.encoder):
            encoded.append(stage(encoded[-1], grid, level))
        return encoded


class UNet(Encoder):
    def __init__(self, width: float = 1.0, dropout: float = 0.0, in_channels: int = LIDAR_INPUTS) -> None:
        super().__init__(width, dropout, in_channels)
        down, up = self.encoder_channels, self.scaled(DECODER_CHANNELS)
        self.decoder_channels = up
        self.decoder = nn.ModuleList(Stage(Kernel.UP, [down[4], *up][i], up[i], down[3 - i]) for i in range(4))

    def decode(self, x: Features, grid: Grid, level: int, encoded: list[Features]) -> Features:
        """Dropout, then the two decoder stages that lead from `level` to `level - 2`."""
        y: Features = self.dropout(x)
        for source in (level, level - 1):
            y = self.decoder[LEVELS - 1 - source](y, grid, source, encoded[source - 1])
        return y
