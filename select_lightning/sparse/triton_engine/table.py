"""A convolution's pairs of rows, in the two forms that its kernels read."""

import torch
import triton
import triton.language as tl
from jaxtyping import Int
from torch import Tensor

from select_lightning.sparse.triton_engine.block_sizes import TILE_ROWS
from select_lightning.sparse.triton_engine.geometry import Level


@triton.jit
def _index(
    BY_SITE: tl.tensor, SITE_OF_ROW: tl.tensor, ROW_OF_INPUT: tl.tensor, LIVE: tl.tensor, READS: tl.tensor,
    USED: tl.tensor, USED_COUNT: tl.tensor, PAIRS: tl.tensor, PAIR_COUNT: tl.tensor, capacity: int, K: tl.constexpr,
    BM: tl.constexpr,
) -> None:  # fmt: skip
    tile = tl.program_id(0)
    rows = tile * BM + tl.arange(0, BM)
    live = rows < tl.load(LIVE)
    sites = tl.load(SITE_OF_ROW + rows)
    used = 0
    for k in range(K):
        source = tl.load(BY_SITE + k * capacity + sites, live, -1)
        hit = source >= 0
        hits = tl.sum(hit.to(tl.int32), 0)
        if hits > 0:
            source = tl.load(ROW_OF_INPUT + source, hit, -1)
            tl.store(READS + k * capacity + rows, source)
            tl.store(USED + tile * K + used, k)
            used += 1
            if PAIRS is not None:
                at = tl.atomic_add(PAIR_COUNT + k, hits, sem="relaxed") + tl.cumsum(hit.to(tl.int32), 0) - 1
                tl.store(PAIRS + 2 * k * capacity + at, source, hit)
                tl.store(PAIRS + (2 * k + 1) * capacity + at, rows, hit)
    tl.store(USED_COUNT + tile, used)


class Table:
    """For the forward pass, the offsets that each tile uses. For the weights' gradient, each offset's exact pairs."""

    def __init__(self, by_site: Int[Tensor, "offsets capacity"], inputs: Level, outputs: Level) -> None:
        self.outputs, offsets = outputs, len(by_site)
        self.reads = torch.empty_like(by_site)
        """The input row that each output row reads through each offset, or -1. Filled only where a tile uses it."""
        self.used, self.used_count = by_site.new_empty(outputs.tiles, offsets), by_site.new_empty(outputs.tiles)
        self.pairs = by_site.new_empty(offsets, 2, outputs.capacity) if torch.is_grad_enabled() else None
        self.pair_count = by_site.new_zeros(offsets) if torch.is_grad_enabled() else None
        _index[outputs.tiles,](
            by_site, outputs.site_of_row, inputs.row_of_site, outputs.live, self.reads, self.used, self.used_count,
            self.pairs, self.pair_count, outputs.capacity, offsets, TILE_ROWS,
        )  # fmt: skip
