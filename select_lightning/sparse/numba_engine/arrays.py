"""The arrays that kernels take. They share their memory with torch's tensors."""

import ctypes
import math
import os
import platform
from functools import cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Floats: TypeAlias = NDArray[np.float32]
Indices: TypeAlias = NDArray[np.int32]
Longs: TypeAlias = NDArray[np.int64]


@cache
def keep_freed_memory() -> None:
    """glibc hands large arrays back to the system, and touching fresh pages would take up to a quarter of a step."""
    if platform.libc_ver()[0] == "glibc":
        libc, trim_threshold, mmap_max = ctypes.CDLL(None), -1, -4
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, -1)
        os.register_at_fork(before=lambda: libc.malloc_trim(0))  # or each loader worker would keep a copy


def empty(*shape: int) -> Floats:
    """From NumPy, which asks for huge pages where torch does not, and starting at a cache line."""
    spare = np.empty((size := math.prod(shape)) + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + size].reshape(shape)


def floats(values: Tensor) -> Floats:
    return values.float().contiguous().numpy(force=True)
