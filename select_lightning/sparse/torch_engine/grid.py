"""The engine interface in plain PyTorch."""

import torch
import torch.nn.functional as F
from jaxtyping import Int
from torch import Tensor, nn

from select_lightning.core import keys
from select_lightning.core.neighbours import ABSENT, neighbours
from select_lightning.core.sites import Encoding, Sites
from select_lightning.sparse.engine import Engine
from select_lightning.sparse.grid import Features, Grid, Kernel, Layer, compute_dtype, running_affine
from select_lightning.sparse.nearest import nearest_shares
from select_lightning.sparse.torch_engine.conv import Table, convolve, infer
from select_lightning.sparse.torch_engine.memory import Scratch
from select_lightning.sparse.torch_engine.mix import mix
from select_lightning.sparse.trilinear import trilinear_shares


def finish(layer: Layer, y: Features, residual: Features | None) -> Features:
    """All of a layer that follows its convolution."""
    norm = layer.norm
    assert norm.momentum is not None
    if layer.bias is not None:
        y = y + layer.bias.to(y.dtype)
    use_batch = norm.training and len(y) > 1
    y = F.batch_norm(y, norm.running_mean, norm.running_var, norm.weight, norm.bias, use_batch, norm.momentum, norm.eps)
    if residual is not None:
        y += residual
    return y.relu_() if layer.relu else y


def _to_level_0(x: Features, sources: Int[Tensor, "sites few"], shares: Tensor) -> Features:
    site, place = shares.nonzero().unbind(1)
    return mix(x, sources[site, place].long(), site, shares[site, place], len(shares))


class TorchEngine(Engine):
    def encode(self, network: nn.Module, sites: Sites) -> Encoding:
        return Encoding(network(sites.inputs, TorchGrid(sites)), sites.site_of_point)


class TorchGrid(Grid):
    """Rows are in key order."""

    def __init__(self, sites: Sites) -> None:
        self.sites = sites
        self._scratch = Scratch()
        self._tables: dict[tuple[Kernel, int], Table] = {}

    def apply(self, layer: Layer, x: Features, level: int, residual: Features | None = None) -> Features:
        dtype, kernel = compute_dtype(x), layer.kernel
        x, weight = x.to(dtype), layer.weight.to(dtype)
        table = None if kernel is Kernel.POINT else self._table(kernel, level)
        if not layer.norm.training and not torch.is_grad_enabled():
            return infer(x, weight, table, *running_affine(layer), residual, layer.relu)
        if table is None:
            return finish(layer, x @ weight[0], residual)
        return finish(
            layer, convolve(x, weight, table, self._table(kernel.reverse, level + kernel.level_step)), residual
        )

    def interpolate(self, x: Features, level: int) -> Features:
        corners = neighbours(self.sites.keys[level], (0, 1)).T[self.sites.ancestors(level)]
        return _to_level_0(x, corners, trilinear_shares(self.sites.keys[0], corners != ABSENT, level, x))

    def nearest(self, x: Features, level: int) -> Features:
        around = neighbours(self.sites.keys[level], (-1, 0, 1)).T[self.sites.ancestors(level)]
        chosen, shares = nearest_shares(self.sites.keys[0], around != ABSENT, level, x)
        return _to_level_0(x, around.gather(1, chosen), shares)

    def average(self, x: Features, level: int) -> Features:
        ancestors, n = self.sites.ancestors(level), len(self.sites.keys[level])
        sizes = ancestors.bincount(minlength=n).to(torch.promote_types(x.dtype, torch.float32))
        return mix(x, self.sites.ancestors(0), ancestors, 1 / sizes[ancestors], n)

    def _table(self, kernel: Kernel, level: int) -> Table:
        if (kernel, level) not in self._tables:
            self._tables[kernel, level] = Table(self._reads(kernel, level), self._scratch)
        return self._tables[kernel, level]

    def _reads(self, kernel: Kernel, level: int) -> Int[Tensor, "offsets rows"]:
        if kernel is Kernel.CUBE:
            return neighbours(self.sites.keys[level], (-1, 0, 1))
        fine = min(level, level + kernel.level_step)
        parent = self.sites.parents[fine]
        child = torch.arange(len(parent), device=parent.device)
        inputs, outputs = (child, parent) if kernel is Kernel.DOWN else (parent, child)
        reads = parent.new_full((8, len(self.sites.keys[level + kernel.level_step])), ABSENT)
        return reads.index_put_((keys.octant_of(self.sites.keys[fine]), outputs), inputs)
