"""Bare arrays: float32 records without a header, and NumPy files."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from select_lightning.core.errors import InputError
from select_lightning.core.limits import require_few_enough
from select_lightning.io.cloud import XYZ, Cloud
from select_lightning.io.unnamed import NAME_THE_COLUMNS, has_another_width, name_columns

NUSCENES_COLUMNS = (*XYZ, "intensity", "ring")


def read_bin(path: Path, names: Sequence[str] | None = None) -> Cloud:
    if names is None and path.name.lower().endswith(".pcd.bin"):
        names = NUSCENES_COLUMNS
    width, size = len(names or (*XYZ, "intensity")), path.stat().st_size
    if size % (4 * width):
        raise InputError(
            f"{path} is truncated, or does not have {width} float32 values a point: it has {size:,} bytes. "
            f"Restore it. Or: {NAME_THE_COLUMNS}"
        )
    require_few_enough(size // (4 * width), path)
    values = np.fromfile(path, "<f4")
    if names is None and has_another_width(values, width):
        raise InputError(f"{path} does not have {width} values a point, by how they repeat. {NAME_THE_COLUMNS}")
    return name_columns(path, list(values.reshape(-1, width).T), names)


def read_npy(path: Path, names: Sequence[str] | None = None) -> Cloud:
    mapped = np.load(path, mmap_mode="r")
    require_few_enough(math.prod(mapped.shape if mapped.dtype.names else mapped.shape[:-1]), path)
    array = np.array(mapped)
    if array.dtype.names:
        return Cloud.of_records(path, array.ravel())
    if array.ndim not in (2, 3) or array.dtype.kind not in "iuf":
        raise InputError(f"{path} has shape {array.shape} and type {array.dtype}. Save numbers, a row for each point.")
    return name_columns(path, list(array.reshape(-1, array.shape[-1]).T), names)
