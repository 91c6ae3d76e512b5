"""The engine interface over the kernels."""

from functools import cache

import numpy as np
import torch
from torch import nn

from select_lightning.core import keys
from select_lightning.core.sites import Encoding, Sites
from select_lightning.sparse.engine import Engine
from select_lightning.sparse.grid import Features, Grid, Kernel, Layer
from select_lightning.sparse.nearest import NEAREST, distance_order
from select_lightning.sparse.numba_engine.arrays import Floats, Longs, floats, keep_freed_memory
from select_lightning.sparse.numba_engine.compiler import use_threads
from select_lightning.sparse.numba_engine.layer import infer, train
from select_lightning.sparse.numba_engine.mix import Mixture, from_neighbours, mix
from select_lightning.sparse.numba_engine.pairs import Pairs, cube_pairs, down_pairs, neighbour_table, point_pairs
from select_lightning.sparse.numba_engine.voxelise import voxelise
from select_lightning.sparse.trilinear import trilinear_shares


class NumbaEngine(Engine):
    voxelise = staticmethod(voxelise)

    def __init__(self) -> None:
        keep_freed_memory()

    def encode(self, network: nn.Module, sites: Sites) -> Encoding:
        return Encoding(network(sites.inputs, NumbaGrid(sites)), sites.site_of_point)


class NumbaGrid(Grid):
    """Rows are in key order and float32. Under `bf16-mixed`, only the factors of the products are rounded."""

    def __init__(self, sites: Sites) -> None:
        use_threads()
        self.sites = sites
        self._pairs: dict[tuple[Kernel, int, bool], Pairs] = {}

    def apply(self, layer: Layer, x: Features, level: int, residual: Features | None = None) -> Features:
        pairs = self._pairs_of(layer.kernel, level)
        _require_shape(x, len(self.sites.keys[level]), layer.weight.shape[1])
        if residual is not None:
            _require_shape(residual, pairs.rows, layer.weight.shape[2])
        if not layer.norm.training and not torch.is_grad_enabled():
            return infer(layer, x, residual, pairs)
        return train(layer, x, residual, pairs, self._pairs_of(layer.kernel, level, reverse=True))

    def interpolate(self, x: Features, level: int) -> Features:
        return self._to_level_0(x, level, *_corners(level), most=8)

    def nearest(self, x: Features, level: int) -> Features:
        return self._to_level_0(x, level, *_by_distance(level), most=NEAREST)

    def average(self, x: Features, level: int) -> Features:
        ancestors, rows = self.sites.ancestors(level).numpy(), len(self.sites.keys[level])
        _require_shape(x, len(ancestors), x.shape[1])
        shares = (1 / np.bincount(ancestors, minlength=rows)).astype(np.float32)[ancestors]
        return mix(x, Mixture(np.arange(len(ancestors) + 1), ancestors.astype(np.int32), shares).transposed(rows))

    def _to_level_0(self, x: Features, level: int, offsets: Longs, weights: Floats, most: int) -> Features:
        _require_shape(x, len(self.sites.keys[level]), x.shape[1])
        sites, neighbours = self.sites, neighbour_table(*self._pairs_of(Kernel.CUBE, level))
        places = _place_of(sites.keys[0].numpy(), level)
        return mix(
            x, Mixture(*from_neighbours(sites.ancestors(level).numpy(), places, neighbours, offsets, weights, most))
        )

    def _pairs_of(self, kernel: Kernel, level: int, reverse: bool = False) -> Pairs:
        if (kernel, level, reverse) not in self._pairs:
            self._pairs[kernel, level, reverse] = self._find_pairs(kernel, level, reverse)
        return self._pairs[kernel, level, reverse]

    def _find_pairs(self, kernel: Kernel, level: int, reverse: bool) -> Pairs:
        site_keys = self.sites.keys[level]
        if reverse:
            return self._pairs_of(kernel, level).reversed(len(site_keys))
        if kernel is Kernel.UP:
            return self._pairs_of(Kernel.DOWN, level - 1, reverse=True)
        if kernel is Kernel.DOWN:
            parents, rows = self.sites.parents[level].numpy(), len(self.sites.keys[level + 1])
            return down_pairs(keys.octant_of(site_keys).numpy(), parents, rows)
        return cube_pairs(site_keys.numpy()) if kernel is Kernel.CUBE else point_pairs(len(site_keys))


def _require_shape(x: Features, *shape: int) -> None:
    """The kernels check no index."""
    if x.shape != shape:
        raise ValueError(f"Features of shape {tuple(x.shape)} were given where the level and the layer need {shape}.")


def _places(level: int) -> torch.Tensor:
    """The key of each fine cell within one coarse cell."""
    return keys.compose(0, *torch.cartesian_prod(*[torch.arange(1 << level)] * 3).T)


def _place_of(site_keys: Longs, level: int) -> Longs:
    """Which of `_places` each level-0 site has."""
    x, y, z = (site_keys >> shift & (1 << level) - 1 for shift in (2 * keys.AXIS_BITS, keys.AXIS_BITS, 0))
    return (x << level | y) << level | z


@cache
def _corners(level: int) -> tuple[Longs, Floats]:
    places, beyond = _places(level), np.arange(27).reshape(3, 3, 3)[1:, 1:, 1:].flatten()
    shares = trilinear_shares(places, torch.ones(len(places), 8, dtype=torch.bool), level, torch.empty(0))
    return np.tile(beyond, (len(places), 1)), floats(shares)


@cache
def _by_distance(level: int) -> tuple[Longs, Floats]:
    offsets = distance_order(_places(level), level).argsort().numpy()
    return offsets, np.ones(offsets.shape, np.float32)
