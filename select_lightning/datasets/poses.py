"""Poses as 4x4 matrices in float64."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

from select_lightning.core.errors import InputError
from select_lightning.io.delimited import lines_of, read_columns, without_empty_end


def from_rows(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Row-major 3x4 or 4x4 matrices."""
    poses = np.tile(np.eye(4), (len(values), 1, 1))
    poses[:, :3] = values[:, :12].reshape(-1, 3, 4)
    return poses


def from_quaternions(translations: ArrayLike, xyzw: ArrayLike) -> NDArray[np.float64]:
    turns = Rotation.from_quat(xyzw).as_matrix()
    return from_rows(np.dstack([turns, translations]).reshape(-1, 12))


def rigid(poses: NDArray[np.float64]) -> NDArray[np.float64]:
    turns = poses[:, :3, :3]
    if not (np.isfinite(poses).all() and np.allclose(turns @ turns.mT, np.eye(3), atol=0.02)):
        raise ValueError("not a rigid motion")
    return poses


def read_poses(path: Path) -> NDArray[np.float64]:
    """A line for each frame: a matrix of 12 or 16 numbers, or TUM's time, x, y, z, qx, qy, qz, qw."""
    if not path.is_file():
        raise InputError(f"{path} is missing, so the scans beside it have no poses. Restore it.")
    with suppress(ValueError):
        rows = (row for row in lines_of(path) if row[1].lstrip()[0] != "#")
        values = np.array(without_empty_end(read_columns(rows, path)[0], 8), float).T
        if values.shape[1] in (8, 12, 16):
            poses = from_quaternions(values[:, 1:4], values[:, 4:]) if values.shape[1] == 8 else from_rows(values)
            return rigid(poses)
    raise InputError(
        f"{path} does not hold poses. Give each scan a line with a row-major 3x4 or 4x4 rigid motion, "
        "or with time, x, y, z, qx, qy, qz and qw."
    )
