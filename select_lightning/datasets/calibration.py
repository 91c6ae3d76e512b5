"""What a model has to remember of its training scans, to bring other scans to the same frame and intensity scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from select_lightning.core.tile import Point
from select_lightning.io.cloud import sample_of

FULL_SCALES = (1, 100, 255, 4095, 65535)
SAME_SCALE, NEAR_ENOUGH, SURELY_ANOTHER = 2.2, 1.5, 30
"""Ratios between the brightness of two scans."""
_OFF_THE_LATTICE = 0.00037
"""Files hold whole millimetres. This keeps those away from the borders of cells, where rounding would decide."""


@dataclass(frozen=True)
class Calibration:
    ground: float | None = None
    """The height of the ground near the sensor, in the sensor's frame."""
    intensity: Sequence[float] | None = None
    """Its 1st, 90th and 99th percentile."""
    is_format_2: bool = False
    """The checkpoint dates from format 2 or before, whose networks learnt from other inputs."""


def middle_of(xyz: NDArray[Any]) -> Point:
    """The ground under a cloud's middle. It moves with the cloud, and stray points or another order hardly move it."""
    x, y = np.quantile(xyz[:, :2], 0.5, axis=0, method="lower")
    distance = np.hypot(xyz[:, 0] - x, xyz[:, 1] - y)
    z = np.quantile(xyz[distance <= np.median(distance) + _OFF_THE_LATTICE, 2], 0.1, method="lower")
    return tuple(float(value) - _OFF_THE_LATTICE for value in (x, y, z))


def percentiles(intensity: NDArray[Any]) -> list[float]:
    return [float(value) for value in np.quantile(sample_of(intensity), (0.01, 0.9, 0.99), method="lower")]


def pooled_percentiles(scans: Sequence[NDArray[Any]]) -> list[float] | None:
    """On the scale of the scan in the middle, in case they come from several sensors."""
    if not (lit := [sample_of(values) for values in scans if values.any()]):
        return None
    middle = sorted(map(percentiles, lit), key=lambda found: found[1])[len(lit) // 2]
    return percentiles(np.concatenate([on_scale(values, middle) for values in lit]))


def on_scale(values: NDArray[Any], reference: Sequence[float], full: float | None = None) -> NDArray[Any]:
    """Intensity on the scale of the `reference` percentiles, which ends at `full` if that is known.

    Values stay as they are unless they are plainly on another scale, so a survey's dark and bright tiles are treated
    alike. Only percentiles decide, and so no single point.
    """
    (low, level, high), (usual_low, usual_level, usual_high) = percentiles(values), reference
    if usual_low < 0:  # a signed scale has no ratios
        span = usual_high - usual_low
        is_same = usual_low - span <= level <= usual_high + span and (low < 0 or high > 1.05)
        return values if is_same else np.interp(values, (low, high), (usual_low, usual_high))
    if low < 0:
        shift = 2048 if -2048 <= low < -100 else -low  # Leica's range, or decibels
        values, level, high = values + shift, level + shift, high + shift
    if level <= 0 or usual_level <= 0 or 1 / SAME_SCALE < (ratio := usual_level / level) < SAME_SCALE:
        return values
    full = full or next((scale for scale in FULL_SCALES if usual_high <= 1.05 * scale), usual_high)
    tops = (100, 255) if full == 100 else (full,)  # dark bytes look like percent
    factors = [top / scale for top in tops for scale in FULL_SCALES if high <= 1.05 * scale] or [ratio]
    nearest = min(factors, key=lambda factor: abs(math.log(factor / ratio)))
    if ratio < 1 and high <= 1.05 * full:
        return values
    near = 1.15 if 1 < nearest < 3 else NEAR_ENOUGH  # percent, or only a dark tile in bytes?
    if 1 / near < nearest / ratio < near or not 1 / SURELY_ANOTHER < ratio < SURELY_ANOTHER:
        return np.asarray(values * nearest)
    return values if ratio > 1 else np.ldexp(values.astype(float), round(math.log2(ratio)))
