"""Points to sites, by radix sort."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from select_lightning.core import keys
from select_lightning.core.sites import LEVELS, Sites
from select_lightning.sparse.numba_engine.arrays import Floats, Indices, Longs, floats
from select_lightning.sparse.numba_engine.compiler import compiled

DIGIT_BITS = 11


def voxelise(
    xyz: Float[Tensor, "points 3"], attributes: Float[Tensor, "points channels"], sizes: Sequence[int], edge: float
) -> Sites:
    """The same as `Sites.of_points`."""
    steps = keys.X_STEP, keys.Y_STEP, 1, keys.SCAN_STEP
    point_keys = _pack(floats(xyz.T), np.float32(edge), np.array(sizes, np.int64), steps)
    finest, site_of_point, first = map(torch.from_numpy, _group(point_keys))
    site_keys, parents = [finest], []
    for _ in range(LEVELS - 1):
        coarse, parent, _ = map(torch.from_numpy, _group(keys.parent_of(site_keys[-1]).numpy()))
        site_keys.append(coarse)
        parents.append(parent)
    inputs = torch.cat([xyz.index_select(0, first), attributes.index_select(0, first)], dim=1)
    return Sites(site_of_point, inputs, site_keys, parents, torch.tensor(list(map(len, site_keys)), dtype=torch.int32))


@compiled
def _pack(axes: Floats, edge: np.float32, sizes: Longs, steps: tuple[int, int, int, int]) -> Longs:
    packed, start = np.empty(axes.shape[1], np.int64), 0
    for scan, size in enumerate(sizes):
        target = packed[start : start + size]
        target[:] = scan * steps[3]
        for axis in range(3):
            values, lowest = axes[axis, start : start + size], np.float32(np.inf)
            for value in values:
                lowest = min(lowest, value)
            origin, step = np.rint(lowest / edge), steps[axis]
            for point in range(size):
                target[point] += np.int32(np.rint(values[point] / edge) - origin) * step
        start += size
    return packed


@compiled
def _group(unsorted: Longs) -> tuple[Longs, Longs, Longs]:
    """The distinct keys in order, the group of each key, and each group's first member."""
    count, unsorted_bits, runs = len(unsorted), 0, 0
    ordered, members = np.empty((2, count), np.int64), np.empty((2, count), np.int32)
    for member, key in enumerate(unsorted):  # a scanner repeats a cell for several points, and only the first is sorted
        ordered[0, runs], members[0, runs] = key, member
        runs += member == 0 or key != unsorted[member - 1]
        unsorted_bits |= key
    side, shift = 0, 0
    while unsorted_bits >> shift:
        if unsorted_bits >> shift & 1:  # most of an axis's bits are 0 in every key
            _sort_by_digit(ordered[side, :runs], members[side, :runs], shift, ordered[1 - side], members[1 - side])
            side, shift = 1 - side, min(shift + DIGIT_BITS, 63)
        else:
            shift += 1
    distinct, first, group_of = np.empty(runs, np.int64), np.empty(runs, np.int64), np.full(count, -1, np.int64)
    groups = 0
    for place in range(runs):
        key, member = ordered[side, place], members[side, place]
        distinct[groups], first[groups] = key, member
        groups += place == 0 or key != ordered[side, place - 1]
        group_of[member] = groups - 1
    group = 0
    for member in range(count):
        group = group if group_of[member] < 0 else group_of[member]
        group_of[member] = group
    return distinct[:groups], group_of, first[:groups]


@compiled
def _sort_by_digit(keys: Longs, members: Indices, shift: int, sorted_keys: Longs, sorted_members: Indices) -> None:
    free, mask = np.zeros((1 << DIGIT_BITS) + 1, np.int64), (1 << DIGIT_BITS) - 1
    for key in keys:
        free[(key >> shift & mask) + 1] += 1
    free = free.cumsum()
    for place, key in enumerate(keys):
        at = np.uint64(free[key >> shift & mask])
        sorted_keys[at], sorted_members[at] = key, members[place]
        free[key >> shift & mask] += 1
