from itertools import pairwise

import torch
from torch import nn

from select_lightning.models.backbone import LIDAR_INPUTS
from select_lightning.models.layers import ConvNorm
from select_lightning.models.unet import UNet
from select_lightning.sparse.grid import Features, Grid, Kernel


class SPVCNN(UNet):
    """The U-Net with a point branch beside it, after Tang et al. (ECCV 2020).

    Its points are the level-0 sites, so moving features between the points and level 0 changes nothing.
    """

    def __init__(self, width: float = 1.0, dropout: float = 0.0, in_channels: int = LIDAR_INPUTS) -> None:
        super().__init__(width, dropout, in_channels)
        down, up = self.encoder_channels, self.decoder_channels
        self.point_channels = (down[0], down[4], up[1], up[3])
        self.point_branch = nn.ModuleList(
            ConvNorm(Kernel.POINT, *pair, bias=True) for pair in pairwise(self.point_channels)
        )

    @property
    def out_channels(self) -> int:
        return sum(self.point_channels[1:])

    def forward(self, x: Features, grid: Grid) -> Features:
        encoded = self.encode(x, grid)
        first, second, third = self.point_branch
        z1 = grid.interpolate(encoded[4], 4) + first(encoded[0], grid, 0)
        z2 = grid.interpolate(self.decode(grid.average(z1, 4), grid, 4, encoded), 2) + second(z1, grid, 0)
        z3 = self.decode(grid.average(z2, 2), grid, 2, encoded) + third(z2, grid, 0)
        return torch.cat([z1, z2, z3], dim=1)
