"""Cutting a cloud that is too large for one pass, and thinning one that is too dense."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from numpy.typing import NDArray
from torch import Tensor

from select_lightning.core import keys
from select_lightning.core.errors import InputError
from select_lightning.core.keys import MAX_CELLS_ACROSS
from select_lightning.core.limits import MAX_METRES_ACROSS
from select_lightning.core.scan import Scan
from select_lightning.core.tile import MARGIN_CELLS, Point, Tile

_WIDEST_TILE = MAX_CELLS_ACROSS // 2
"""In cells. It leaves room in the keys for any augmentation."""


def extent(xyz: Float[Tensor, "points 3"]) -> Float[Tensor, " 3"]:
    axes = np.ascontiguousarray(xyz.numpy().T)  # several times faster to reduce than columns
    return torch.from_numpy(axes.max(axis=1).astype(float) - axes.min(axis=1))


def first_in_cell(xyz: Float[Tensor, "points 3"], edge: float) -> Bool[Tensor, " points"]:
    first = torch.zeros(len(xyz), dtype=torch.bool)
    first[np.unique(keys.of_cells(keys.cells(xyz, edge)).numpy(), return_index=True)[1]] = True
    return first


def cut(
    scan: Scan, grid: float, max_sites: int, anchor: Callable[[NDArray[Any]], Point], margin: float
) -> list[tuple[Tile, Tensor | None]]:
    """Each tile with the rows of `scan` that it holds, margin included. A scan that fits has one tile and no rows."""
    across = float(extent(scan.xyz).norm())
    if across > MAX_METRES_ACROSS:
        raise InputError(
            f"Scan {scan.id} is {across:.6g} m across, over the limit of {MAX_METRES_ACROSS:,} m. "
            "Remove its stray points, and give its unit in data.dataset.metres_per_unit."
        )
    if len(scan.xyz) <= max_sites and across <= grid * _WIDEST_TILE:
        return [(Tile(scan.id), None)]
    counted = first_in_cell(scan.xyz, grid)

    def split(tile: Tile, rows: Int[Tensor, " rows"]) -> Iterator[tuple[Tile, Tensor]]:
        xyz = scan.xyz[rows]
        sites = xyz[tile.holds(xyz) & counted[rows]]
        shares = math.ceil(len(sites) / max_sites)
        if (sides := extent(xyz)).norm() > grid * _WIDEST_TILE:
            along = xyz[:, axis := int(sides.argmax())]
            at = (along.min() + along.max()) / 2
        elif shares > 1:
            along = sites[:, axis := int(extent(sites).argmax())]
            at = along.kthvalue(len(sites) * (shares // 2) // shares + 1).values
            at = torch.maximum(at, along.min().nextafter(along.max()))  # or a wall could leave one side empty
        else:
            yield tile, rows
            return
        for side in ("high", "low"):
            bound = tuple(float(at) if index == axis else old for index, old in enumerate(getattr(tile, side)))
            half = replace(tile, high=bound) if side == "high" else replace(tile, low=bound)
            if half.holds(xyz, MARGIN_CELLS * grid).any():
                yield from split(half, rows[half.holds(xyz, margin)])

    found = list(split(Tile(scan.id), torch.arange(len(scan.xyz))))
    if len(found) == 1:
        return [(Tile(scan.id), None)]
    return [
        (replace(tile, number=number, count=len(found), anchor=anchor(scan.xyz[rows].numpy())), rows)
        for number, (tile, rows) in enumerate(found)
    ]
