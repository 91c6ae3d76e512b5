"""Which of a scan's points lie under what a person drew. It sees all of them, however few the page had loaded."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from matplotlib.path import Path as Polygon
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree

from select_lightning.labels.answers.database import Ints

PIECE, DEPTH_PIXEL, DEPTH_TOLERANCE = 1 << 20, 6, 1.04


@dataclass(frozen=True)
class Drawing:
    tool: Literal["click", "lasso", "brush"]
    matrix: list[float]
    """Row by row, from a point to its pixel's x and y times its depth, and that depth."""
    path: list[list[float]]
    radius: float = 0
    """In pixels."""

    def points(self, xyz: NDArray[np.float32], is_shown: NDArray[np.bool_]) -> Ints:
        """A lasso takes all that it encloses. A brush takes what is in front, and a click the nearest of those."""
        path = np.array(self.path, float).reshape(-1, 2)
        points, pixels, depth = self._in_box(xyz, is_shown, path.min(0) - self.radius, path.max(0) + self.radius)
        if self.tool == "lasso" or not len(points):
            return np.asarray(points[Polygon(path).contains_points(pixels)])
        travelled = np.r_[0, np.hypot(*np.diff(path, axis=0).T).cumsum()]
        steps = np.linspace(0, travelled[-1], 2000)
        stroke = np.unique(np.column_stack([np.interp(steps, travelled, axis) for axis in path.T]), axis=0)
        distance = KDTree(stroke).query(pixels, distance_upper_bound=self.radius)[0]
        taken = np.flatnonzero(np.isfinite(distance) & _is_in_front(pixels, depth))
        return points[taken[distance[taken].argsort()[:1]] if self.tool == "click" else taken]

    def _in_box(self, xyz: NDArray[Any], is_shown: NDArray[np.bool_], low: Any, high: Any) -> list[NDArray[Any]]:
        matrix, found = np.array(self.matrix, np.float32).reshape(3, 4), []
        for start in range(0, len(xyz), PIECE):
            x, y, depth = matrix[:, :3] @ xyz[start : start + PIECE].T + matrix[:, 3:]
            inside = (x >= low[0] * depth) & (x <= high[0] * depth) & (y >= low[1] * depth) & (y <= high[1] * depth)
            kept = np.flatnonzero(inside & (depth > 0) & is_shown[start : start + PIECE])
            found.append((start + kept, np.column_stack([x[kept], y[kept]]) / depth[kept, None], depth[kept]))
        return [np.concatenate(parts) for parts in zip(*found, strict=True)]


def _is_in_front(pixels: NDArray[Any], depth: NDArray[Any]) -> NDArray[np.bool_]:
    cells = tuple(((pixels - pixels.min(axis=0)) // DEPTH_PIXEL).astype(int).T)
    nearest = np.full([int(along.max()) + 1 for along in cells], np.inf)
    np.minimum.at(nearest, cells, depth)
    return np.asarray(depth <= DEPTH_TOLERANCE * ndimage.minimum_filter(nearest, 3)[cells])
