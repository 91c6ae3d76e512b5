"""Batch norm, the residual and ReLU.

Rows are read as one flat array, against per-channel values that are repeated to fill whole vectors. So the loops are
vectorised at any channel count.
"""

import math

import numpy as np
from numba import prange
from numpy.typing import NDArray

from select_lightning.sparse.numba_engine.arrays import Floats
from select_lightning.sparse.numba_engine.compiler import compiled, parallel

RUNS_IN_A_TASK = 64


@compiled
def repeated(values: Floats) -> Floats:
    """Each row of per-channel values, repeated for a run of rows."""
    channels = values.shape[1]
    length = channels * 32 // math.gcd(channels, 32)
    runs = np.empty((len(values), length * -(-256 // length)), np.float32)
    for row in range(len(values)):
        for start in range(0, runs.shape[1], channels):
            for channel in range(channels):
                runs[row, start + channel] = values[row, channel]
    return runs


@compiled
def activate(z: Floats, affine: Floats, residual: Floats, relu: bool, y: Floats) -> None:
    """y = relu(z * scale + shift + residual). The residual may be empty."""
    scale, shift, floor = affine[0], affine[1], np.float32(0 if relu else -np.inf)
    for start in range(0, len(y), len(scale)):
        source, target, added = z[start:], y[start : start + len(scale)], residual[start:]
        if len(residual):
            for i in range(len(target)):
                value = source[i] * scale[i] + shift[i] + added[i]
                target[i] = floor if value < floor else value
        else:
            for i in range(len(target)):
                value = source[i] * scale[i] + shift[i]
                target[i] = floor if value < floor else value


@compiled
def copy_with_moments(z: Floats, target: Floats, moments: NDArray[np.float64]) -> None:
    """Copies a block of rows, and gives each channel's sum and sum of squares.

    They are taken from the first row, since float32 would lose a small variance beside a large mean.
    """
    channels = moments.shape[1]
    pivot = repeated(z[:channels].reshape(1, channels))[0]
    sums, squares = np.zeros(len(pivot), np.float32), np.zeros(len(pivot), np.float32)
    for start in range(0, len(target), len(pivot)):
        source, copy = z[start:], target[start : start + len(pivot)]
        for i in range(len(copy)):
            copy[i] = value = source[i]
            sums[i] += value - pivot[i]
            squares[i] += (value - pivot[i]) * (value - pivot[i])
    _fold(sums, moments[0])
    _fold(squares, moments[1])
    for channel in range(channels):
        first, rows = np.float64(pivot[channel]), len(target) // channels
        moments[1, channel] += first * (2 * moments[0, channel] + rows * first)
        moments[0, channel] += rows * first


@compiled
def _fold(run: Floats, totals: NDArray[np.float64]) -> None:
    for start in range(0, len(run), len(totals)):
        for channel in range(len(totals)):
            totals[channel] += run[start + channel]


@parallel
def normalise(z: Floats, affine: Floats, residual: Floats, relu: bool, y: Floats) -> None:
    size = RUNS_IN_A_TASK * affine.shape[1]
    for task in prange(-(-len(z) // size)):
        start = task * size
        activate(z[start:], affine, residual[start:], relu, y[start : start + size])


@parallel
def gradient_sums(dy: Floats, y: Floats, z: Floats, mean: Floats, floor: np.float32, sums: NDArray[np.float64]) -> None:
    """For each task and channel: the sum of the gradient before ReLU, and its sum against the centred `z`."""
    size = RUNS_IN_A_TASK * len(mean)
    for task in prange(len(sums)):
        start = task * size
        _gradient_sums(dy[start : start + size], y[start:], z[start:], mean, floor, sums[task])


@compiled
def _gradient_sums(
    dy: Floats, y: Floats, z: Floats, mean: Floats, floor: np.float32, sums: NDArray[np.float64]
) -> None:
    total, moment = np.zeros(len(mean), np.float32), np.zeros(len(mean), np.float32)
    for start in range(0, len(dy), len(mean)):
        pulled, output, convolved = dy[start : start + len(mean)], y[start:], z[start:]
        for i in range(len(pulled)):
            value = pulled[i] * np.float32(output[i] > floor)
            total[i] += value
            moment[i] += value * (convolved[i] - mean[i])
    _fold(total, sums[0])
    _fold(moment, sums[1])


@parallel
def through_norm(dy: Floats, y: Floats, z: Floats, floor: np.float32, terms: Floats, gated: Floats, dz: Floats) -> None:
    """dz = gated * scale + (z - mean) * slope + shift, where `gated` is the gradient before ReLU. It may be empty."""
    length = terms.shape[1]
    for run in prange(-(-len(z) // length)):
        start, count = np.uint64(run * length), np.uint64(min(length, len(z) - run * length))
        for i in range(count):
            at = start + i
            value = dy[at] * np.float32(y[at] > floor)
            dz[at] = value * terms[0, i] + (z[at] - terms[1, i]) * terms[2, i] + terms[3, i]
        if len(gated):
            for i in range(count):
                gated[start + i] = dy[start + i] * np.float32(y[start + i] > floor)
