from abc import ABC, abstractmethod

from torch import nn

from select_lightning.core.described import Described
from select_lightning.sparse.grid import Features, Grid

LIDAR_INPUTS = 4


class Backbone(Described, nn.Module, ABC):
    """Any network that turns the input of each level-0 site into the features that enter the classifier."""

    tolerates_spare_rows = False
    """The triton engine reorders and pads the rows. A network may run on it if only the grid's layers mix rows."""

    def __init__(self, in_channels: int = LIDAR_INPUTS) -> None:
        """
        Args:
            in_channels: x, y, z and the data set's attributes. On the command line it follows the data.
        """
        super().__init__()
        self.in_channels = in_channels

    @property
    @abstractmethod
    def out_channels(self) -> int: ...

    @abstractmethod
    def forward(self, x: Features, grid: Grid) -> Features: ...

    @property
    def dropouts(self) -> list[nn.Dropout]:
        return [layer for layer in self.modules() if isinstance(layer, nn.Dropout) and layer.p > 0]
