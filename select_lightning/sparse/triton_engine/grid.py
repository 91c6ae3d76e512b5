"""The engine interface over the kernels. Nothing here waits for the device, so all of it can be captured."""

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from jaxtyping import Int
from torch import Tensor, nn

from select_lightning.core import keys
from select_lightning.core.sites import Sites
from select_lightning.sparse.grid import Features, Grid, Kernel, Layer
from select_lightning.sparse.nearest import nearest_shares
from select_lightning.sparse.trilinear import trilinear_shares
from select_lightning.sparse.triton_engine.geometry import Level, link
from select_lightning.sparse.triton_engine.layer import apply_layer
from select_lightning.sparse.triton_engine.mix import Mixer, mix
from select_lightning.sparse.triton_engine.table import Table


def padded(sites: Sites, capacities: Sequence[int]) -> Sites:
    """A copy with room to spare. The padding is zeros, so that every index in it is in range."""

    def pad(rows: Tensor, capacity: int) -> Tensor:
        return F.pad(rows, (0, 0) * (rows.dim() - 1) + (0, capacity - len(rows)))

    return replace(
        sites,
        inputs=pad(sites.inputs, capacities[0]),
        keys=list(map(pad, sites.keys, capacities)),
        parents=list(map(pad, sites.parents, capacities)),
        counts=sites.counts.clone(),
    )


def run(
    network: nn.Module, sites: Sites, weights: dict[str, Tensor] | None = None
) -> tuple[Features, Int[Tensor, " sites"]]:
    """The features of padded sites, and the row that each level-0 site has among them."""
    grid = TritonGrid(sites)
    arguments = sites.inputs[grid.levels[0].site_of_row], grid
    features = torch.func.functional_call(network, weights, arguments) if weights else network(*arguments)
    return features, grid.levels[0].row_of_site


class TritonGrid(Grid):
    """Rows are sorted by their pattern of neighbours. Those past a level's count are never read."""

    def __init__(self, sites: Sites) -> None:
        self.sites = sites
        # Clones, because a kernel is compiled again for a pointer with another alignment.
        self.levels = [Level(level, count.clone()) for level, count in zip(sites.keys, sites.counts, strict=True)]
        self._tables: dict[tuple[Kernel, int], Table] = {}
        for number, level in enumerate(self.levels):
            self._tables[Kernel.POINT, number] = Table(level.numbers[None], level, level)
            self._tables[Kernel.CUBE, number] = Table(level.neighbours, level, level)
        for number, parents in enumerate(sites.parents):
            fine, coarse = self.levels[number : number + 2]
            down, up = link(fine, coarse, keys.octant_of(sites.keys[number]), parents)
            self._tables[Kernel.DOWN, number] = Table(down, fine, coarse)
            self._tables[Kernel.UP, number + 1] = Table(up, coarse, fine)

    def apply(self, layer: Layer, x: Features, level: int, residual: Features | None = None) -> Features:
        kernel = layer.kernel
        reverse = self._tables[kernel.reverse, level + kernel.level_step]
        return apply_layer(layer, x, residual, self._tables[kernel, level], reverse)

    def interpolate(self, x: Features, level: int) -> Features:
        fine, coarse = self.levels[0], self.levels[level]
        beyond = coarse.neighbours.view(3, 3, 3, -1)[1:, 1:, 1:].flatten(0, 2).T
        corners = beyond[self._ancestors(level)]
        shares = trilinear_shares(self.sites.keys[0][fine.site_of_row], corners >= 0, level, x)
        return self._to_level_0(x, corners, shares, level)

    def nearest(self, x: Features, level: int) -> Features:
        around = self.levels[level].neighbours.T[self._ancestors(level)]
        chosen, shares = nearest_shares(self.sites.keys[0][self.levels[0].site_of_row], around >= 0, level, x)
        # The kernel's blocks are powers of two, so there is a fourth source with no share.
        return self._to_level_0(x, F.pad(around.gather(1, chosen), (0, 1)), F.pad(shares, (0, 1)), level)

    def average(self, x: Features, level: int) -> Features:
        fine, coarse = self.levels[0], self.levels[level]
        live, rows = fine.numbers < fine.live, coarse.row_of_site[self._ancestors(level)]
        sizes = torch.zeros_like(coarse.numbers).index_add_(0, rows, live.int())
        mixer = Mixer(torch.where(live, rows, -1)[:, None], 1 / sizes[rows, None], fine, coarse, level)
        return mix(x, mixer, to_fine=False)

    def _to_level_0(self, x: Features, sources: Int[Tensor, "rows few"], shares: Tensor, level: int) -> Features:
        fine, coarse = self.levels[0], self.levels[level]
        rows = torch.where((shares > 0) & (fine.numbers < fine.live)[:, None], coarse.row_of_site[sources], -1)
        return mix(x, Mixer(rows, shares, fine, coarse, level), to_fine=True)

    def _keys_of_rows(self, level: int) -> Int[Tensor, " sites"]:
        raise TypeError("A backbone that reads the grid's sites cannot set tolerates_spare_rows.")

    def _ancestors(self, level: int) -> Int[Tensor, " rows"]:
        return self.sites.ancestors(level)[self.levels[0].site_of_row]
