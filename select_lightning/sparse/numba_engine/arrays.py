"""The arrays that kernels take. They share their memory with torch's tensors."""

import math
from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Floats: TypeAlias = NDArray[np.float32]
Indices: TypeAlias = NDArray[np.int32]
Longs: TypeAlias = NDArray[np.int64]


def empty(*shape: int) -> Floats:
    """From NumPy, which asks for huge pages where torch does not, and starting at a cache line."""
    spare = np.empty((size := math.prod(shape)) + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + size].reshape(shape)


def floats(values: Tensor) -> Floats:
    array = (values if values.dtype == torch.float32 else values.float()).numpy(force=True)
    if array.flags.c_contiguous:
        return array
    np.copyto(copy := empty(*array.shape), array)
    return copy
