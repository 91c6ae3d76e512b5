"""Convolution over lists of pairs, and the gradient of its weights."""

import math

import numpy as np
from numba import get_num_threads, prange
from numpy.typing import NDArray

from select_lightning.sparse.numba_engine.arrays import Floats, Indices, Longs, empty
from select_lightning.sparse.numba_engine.bfloat16 import pair_rows, paired_columns, paired_inputs
from select_lightning.sparse.numba_engine.compiler import compiled, next_task, parallel
from select_lightning.sparse.numba_engine.microkernels import (
    HAS_BFLOAT16,
    MASK_BITS,
    MOST_ROWS,
    Tile,
    add_outer_products,
    add_products,
    gather_rows,
    tile_for,
)
from select_lightning.sparse.numba_engine.norm import activate, copy_with_moments, repeated
from select_lightning.sparse.numba_engine.pairs import GRANULE, Pairs

BLOCK_FLOATS = 1 << 15
"""A block of output rows stays in the cache while all offsets pass over it."""
FEWEST_TASKS = 16
FEWEST_TO_PAIR = 48
GATHERED_PAIRS = MASK_BITS
PART_ROWS = 2048
PARTIAL_FLOATS = 1 << 20
"""What the parts of a weight gradient may take together."""
NOTHING, NO_MOMENTS, NO_MASKS = np.zeros(0, np.float32), np.zeros((0, 2, 0)), np.zeros((0, 0), np.int64)


def convolve(
    x: Floats, weight: Floats, pairs: Pairs, halved: bool, affine: Floats, residual: Floats, relu: bool
) -> Floats:
    """relu(convolution * scale + shift + residual), with the scale and the shift as the rows of `affine`.

    If `halved`, the factors of the products may be rounded to bfloat16.
    """
    return _launch(x, weight, False, pairs, halved, affine, residual, relu)[0]


def convolve_with_moments(x: Floats, weight: Floats, pairs: Pairs, halved: bool) -> tuple[Floats, NDArray[np.float64]]:
    """The convolution, and each channel's sum and sum of squares."""
    z, moments = _launch(x, weight, False, pairs, halved, None)
    return z, moments.sum(axis=0)


def input_gradient(dz: Floats, weight: Floats, reverse: Pairs, halved: bool) -> Floats:
    unchanged = np.zeros((2, weight.shape[1]), np.float32)
    unchanged[0] = 1
    return _launch(dz, weight, True, reverse, halved, unchanged)[0]


