"""Features of the shape round each small cell of a scan, at several scales. None depends on the coordinate frame."""

import hashlib
from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float, Int
from scipy import ndimage
from torch import Tensor

from select_lightning.core import keys
from select_lightning.core.cells import Cells
from select_lightning.core.neighbours import neighbours
from select_lightning.geometry.segments import segments
from select_lightning.io import cache

VERSION = 1
CUBES, COLUMNS, OPENINGS = (1, 2, 4, 8), (1, 3, 10), (3, 9, 31)
"""Scales, in cells; the last in pixels of the ground's raster."""
RASTER, RASTER_REACH = 2.5, 2000
"""A pixel in cells, and how many lie on each side of the middle."""
REACH = 88
"""How far from a cell its features look, in cells."""
_UPPER = torch.triu_indices(3, 3)


def feature_count(attributes: int) -> int:
    return 3 + 2 * attributes + len(CUBES) * (12 + 2 * attributes) + 6 * len(COLUMNS) + 2 * len(OPENINGS)


def cells_of(xyz: Float[Tensor, "points 3"], attributes: Float[Tensor, "points channels"], edge: float) -> Cells:
    """They depend on the scan alone, so they are found once and cached."""
    xyz, attributes = xyz.cpu().contiguous(), attributes.cpu().contiguous()
    (content := hashlib.sha256(xyz.numpy().data)).update(attributes.numpy().tobytes())
    name = cache.name_for([], "cells", VERSION, content.hexdigest(), edge)
    found = cache.remembered(
        name, lambda: {key: values.numpy() for key, values in vars(_cells(xyz, attributes, edge)).items()}
    )
    return Cells(**{key: torch.from_numpy(values) for key, values in found.items()})


def _cells(xyz: Tensor, attributes: Tensor, edge: float) -> Cells:
    cell_keys, of_point = _keys(xyz, edge).unique(return_inverse=True)
    moments = torch.zeros(len(cell_keys), 10 + 2 * attributes.shape[1], dtype=torch.double)
    for cells, places, values in zip(*(rows.split(1 << 20) for rows in (of_point, xyz, attributes)), strict=True):
        places, values = places.double(), values.double()
        products = places[:, _UPPER[0]] * places[:, _UPPER[1]]
        moments.index_add_(0, cells, torch.cat([places[:, :1] ** 0, places, products, values, values**2], dim=1))
    moments /= moments[:, :1].clone()  # from here on each cell weighs 1, however near the sensor it is
    centres, spreads, _, height_spread, shades = _statistics(moments)
    inside = [spreads[:, :1] / edge, spreads[:, 2:] / edge, height_spread / edge, shades]
    cubes = [_in_cube(moments, centres, scale * edge) for scale in CUBES]
    columns = [_in_column(centres, scale * edge, edge) for scale in COLUMNS]
    ground = _above_ground(centres, edge)
    alike = [shades[:, : attributes.shape[1]], *(cube[:, [0, 1, 2, 5, 6]] for cube in cubes[:2]), ground[:, 2:3]]
    alike += [cube[:, 12 : 12 + attributes.shape[1]] for cube in cubes[:2]]
    weights: list[float | Tensor] = [1, *[torch.tensor([0.5, 0.5, 0.5, 1, 0.5])] * 2, 1.5, 1, 1]
    scaled = torch.cat(
        [
            weight * (part - part.mean(0)) / (part.std(0, correction=0) + 1e-3)
            for part, weight in zip(alike, weights, strict=True)
        ],
        1,
    )
    features = torch.cat([part.half() for part in (*inside, *cubes, *columns, ground)], dim=1)
    return Cells(of_point, centres, features, segments(cell_keys, centres, scaled, edge), torch.tensor([len(centres)]))


