"""Noticing coordinates that cannot be in metres, in a file that declares no unit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from select_lightning.core.errors import InputError
from select_lightning.core.scan import Scan

FEWEST, TALLEST, SPARSEST = 100, 500, 4
"""Points to judge by; a cloud's height; and the gap between neighbours, in cells of the network's grid."""


def require_metres(scan: Scan, grid: float) -> None:
    if scan.declares_units or len(scan.xyz) < FEWEST:
        return
    xyz = scan.xyz.numpy()
    sample = xyz[:: len(xyz) // 5000 + 1]
    *across, height = np.ptp(np.quantile(sample, (0.01, 0.99), axis=0), axis=0)
    if 0 < max(across) < min(0.1, height / 100):
        raise InputError(
            f"Scan {scan.id} is {max(across):.2g} wide and {height:.3g} high, so x and y seem to be degrees. "
            "Project it to metres; data.dataset.metres_per_unit cannot."
        )
    if height > TALLEST and (gap := _gap(xyz, sample)) > SPARSEST * grid:
        raise InputError(
            f"Scan {scan.id} would be {height:,.0f} m high with points {gap:.3g} m apart, on a grid of {grid} m. "
            "Give its unit in data.dataset.metres_per_unit or predict's --metres_per_unit (0.001 for millimetres), "
            "or raise data.voxel_size."
        )


def _gap(xyz: NDArray[Any], sample: NDArray[Any]) -> float:
    distances = KDTree(xyz, balanced_tree=False).query(sample, k=2)[0][:, 1]
    return float(np.median(distances[distances > 0])) if distances.any() else 0
