"""Small connected pieces of one surface."""

import numba
import numpy as np
import torch
from jaxtyping import Float, Int
from numpy.typing import NDArray
from torch import Tensor

from select_lightning.core.neighbours import neighbours

MOST_COST, MOST_CELLS_ACROSS = 10.0, 20


def segments(
    cell_keys: Int[Tensor, " cells"], xyz: Float[Tensor, "cells 3"], traits: Float[Tensor, "cells traits"], edge: float
) -> Int[Tensor, " cells"]:
    """Touching cells are joined, the most alike first, while Ward's cost and the segment's box stay small."""
    offset, one = ((around := neighbours(cell_keys, (-1, 0, 1))[14:]) >= 0).nonzero().T
    other = around[offset, one].long()
    gaps = [
        (traits[first] - traits[second]).square().sum(dim=1)
        for first, second in zip(one.split(1 << 20), other.split(1 << 20), strict=True)
    ]
    links = torch.stack([one, other], dim=1)[torch.cat(gaps).argsort(stable=True)]
    roots = _joined(links.numpy(), traits.numpy().copy(), xyz.numpy(), MOST_COST, MOST_CELLS_ACROSS * edge)
    numbers: Tensor = torch.from_numpy(roots).unique(return_inverse=True)[1]
    return numbers


@numba.njit(cache=True, nogil=True)
def _root(parent: NDArray[np.int64], cell: int) -> int:
    while parent[cell] != cell:
        parent[cell] = parent[parent[cell]]
        cell = parent[cell]
    return cell


@numba.njit(cache=True, nogil=True)
def _joined(
    links: NDArray[np.int64], means: NDArray[np.float32], xyz: NDArray[np.float32], most_cost: float, widest: float
) -> NDArray[np.int64]:
    parent, size, low, high = np.arange(len(xyz)), np.ones(len(xyz)), xyz.copy(), xyz.copy()
    for share in (0.04, 0.15, 0.4, 1.0):  # cheap joins everywhere come before dear ones anywhere
        for link in range(len(links)):
            kept, gone = _root(parent, links[link, 0]), _root(parent, links[link, 1])
            if kept == gone:
                continue
            gap, across, total = 0.0, 0.0, size[kept] + size[gone]
            for trait in range(means.shape[1]):
                gap += (means[kept, trait] - means[gone, trait]) ** 2
            for axis in range(3):
                across = max(across, max(high[kept, axis], high[gone, axis]) - min(low[kept, axis], low[gone, axis]))
            if gap * size[kept] * size[gone] / total > share * most_cost or across > widest:
                continue
            for trait in range(means.shape[1]):
                means[kept, trait] += (means[gone, trait] - means[kept, trait]) * size[gone] / total
            for axis in range(3):
                low[kept, axis], high[kept, axis] = (
                    min(low[kept, axis], low[gone, axis]),
                    max(high[kept, axis], high[gone, axis]),
                )
            parent[gone], size[kept] = kept, total
    for cell in range(len(parent)):
        parent[cell] = _root(parent, cell)
    return parent
