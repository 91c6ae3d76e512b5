"""Two bfloat16 values in the place of one float. Some processors multiply and add both in one step."""

import numpy as np
from numba import prange
from numpy.typing import NDArray

from select_lightning.sparse.numba_engine.arrays import Floats, empty
from select_lightning.sparse.numba_engine.compiler import compiled, parallel

_RUN = 1 << 14


def paired_columns(values: Floats) -> Floats:
    """The last axis must have an even length."""
    paired = empty(*values.shape[:-1], values.shape[-1] // 2)
    _pair_neighbours(values.reshape(-1).view(np.uint64), paired.reshape(-1).view(np.uint32))
    return paired


def paired_inputs(weight: Floats) -> Floats:
    """For an even number of inputs."""
    offsets, inputs, outputs = weight.shape
    paired = empty(offsets, inputs // 2, outputs)
    pair_rows(weight.reshape(-1, outputs), offsets * inputs, paired.reshape(-1, outputs))
    return paired


@compiled
def pair_rows(values: Floats, count: int, paired: Floats) -> None:
    """The first `count` rows become half as many. An odd one out is paired with zeros."""
    bits, target = values.view(np.uint32), paired.view(np.uint32)
    for row in range(count // 2):
        for column in range(bits.shape[1]):
            target[row, column] = _pair(bits[2 * row, column], bits[2 * row + 1, column])
    for column in range(bits.shape[1] * (count % 2)):
        target[count // 2, column] = _pair(bits[count - 1, column], np.uint32(0))


@parallel
def _pair_neighbours(bits: NDArray[np.uint64], paired: NDArray[np.uint32]) -> None:
    for run in prange(-(-len(bits) // _RUN)):
        source, target = bits[run * _RUN :], paired[run * _RUN : (run + 1) * _RUN]
        for i in range(len(target)):
            target[i] = _pair(np.uint32(source[i]), np.uint32(source[i] >> np.uint64(32)))


@compiled
def _pair(first: np.uint32, second: np.uint32) -> np.uint32:
    """bfloat16 is the upper half of a float's bits, rounded."""
    half = np.uint32(0x8000)
    return np.uint32(np.uint32(first + half) >> np.uint32(16) | (second + half) & np.uint32(0xFFFF0000))
