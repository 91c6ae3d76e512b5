"""Neighbour tables, as lists of the (input row, output row) pairs of each offset."""

from typing import NamedTuple

import numpy as np
from numba import prange

from select_lightning.core.keys import X_STEP, Y_STEP
from select_lightning.sparse.numba_engine.arrays import Indices, Longs
from select_lightning.sparse.numba_engine.compiler import compiled, parallel

GRANULE = 64
"""Blocks of output rows start at multiples of this."""
CENTRE = 13


class Pairs(NamedTuple):
    """Offset after offset, and within one by rising row, of the inputs and of the outputs alike."""

    reads: Indices
    writes: Indices
    starts: Longs
    """For each offset and each granule of output rows, its first pair; then the offset's end."""
    rows: int

    @classmethod
    def of(cls, reads: Indices, writes: Indices, ends: Longs, rows: int) -> "Pairs":
        return cls(reads, writes, _starts(writes, ends, rows), rows)

    def reversed(self, rows: int) -> "Pairs":
        """The same pairs from the inputs' side, for a gradient or a step up."""
        return Pairs.of(self.writes, self.reads, self.starts[:, -1].copy(), rows)


def point_pairs(rows: int) -> Pairs:
    every = np.arange(rows, dtype=np.int32)
    return Pairs.of(every, every, np.array([rows]), rows)


def cube_pairs(keys: Longs) -> Pairs:
    return Pairs.of(*_cube(keys, X_STEP, Y_STEP), len(keys))


def down_pairs(octants: Longs, parents: Longs, rows: int) -> Pairs:
    return Pairs.of(*_by_octant(octants, parents), rows)


@compiled
def neighbour_table(reads: Indices, writes: Indices, starts: Longs, rows: int) -> Indices:
    """For each output row and offset, the input row, or -1."""
    table = np.full((rows, len(starts)), -1, np.int32)
    for offset in range(len(starts)):
        for pair in range(starts[offset, 0], starts[offset, -1]):
            table[writes[pair], offset] = reads[pair]
    return table


@compiled
def _starts(writes: Indices, ends: Longs, rows: int) -> Longs:
    starts = np.empty((len(ends), -(-rows // GRANULE) + 1), np.int64)
    for offset, end in enumerate(ends):
        low = ends[offset - 1] if offset else 0
        for granule in range(starts.shape[1]):
            starts[offset, granule] = low
            high = min(end, low + GRANULE)  # a row has at most one pair in an offset
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if writes[middle] < (granule + 1) * GRANULE else (low, middle)
    return starts


@compiled
def _by_octant(octants: Longs, parents: Longs) -> tuple[Indices, Indices, Longs]:
    counts = np.zeros(8, np.int64)
    for octant in octants:
        counts[octant] += 1
    free = counts.cumsum() - counts
    reads, writes = np.empty(len(parents), np.int32), np.empty(len(parents), np.int32)
    for child, octant in enumerate(octants):
        reads[free[octant]], writes[free[octant]] = child, parents[child]
        free[octant] += 1
    return reads, writes, free


@parallel
def _cube(keys: Longs, x_step: int, y_step: int) -> tuple[Indices, Indices, Longs]:
    """Only the offsets before the centre are searched: each one's mirror image has the same pairs, swapped."""
    rows = len(keys)
    found, counts = np.empty((CENTRE + 1, 2, rows + 1), np.int32), np.zeros(CENTRE + 1, np.int64)
    for column in prange(4):
        x, y = divmod(int(np.int64(column)), 3)
        _search_column(keys, (x - 1) * x_step + (y - 1) * y_step, found, counts, 9 * x + 3 * y)
    return _with_mirror_images(keys, found, counts)


@compiled
def _search_column(keys: Longs, step: int, found: Indices, counts: Longs, offset: int) -> None:
    """Keys are sorted, so the cells of a neighbouring column are found by a place that only moves forward."""
    at = below = level = above = 0
    for row, key in enumerate(keys):
        wanted = key + step - 1
        while keys[at] < wanted:  # the step is negative, so the row's own key ends the search
            at += 1
        # Each pair is written, and kept only by moving on, which spares a branch that could not be predicted.
        second = at + (keys[at] == wanted)
        third = second + (keys[second] == wanted + 1)
        found[offset, 0, below], found[offset, 1, below] = at, row
        found[offset + 1, 0, level], found[offset + 1, 1, level] = second, row
        found[offset + 2, 0, above], found[offset + 2, 1, above] = third, row
        below, level, above = below + second - at, level + third - second, above + (keys[third] == wanted + 2)
    counts[offset], counts[offset + 1], counts[offset + 2] = below, level, above


@compiled
def _with_mirror_images(keys: Longs, found: Indices, counts: Longs) -> tuple[Indices, Indices, Longs]:
    count = 0
    for row in range(len(keys)):
        found[CENTRE - 1, 0, count], found[CENTRE - 1, 1, count] = row - 1, row
        count += row > 0 and keys[row - 1] == keys[row] - 1
        found[CENTRE, 0, row] = found[CENTRE, 1, row] = row
    counts[CENTRE - 1], counts[CENTRE] = count, len(keys)
    total = 2 * counts.sum() - len(keys)
    reads, writes, ends, end = np.empty(total, np.int32), np.empty(total, np.int32), np.empty(27, np.int64), 0
    for offset in range(27):
        half, side = min(offset, 26 - offset), int(offset > CENTRE)
        inputs, outputs, to_read, to_write = found[half, side], found[half, 1 - side], reads[end:], writes[end:]
        for pair in range(counts[half]):
            to_read[pair], to_write[pair] = inputs[pair], outputs[pair]
        ends[offset] = end = end + counts[half]
    return reads, writes, ends