def _keys(xyz: Tensor, edge: float) -> Int[Tensor, " rows"]:
    """Stray points far away share the outermost cells."""
    cells, reach = keys.cells(xyz, edge), keys.MAX_CELLS_ACROSS // 2
    return keys.of_cells(
        (cells - cells[:: len(cells) // 1000 + 1].median(dim=0).values).clamp_(-reach, reach), keys.Y_STEP
    )


def _statistics(sums: Tensor) -> tuple[Tensor, ...]:
    """The mean, the spreads along the main axes from the least, those axes, and the spreads of the rest."""
    means = sums / sums[:, :1]
    centre, covariance = means[:, 1:4], torch.zeros(len(means), 3, 3)
    covariance[:, _UPPER[0], _UPPER[1]] = (means[:, 4:10] - centre[:, _UPPER[0]] * centre[:, _UPPER[1]]).float()
    variances, axes = torch.linalg.eigh(covariance, UPLO="U")
    shade, square = means[:, 10:].tensor_split(2, dim=1)
    shades = torch.cat([shade, (square - shade**2).clamp(min=0).sqrt()], dim=1).float()
    return centre.float(), variances.clamp(min=1e-8).sqrt(), axes, covariance[:, 2, 2:].clamp(min=0).sqrt(), shades


def _in_cube(moments: Tensor, centres: Tensor, edge: float) -> Tensor:
    """Of the 27 cubes round each cell's own: how linear, flat or scattered, how it stands, and where the cell is."""
    cube_keys, cube = _keys(centres, edge).unique(return_inverse=True)
    sums = moments.new_zeros(len(cube_keys) + 1, moments.shape[1]).index_add_(0, cube, moments)  # the last is absent
    around = neighbours(cube_keys, (-1, 0, 1)).long()
    total = sum((sums[rows] for rows in around[1:]), sums[around[0]])
    middle, spreads, axes, height_spread, shades = _statistics(total)
    (least, second, most), normal = spreads.T, axes[:, :, 0] * axes[:, 2:, 0].sign()
    kind = [(most - second) / most, (second - least) / most, least / most, (least / edge + 1e-3).log(), most / edge]
    kind += [normal[:, 2], axes[:, 2, 2].abs(), height_spread[:, 0] / edge, total[:, 0].log().float()]
    offset = (centres - middle[cube]) / edge
    place = [offset[:, 2], offset[:, :2].norm(dim=1), (offset * normal[cube]).sum(dim=1)]
    return torch.column_stack([torch.stack(kind, dim=1)[cube], *place, shades[cube]])


def _in_column(centres: Tensor, width: float, edge: float) -> Tensor:
    """Each cell's height among the 9 columns round its own."""
    z, (column_keys, column) = (
        centres[:, 2],
        _keys(centres * torch.tensor([1, 1, 0]), width).unique(return_inverse=True),
    )
    around, count = neighbours(column_keys, (-1, 0, 1))[1::3].long(), column.bincount().float()
    low, high = (
        torch.zeros(len(count)).scatter_reduce_(0, column, z, end, include_self=False) for end in ("amin", "amax")
    )
    exists, around = around >= 0, around.where(around >= 0, around[4])
    gaps = torch.stack([z - low[around].amin(0)[column], high[around].amax(0)[column] - z, z - low[column]], dim=1)
    floor, total = (low[around] * exists).sum(0) / exists.sum(0), (count[around] * exists).sum(0)
    rest = [((z - floor[column]) / edge).asinh(), total.log()[column], (count / total)[column]]
    return torch.column_stack([(gaps / edge + 0.1).log(), *rest])


def _above_ground(centres: Tensor, edge: float) -> Tensor:
    above = heights_above_ground(centres, edge) / edge
    return torch.stack([(4 * above).asinh(), above.clamp(-3, 12)], dim=2).flatten(1)


def heights_above_ground(
    centres: Float[Tensor, "cells 3"], edge: float, openings: Sequence[int] = OPENINGS
) -> Float[Tensor, "cells openings"]:
    """The ground is a raster of the lowest points, opened so that objects up to some sizes vanish."""
    pixels = keys.cells(centres[:, :2], RASTER * edge)
    pixels = (pixels - pixels.median(dim=0).values).clamp(-RASTER_REACH, RASTER_REACH)
    (x, y), z = (pixels - pixels.amin(dim=0)).numpy().T, centres[:, 2].numpy()
    lowest = np.full((x.max() + 1, y.max() + 1), np.inf, np.float32)
    np.minimum.at(lowest, (x, y), z)
    lowest = lowest[
        tuple(ndimage.distance_transform_edt(np.isinf(lowest), return_distances=False, return_indices=True))
    ]
    lowest = np.maximum(lowest, ndimage.rank_filter(lowest, 2, size=3) - edge)  # a stray point below is no ground
    heights = [z - ndimage.uniform_filter(ndimage.grey_opening(lowest, size), 3)[x, y] for size in openings]
    return torch.from_numpy(np.column_stack(heights))
