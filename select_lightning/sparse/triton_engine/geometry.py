"""Who neighbours whom, in key order, and the row order that lets a tile skip most offsets."""

from itertools import product

import torch
import triton
import triton.language as tl
from jaxtyping import Int
from torch import Tensor

from select_lightning.core.keys import AXIS_BITS
from select_lightning.sparse.triton_engine.block_sizes import TILE_ROWS


def _mask_bits() -> tuple[int, ...]:
    """Each offset's bit in a site's neighbour mask. The rarest, diagonal and off the ground plane, sort first."""
    rarity = [abs(x) + abs(y) + 3 * abs(z) for x, y, z in product((-1, 0, 1), repeat=3)]
    commonest_first = sorted(range(27), key=rarity.__getitem__)
    return tuple(commonest_first.index(offset) for offset in range(27))


# Five bits for each offset, packed by height, because a kernel's constants are scalars.
_BELOW, _LEVEL, _ABOVE = (sum(bit << 5 * column for column, bit in enumerate(_mask_bits()[z::3])) for z in range(3))


@triton.jit
def _find_neighbours(
    KEYS: tl.tensor, LIVE: tl.tensor, READS: tl.tensor, SORT_KEYS: tl.tensor, capacity: int, AXIS: tl.constexpr,
    BELOW: tl.constexpr, LEVEL: tl.constexpr, ABOVE: tl.constexpr, BM: tl.constexpr,
) -> None:  # fmt: skip
    sites = tl.program_id(0) * BM + tl.arange(0, BM)
    n = tl.load(LIVE)
    live = sites < n
    key = tl.load(KEYS + sites, live, 0)
    mask = tl.zeros([BM], tl.int32)
    for column in range(9):
        wanted = key + (tl.cast(column // 3 - 1, tl.int64) * (1 << AXIS) + column % 3 - 1) * (1 << AXIS) - 1
        at, span = tl.zeros([BM], tl.int32), n
        while span > 0:
            # Every lane halves the same span, so the search needs no reduction to know when it is done.
            half = (span + 1) // 2
            at = tl.where(tl.load(KEYS + at + half - 1) < wanted, at + half, at)
            span -= half
        # A column's cells are adjacent in key order, so one search serves its three heights.
        for z in tl.static_range(3):
            found = live & (tl.load(KEYS + at, at < n, 0) == wanted + z) & (at < n)
            tl.store(READS + (column * 3 + z) * capacity + sites, tl.where(found, at, -1))
            bits = tl.full([], BELOW if z == 0 else (LEVEL if z == 1 else ABOVE), tl.int64)
            mask |= found.to(tl.int32) << (bits >> 5 * column & 31).to(tl.int32)
            at += found.to(tl.int32)
    for step in tl.static_range(5):  # its place in Gray-code order, where neighbours differ by one bit
        mask ^= mask >> (1 << step)
    # Scans stay apart, so that the rows a tile reads are likely to be in the cache.
    scan = (key >> 3 * AXIS & 7).to(tl.int32)
    tl.store(SORT_KEYS + sites, tl.where(live, scan << 27 | mask, 1 << 30))


@triton.jit
def _link_levels(
    OCTANTS: tl.tensor, PARENTS: tl.tensor, LIVE: tl.tensor, UP: tl.tensor, DOWN: tl.tensor, fine_capacity: int,
    coarse_capacity: int, BM: tl.constexpr,
) -> None:  # fmt: skip
    sites = tl.program_id(0) * BM + tl.arange(0, BM)
    live = sites < tl.load(LIVE)
    octant, parent = tl.load(OCTANTS + sites), tl.load(PARENTS + sites)
    tl.store(UP + octant * fine_capacity + sites, parent.to(tl.int32), live)
    tl.store(DOWN + octant * coarse_capacity + parent, sites, live)


class Level:
    """One level's sites. Rows from `live` on are padding: they sort last, and hold anything."""

    def __init__(self, site_keys: Int[Tensor, " capacity"], live: Int[Tensor, ""]) -> None:
        self.capacity, self.live = len(site_keys), live
        self.neighbours = live.new_empty(27, self.capacity)
        """The site that each site sees through each offset, or -1."""
        sort_keys = live.new_empty(self.capacity)
        _find_neighbours[self.tiles,](
            site_keys, live, self.neighbours, sort_keys, self.capacity, AXIS_BITS, _BELOW, _LEVEL, _ABOVE, TILE_ROWS
        )
        self.numbers = torch.arange(self.capacity, dtype=torch.int32, device=live.device)
        self.site_of_row = sort_keys.sort().indices
        self.row_of_site = torch.empty_like(self.numbers).scatter_(0, self.site_of_row, self.numbers)

    @property
    def tiles(self) -> int:
        return self.capacity // TILE_ROWS


def link(fine: Level, coarse: Level, octants: Tensor, parents: Tensor) -> tuple[Tensor, Tensor]:
    """The fine site in each octant of each coarse site, and the coarse site above each fine site, by its octant."""
    down, up = (fine.live.new_full((8, level.capacity), -1) for level in (coarse, fine))
    _link_levels[fine.tiles,](octants, parents, fine.live, up, down, fine.capacity, coarse.capacity, TILE_ROWS)
    return down, up
