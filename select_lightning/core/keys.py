"""A cell of a scan as one sortable integer: scan, then x, y and z."""

from collections.abc import Sequence

import torch
from jaxtyping import Int
from torch import Tensor

AXIS_BITS = 18
X_STEP, Y_STEP, SCAN_STEP = 1 << 2 * AXIS_BITS, 1 << AXIS_BITS, 1 << 3 * AXIS_BITS
MAX_SCANS_PER_BATCH = 256
MAX_SCALE = 1.25
MAX_CELLS_ACROSS = 200_000
"""Along a scan's diagonal. Scaled by MAX_SCALE it still leaves the top cell free, where the step below 0 lands."""

_LOWEST_BITS = X_STEP | Y_STEP | 1


def compose(scan: int | Tensor, x: Tensor, y: Tensor, z: Tensor) -> Int[Tensor, " cells"]:
    return x * X_STEP + y * Y_STEP + z + scan * SCAN_STEP


def cells(xyz: Tensor, edge: float) -> Int[Tensor, "points axes"]:
    return (xyz.double() / edge).floor_().long()


def of_cells(cells: Int[Tensor, "points axes"], room: int | None = None) -> Int[Tensor, " points"]:
    """A number for each cell of one scan, in x, y, z order from 0. Each axis takes this `room`, or what it needs."""
    key = cells.new_zeros(len(cells))
    for axis in cells.T.contiguous() if len(cells) else ():
        low, high = axis.aminmax()
        key = key.mul_(room or high - low + 1).add_(axis - low)
    return key


def pack(cells: Int[Tensor, "points 3"], sizes: Sequence[int]) -> Int[Tensor, " points"]:
    """Keys for scans laid end to end. Each scan's cells are shifted to start at 0, whatever shares its batch."""
    return torch.cat([of_cells(part, Y_STEP) + scan * SCAN_STEP for scan, part in enumerate(cells.split(list(sizes)))])


def unpack(keys: Int[Tensor, " cells"]) -> Int[Tensor, "cells 3"]:
    return torch.stack([keys >> 2 * AXIS_BITS, keys >> AXIS_BITS, keys], dim=1) & (Y_STEP - 1)


def scan_of(keys: Int[Tensor, " cells"]) -> Int[Tensor, " cells"]:
    return keys >> 3 * AXIS_BITS


def parent_of(keys: Int[Tensor, " cells"]) -> Int[Tensor, " cells"]:
    """The key of the enclosing cell on a grid twice as coarse."""
    cell = keys & (SCAN_STEP - 1)
    return keys - cell + ((cell & ~_LOWEST_BITS) >> 1)


def octant_of(keys: Int[Tensor, " cells"]) -> Int[Tensor, " cells"]:
    """Which eighth of its parent a cell fills: 4 x + 2 y + z."""
    return (keys >> 2 * AXIS_BITS - 2 & 4) | (keys >> AXIS_BITS - 1 & 2) | (keys & 1)
