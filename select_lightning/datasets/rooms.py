"""What the indoor data sets share."""

from jaxtyping import Float
from torch import Tensor

from select_lightning.core.tile import Point
from select_lightning.datasets.dataset import Dataset
from select_lightning.formats.cloud import RGB


class Rooms(Dataset):
    """Clouds with colour and no sensor frame. Each is shifted so that its lowest corner is the origin."""

    attributes = RGB

    def origin(self, xyz: Float[Tensor, "points 3"]) -> Point:
        return tuple(xyz.amin(dim=0).tolist())
