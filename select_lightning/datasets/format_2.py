"""A user's scans as the networks in checkpoints of format 2 saw them. Those still need exactly these inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from select_lightning.io.cloud import RGB, Cloud


def points(cloud: Cloud, metres_per_unit: float) -> tuple[NDArray[np.float64], Any]:
    xyz = cloud.xyz().astype(np.float32).astype(float) if cloud.declared_float32 else cloud.xyz()
    is_point = np.isfinite(xyz).all(axis=1)
    return xyz[is_point] * metres_per_unit, is_point


def attribute(cloud: Cloud, name: str, intensity_range: Sequence[float] | None) -> NDArray[Any]:
    if name not in cloud or (name in RGB and f"{name[0]}f" in cloud.columns and name[0] not in cloud.columns):
        return np.full(len(cloud), 0.5 * (name in RGB))
    if name == "intensity":
        return cloud.stretched(name, intensity_range)
    values = cloud.finite(name)
    highest = max(
        np.nanmax(channel, initial=0)
        for channel in (values, *(cloud.numbers(channel) for channel in RGB if channel in cloud))
    )
    full = next((full for full in (1, 255, 65535) if highest <= full and values.min() >= 0), None)
    return values * (1 / full) if full else cloud.stretched(name)