def weight_gradient(x: Floats, dz: Floats, pairs: Pairs, halved: bool) -> Floats:
    """Rows are summed in parts, whose number follows from the sizes alone."""
    shape = len(pairs.starts), x.shape[1], dz.shape[1]
    paired = halved and HAS_BFLOAT16 and min(shape[1:]) >= FEWEST_TO_PAIR
    tile = _tile(x, dz.shape[1], paired)
    parts = max(1, min(pairs.rows // PART_ROWS, PARTIAL_FLOATS // math.prod(shape)))
    partial = empty(parts, *shape)
    _weight_gradient(x, dz, *pairs[:3], tile.shape, tile.padded, tile.skips_zeros, paired, partial, get_num_threads())
    total: Floats = partial[0] if parts == 1 else partial.sum(axis=0)
    return total


def _launch(
    x: Floats, weight: Floats, transposed: bool, pairs: Pairs, halved: bool, affine: Floats | None,
    residual: Floats = NOTHING, relu: bool = False,
) -> tuple[Floats, NDArray[np.float64]]:  # fmt: skip
    # With few products for each input, rounding the inputs would take longer than it saves.
    paired = halved and HAS_BFLOAT16 and x.shape[1] % 2 == 0 and len(pairs.reads) >= 2 * len(x)
    tile = _tile(x, outputs := weight.shape[1 if transposed else 2], paired)
    if paired:
        x, weight = paired_columns(x), paired_columns(weight) if transposed else paired_inputs(weight)
    _pack(weight, transposed, tile.columns, packed := empty(len(weight), x.shape[1] * tile.padded))
    masks = _row_masks(x) if tile.skips_zeros else NO_MASKS
    block = max(4, min(max(BLOCK_FLOATS // tile.padded, 512), pairs.rows // FEWEST_TASKS) // GRANULE) * GRANULE
    y = empty(pairs.rows, outputs)
    moments = np.zeros((-(-pairs.rows // block), 2, outputs)) if affine is None else NO_MOMENTS
    ending = NOTHING.reshape(2, 0) if affine is None else repeated(affine), residual, relu
    _convolve(x, masks, packed, *pairs[:3], tile.shape, block, *ending, y, moments, get_num_threads())
    return y, moments


def _tile(x: Floats, outputs: int, paired: bool) -> Tile:
    return tile_for(outputs, x.shape[1] >= MASK_BITS // 2 and _share_of_zeros(x) > 0.4, paired)


@compiled
def _share_of_zeros(x: Floats) -> float:
    """In a few rows."""
    sample = x[:: len(x) // 16 + 1]
    return float((sample == 0).sum() / max(sample.size, 1))


@parallel
def _row_masks(x: Floats) -> Longs:
    masks = np.empty((len(x), -(-x.shape[1] // MASK_BITS)), np.int64)
    for row in prange(len(x)):
        for word in range(masks.shape[1]):
            mask, first = np.int64(0), np.uint64(word * MASK_BITS)
            for bit in range(min(MASK_BITS, x.shape[1] - word * MASK_BITS)):
                mask |= np.int64(x[row, first + np.uint64(bit)] != 0) << bit
            masks[row, word] = mask
    return masks


@parallel
def _pack(weight: Floats, transposed: bool, columns: int, packed: Floats) -> None:
    for offset in prange(len(weight)):
        _pack_offset(weight[offset], transposed, columns, packed[offset])


@compiled
def _pack_offset(matrix: Floats, transposed: bool, columns: int, packed: Floats) -> None:
    """Strips of `columns` outputs, one after the other, with zeros past the last output."""
    outputs, inputs = matrix.shape if transposed else matrix.shape[::-1]
    at = np.uint64(0)
    for first in range(0, outputs, columns):
        low, high = np.uint64(first), np.uint64(min(first + columns, outputs))
        for channel in range(np.uint64(inputs)):
            for column in range(low, high):
                packed[at + column - low] = matrix[column, channel] if transposed else matrix[channel, column]
            for column in range(high - low, np.uint64(columns)):
                packed[at + column] = 0
            at += np.uint64(columns)


@parallel
def _convolve(
    x: Floats, masks: Longs, packed: Floats, reads: Indices, writes: Indices, starts: Longs, shape: int, block: int,
    affine: Floats, residual: Floats, relu: bool, y: Floats, moments: NDArray[np.float64], threads: int,
) -> None:  # fmt: skip
    tasks = _counter()
    for _ in prange(threads):
        _convolve_blocks(
            x, masks, packed, reads, writes, starts, shape, block, affine, residual, relu, y, moments, tasks
        )


@compiled
def _counter() -> Longs:
    return np.zeros(1, np.int64)


@compiled
def _convolve_blocks(
    x: Floats, masks: Longs, packed: Floats, reads: Indices, writes: Indices, starts: Longs, shape: int, block: int,
    affine: Floats, residual: Floats, relu: bool, y: Floats, moments: NDArray[np.float64], tasks: Longs,
) -> None:  # fmt: skip
    (rows, outputs), padded = y.shape, packed.shape[1] // x.shape[1]
    flat = _aligned(block * padded)
    sums = flat.reshape(block, padded)
    while True:
        top = next_task(tasks) * block
        if top >= rows:
            return
        count = min(block, rows - top)
        flat[: count * padded] = 0
        low, high = top // GRANULE, -(-(top + count) // GRANULE)
        for offset in range(len(starts)):
            first, last = starts[offset, low], starts[offset, high]
            add_products(sums, top, x, masks, packed, offset, reads, writes, first, last, shape)
        if padded > outputs:
            for row in range(np.uint64(count)):
                for channel in range(np.uint64(outputs)):
                    flat[row * np.uint64(outputs) + channel] = sums[row, channel]
        target = y[top : top + count].reshape(-1)
        if len(moments):
            copy_with_moments(flat, target, moments[top // block])
        else:
            activate(flat, affine, residual[top * outputs :], relu, target)


@compiled
def _aligned(size: int) -> Floats:
    """Zeros that start at a cache line."""
    spare = np.zeros(size + 16, np.float32)
    start = (64 - np.int64(spare.ctypes.data) % 64) // 4
    return spare[start : start + size]


@parallel
def _weight_gradient(
    x: Floats, dz: Floats, reads: Indices, writes: Indices, starts: Longs, shape: int, padded: int, skips_zeros: bool,
    paired: bool, partial: Floats, threads: int,
) -> None:  # fmt: skip
    tasks = _counter()
    for _ in prange(threads):
        _sum_parts(x, dz, reads, writes, starts, shape, padded, skips_zeros, paired, partial, tasks)


@compiled
def _sum_parts(
    x: Floats, dz: Floats, reads: Indices, writes: Indices, starts: Longs, shape: int, padded: int, skips_zeros: bool,
    paired: bool, partial: Floats, tasks: Longs,
) -> None:  # fmt: skip
    (parts, offsets, inputs, outputs), granules = partial.shape, starts.shape[1] - 1
    flat = _aligned((inputs + MOST_ROWS) * padded)
    sums, left, right = flat.reshape(-1, padded), _gathered(inputs + MOST_ROWS), _gathered(padded)
    masks, paired_left, paired_right = np.zeros(inputs, np.int64), _gathered(inputs + MOST_ROWS), _gathered(padded)
    while True:
        part, offset = divmod(next_task(tasks), offsets)
        if part >= parts:
            return
        last = starts[offset, (part + 1) * granules // parts]
        flat[:] = 0
        for first in range(starts[offset, part * granules // parts], last, GATHERED_PAIRS):
            count = min(GATHERED_PAIRS, last - first)
            gather_rows(left, x, reads, first, count)
            gather_rows(right, dz, writes, first, count)
            if skips_zeros:
                masks[:] = 0
                for pair in range(count):
                    for channel in range(inputs):
                        masks[channel] |= np.int64(left[pair, channel] != 0) << pair
            if paired:
                pair_rows(left, count, paired_left)
                pair_rows(right, count, paired_right)
            factors = (paired_left, paired_right, -(-count // 2)) if paired else (left, right, count)
            add_outer_products(sums, factors[0], masks, factors[1], factors[2], inputs, shape)
        for channel in range(inputs):
            for column in range(outputs):
                partial[part, offset, channel, column] = sums[channel, column]


@compiled
def _gathered(channels: int) -> Floats:
    """Rows an odd number of cache lines long, so that a column of them spreads over the whole cache."""
    width = 16 * (-(-channels // 16) | 1)
    return _aligned(GATHERED_PAIRS * width).reshape(GATHERED_PAIRS, width)
