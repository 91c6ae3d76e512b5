"""What the indoor data sets share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from select_lightning.core.tile import Point
from select_lightning.datasets.dataset import Dataset
from select_lightning.io.cloud import RGB, Cloud


class Rooms(Dataset):
    """Clouds with colour and no sensor frame. Each is shifted so that its lowest corner is the origin."""

    attributes = RGB

    def points(self, cloud: Cloud) -> tuple[NDArray[np.float64], Any]:
        """A room's corner may be at 0, 0, 0."""
        is_point = np.isfinite(xyz := cloud.xyz()).all(axis=1)
        return self.units(cloud).in_metres(xyz[is_point]), is_point

    def origin(self, xyz: NDArray[Any]) -> Point:
        return tuple(xyz.min(axis=0).tolist())

    anchor = origin
