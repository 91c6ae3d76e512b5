"""Finding the sites around a site, by search in sorted keys."""

from collections.abc import Sequence
from itertools import product

import torch
from jaxtyping import Int
from torch import Tensor

from select_lightning.core.keys import X_STEP, Y_STEP

ABSENT = -1


def neighbours(keys: Int[Tensor, " sites"], steps: Sequence[int]) -> Int[Tensor, "offsets sites"]:
    """For every offset in `steps` cubed, the row of each site's neighbour, or ABSENT. `steps` are consecutive."""
    table = torch.empty(len(steps) ** 3, len(keys), dtype=torch.int32, device=keys.device)
    fenced = torch.cat([keys, keys.new_full((1,), torch.iinfo(keys.dtype).max)])
    rows = iter(table)
    for dx, dy in product(steps, steps):
        # A column's cells are adjacent in key order, so one search serves all its heights.
        wanted = keys + (dx * X_STEP + dy * Y_STEP + steps[0])
        at = torch.searchsorted(keys, wanted, out_int32=True)
        for _ in steps:
            found = fenced.index_select(0, at) == wanted
            next(rows).copy_(torch.where(found, at, ABSENT))
            at += found
            wanted += 1
    return table
