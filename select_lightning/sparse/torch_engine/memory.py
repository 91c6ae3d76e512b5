"""Large CPU buffers. Touching fresh pages would otherwise take a fifth of a pass."""

import numpy as np
import torch
from torch import Tensor


def empty(rows: int, channels: int, like: Tensor) -> Tensor:
    size = rows * channels * like.element_size()
    if not like.is_cpu or size < 1 << 22:
        return like.new_empty(rows, channels)
    # NumPy asks the kernel for huge pages, and torch does not.
    raw = torch.from_numpy(np.empty(size + 64, np.uint8))
    start = -raw.data_ptr() % 64  # the rounding in a matrix product depends on alignment
    # Not a view of `raw`, because autograd forbids changing a custom function's views in place.
    return like.new_empty(0).set_(raw.untyped_storage(), start // like.element_size(), (rows, channels), (channels, 1))


class Scratch:
    """One buffer that successive blocks overwrite."""

    def __init__(self) -> None:
        self._buffer = torch.empty(0)

    def take(self, rows: int, channels: int, like: Tensor) -> Tensor:
        if self._buffer.numel() < rows * channels or (self._buffer.dtype, self._buffer.device) != (
            like.dtype,
            like.device,
        ):
            self._buffer = empty(rows, channels, like).view(-1)
        return self._buffer[: rows * channels].view(rows, channels)
