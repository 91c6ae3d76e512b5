"""Moving features between levels, as weighted sums of rows."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from select_lightning.sparse.grid import Features
from select_lightning.sparse.numba_engine.arrays import Floats, Indices, Longs, empty, floats
from select_lightning.sparse.numba_engine.compiler import compiled, parallel


class Mixture(NamedTuple):
    """Result r is the sum of shares[p] * x[sources[p]], for p from starts[r] to starts[r + 1]."""

    starts: Longs
    sources: Indices
    shares: Floats

    def transposed(self, rows: int) -> "Mixture":
        return Mixture(*_transpose(*self, rows))

    def of(self, x: Features) -> Features:
        _weighted_sums(floats(x), *self, y := empty(len(self.starts) - 1, x.shape[1]))
        return torch.from_numpy(y)


def mix(x: Features, mixture: Mixture) -> Features:
    y: Tensor = _Mix.apply(x, mixture)  # type: ignore[no-untyped-call]
    return y


class _Mix(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Features, mixture: Mixture) -> Features:
        ctx.mixture, ctx.rows = mixture, len(x)
        return mixture.of(x)

    @staticmethod
    def backward(ctx: Any, dy: Features) -> tuple[Features, None]:
        return ctx.mixture.transposed(ctx.rows).of(dy), None


@compiled
def from_neighbours(
    ancestors: Longs, places: Longs, neighbours: Indices, offsets: Longs, weights: Floats, most: int
) -> tuple[Longs, Indices, Floats]:
    """The mixture that gives each fine site the first `most` of its ancestor's neighbours that exist.

    `offsets` and `weights` have a row for each place that a fine site can have in a coarse cell.
    """
    starts, used = np.zeros(len(places) + 1, np.int64), 0
    sources, shares = np.empty(most * len(places) + 1, np.int32), np.empty(most * len(places) + 1, np.float32)
    for site, place in enumerate(places):
        first, total = used, np.float32(0)
        for choice in range(offsets.shape[1]):
            source, weight = neighbours[ancestors[site], offsets[place, choice]], weights[place, choice]
            sources[used], shares[used] = source, weight
            taken = (source >= 0) & (weight > 0) & (used - first < most)
            total += weight * np.float32(taken)
            used += taken
        for pair in range(first, used):
            shares[pair] /= total
        starts[site + 1] = used
    return starts, sources[:used], shares[:used]


@compiled
def _transpose(starts: Longs, sources: Indices, shares: Floats, rows: int) -> tuple[Longs, Indices, Floats]:
    free = np.zeros(rows + 2, np.int64)
    for source in sources:
        free[source + 2] += 1
    free = free.cumsum()
    targets, moved = np.empty(len(sources), np.int32), np.empty(len(sources), np.float32)
    for target in range(len(starts) - 1):
        for pair in range(starts[target], starts[target + 1]):
            at = free[sources[pair] + 1]
            targets[at], moved[at] = target, shares[pair]
            free[sources[pair] + 1] = at + 1
    return free[:-1], targets, moved


@parallel
def _weighted_sums(x: Floats, starts: Longs, sources: Indices, shares: Floats, y: Floats) -> None:
    for row in prange(len(y)):
        for channel in range(y.shape[1]):
            y[row, channel] = 0
        for pair in range(starts[row], starts[row + 1]):
            source, share = sources[pair], shares[pair]
            for channel in range(y.shape[1]):
                y[row, channel] += share * x[source, channel]
