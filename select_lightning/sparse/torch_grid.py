"""The `torch` engine: plain PyTorch on any device, and the reference for other engines."""

import torch
import torch.nn.functional as F
from jaxtyping import Int
from torch import Tensor

from select_lightning.core import keys
from select_lightning.sparse.grid import Features, Grid, Kernel, Layer, compute_dtype, running_affine
from select_lightning.sparse.neighbours import ABSENT, neighbours
from select_lightning.sparse.torch_conv import Table, convolve, infer
from select_lightning.sparse.torch_memory import Scratch
from select_lightning.sparse.torch_mix import mix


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


class TorchGrid(Grid):
    """Sites are in key order."""

    def __init__(self, point_keys: Int[Tensor, " points"], levels: int) -> None:
        ordered, points = point_keys.sort(stable=True)
        sites, site_of_ordered, sizes = ordered.unique_consecutive(return_inverse=True, return_counts=True)
        self.site_of_point = torch.empty_like(points).scatter_(0, points, site_of_ordered)
        self.first_point = points[sizes.cumsum(0) - sizes]

        self.keys = [sites]
        self._scratch = Scratch()
        self._ancestors = [torch.arange(len(sites), device=sites.device)]
        self._down: list[Table] = []
        self._up: list[Table] = []
        for _ in range(levels - 1):
            self._add_level()
        self._cube = [Table(neighbours(level, (-1, 0, 1)), self._scratch) for level in self.keys]

    def _add_level(self) -> None:
        fine = self.keys[-1]
        coarse, parent = keys.parent_of(fine).unique(return_inverse=True)
        octant, child = keys.octant_of(fine), torch.arange(len(fine), device=fine.device)
        self._down.append(
            Table(fine.new_full((8, len(coarse)), ABSENT).index_put_((octant, parent), child), self._scratch)
        )
        self._up.append(Table(fine.new_full((8, len(fine)), ABSENT).index_put_((octant, child), parent), self._scratch))
        self._ancestors.append(parent[self._ancestors[-1]])
        self.keys.append(coarse)

    def apply(self, layer: Layer, x: Features, level: int, residual: Features | None = None) -> Features:
        dtype = compute_dtype(x)
        x, weight, tables = x.to(dtype), layer.weight.to(dtype), self._tables(layer.kernel, level)
        if not layer.norm.training and not torch.is_grad_enabled():
            return infer(x, weight, tables[0] if tables else None, *running_affine(layer), residual, layer.relu)
        return finish(layer, convolve(x, weight, *tables) if tables else x @ weight[0], residual)

    def _tables(self, kernel: Kernel, level: int) -> tuple[Table, Table] | None:
        """A convolution's pairs from the outputs' side, and from the inputs'."""
        match kernel:
            case Kernel.POINT:
                return None
            case Kernel.CUBE:
                return self._cube[level], self._cube[level]
            case Kernel.DOWN:
                return self._down[level], self._up[level]
            case Kernel.UP:
                return self._up[level - 1], self._down[level - 1]

    def interpolate(self, x: Features, level: int) -> Features:
        stride = 1 << level
        corners = neighbours(self.keys[level], (0, 1)).T[self._ancestors[level]]
        past = (keys.unpack(self.keys[0]) % stride).to(torch.promote_types(x.dtype, torch.float32)) / stride
        wx, wy, wz = torch.stack([1 - past, past], dim=2).unbind(1)
        shares = (wx[:, :, None, None] * wy[:, None, :, None] * wz[:, None, None, :]).flatten(1) * (corners != ABSENT)
        # The enclosing site always exists and has a positive share, so the sum is never 0.
        shares /= shares.sum(dim=1, keepdim=True)
        site, corner = shares.nonzero().unbind(1)
        return mix(x, corners[site, corner].long(), site, shares[site, corner], len(shares))

    def average(self, x: Features, level: int) -> Features:
        ancestor, n = self._ancestors[level], len(self.keys[level])
        sizes = ancestor.bincount(minlength=n).to(torch.promote_types(x.dtype, torch.float32))
        return mix(x, self._ancestors[0], ancestor, 1 / sizes[ancestor], n)
