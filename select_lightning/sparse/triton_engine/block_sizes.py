"""Tile settings. They are fixed, so nothing is tuned at start-up, and they fit the 99 KB of sm_86 and sm_89."""

from typing import Any

import torch
from triton import next_power_of_2

TILE_ROWS = 128
"""Capacities are multiples of this."""


def whole_tiles(rows: int) -> int:
    return max(-(-rows // TILE_ROWS), 1) * TILE_ROWS


def conv_tile(inputs: int, outputs: int, dtype: torch.dtype, adds_residual: bool) -> dict[str, Any]:
    half = dtype.itemsize == 2
    # 96 columns run as 64 + 32 from one gather, where a tile of 128 would waste a quarter.
    split = half and outputs % 96 == 0 and outputs % 128 != 0
    columns = 64 if split else _span(outputs, 128 if half else 64)
    return {
        "BM": TILE_ROWS,
        "BK": 64 if half and inputs % 64 == 0 else _span(inputs, 32 if half else 16),
        "BN": columns,
        "BN2": 32 if split else 0,
        **_pipeline(dtype),
        "num_warps": 8 if adds_residual and columns == 128 else 4,  # four warps would run out of registers
    }


def weight_gradient_tile(inputs: int, outputs: int, offsets: int, dtype: torch.dtype) -> dict[str, Any]:
    widest, pairs = (128, 64) if dtype.itemsize == 2 else (64, 32)
    return {
        "BI": _span(inputs, widest),
        "BO": _span(outputs, widest),
        "BP": pairs,
        "CHUNK": 4096 if offsets > 8 else 1024,
        **_pipeline(dtype),
        "num_warps": 4,
    }


def row_tile(channels: int, values: int) -> dict[str, int]:
    """Whole rows, about `values` numbers at a time."""
    columns = next_power_of_2(channels)
    return {"BM": min(max(values // columns, 1), TILE_ROWS), "BC": columns}


def _span(channels: int, widest: int) -> int:
    return int(min(max(next_power_of_2(channels), 16), widest))  # tl.dot needs at least 16


def _pipeline(dtype: torch.dtype) -> dict[str, Any]:
    exact = dtype == torch.float32 and torch.get_float32_matmul_precision() == "highest"
    # Loads go through two levels of index, so the stages buffer far fewer tiles than their number.
    return {"PRECISION": "ieee" if exact else "tf32", "num_stages": 7 if dtype.itemsize == 2 else 3}
