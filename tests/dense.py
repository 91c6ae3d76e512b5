"""The sparse operations on full volumes of shape (scans, channels, x, y, z), with torch's dense layers."""

import torch
import torch.nn.functional as F

from select_lightning.core import keys
from select_lightning.core.sites import LEVELS, Sites
from select_lightning.sparse.grid import Kernel


class Dense:
    def __init__(self, cells, levels, side):
        """`cells` has a row of (scan, x, y, z) for each occupied cell."""
        occupied = torch.zeros(int(cells[:, 0].max()) + 1, side, side, side).index_put(
            tuple(cells.T), torch.tensor(1.0)
        )
        self.masks = [F.max_pool3d(occupied[:, None], 1 << level)[:, 0] > 0 for level in range(levels)]

    def volume(self, rows, level):
        mask = self.masks[level]
        return rows.new_zeros(*mask.shape, rows.shape[1]).index_put((mask,), rows).movedim(-1, 1)

    def rows(self, volume, level):
        return volume.movedim(1, -1)[self.masks[level]]

    def apply(self, layer, x, level, residual=None):
        size = round(len(layer.weight) ** (1 / 3))
        weight, volume = layer.weight.unflatten(0, (size,) * 3), self.volume(x, level)
        if layer.kernel is Kernel.UP:
            y = self.rows(F.conv_transpose3d(volume, weight.permute(3, 4, 0, 1, 2), layer.bias, stride=2), level - 1)
        elif layer.kernel is Kernel.DOWN:
            y = self.rows(F.conv3d(volume, weight.permute(4, 3, 0, 1, 2), layer.bias, stride=2), level + 1)
        else:
            y = self.rows(F.conv3d(volume, weight.permute(4, 3, 0, 1, 2), layer.bias, padding="same"), level)
        y = layer.norm(y) + (0 if residual is None else residual)
        return y.relu() if layer.relu else y

    def interpolate(self, x, level):
        side = self.masks[0].shape[1]
        with_presence = self.volume(torch.cat([x, torch.ones_like(x[:, :1])], dim=1), level)
        fine = F.interpolate(F.pad(with_presence, (0, 1) * 3), side + 1, mode="trilinear", align_corners=True)
        rows = self.rows(fine[..., :side, :side, :side], 0)
        return rows[:, :-1] / rows[:, -1:]

    def average(self, x, level):
        with_presence = self.volume(torch.cat([x, torch.ones_like(x[:, :1])], dim=1), 0)
        rows = self.rows(F.avg_pool3d(with_presence, 1 << level), level)
        return rows[:, :-1] / rows[:, -1:]


def random_cells(seed, side, share, scans=2):
    occupied = torch.rand(scans, side, side, side, generator=torch.Generator().manual_seed(seed)) < share
    occupied[:, 0, 0, 0] = True  # so that shifting each scan to start at 0 moves nothing
    return occupied.nonzero()


def sites_of_cells(cells, levels=LEVELS, channels=4):
    point_keys = keys.pack(cells[:, 1:], cells[:, 0].bincount().tolist())
    return Sites.of(point_keys, torch.randn(len(cells), channels, device=cells.device), levels)
