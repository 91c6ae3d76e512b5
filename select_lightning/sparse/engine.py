"""What runs a network on a batch's sites."""

from abc import ABC, abstractmethod

from torch import nn

from select_lightning.core.sites import Encoding, Sites


class Engine(ABC):
    """It holds no weights, so one checkpoint serves every engine."""

    voxelise = staticmethod(Sites.of_points)

    @property
    def name(self) -> str:
        """As `model.engine` has it."""
        return type(self).__name__.removesuffix("Engine").lower()

    @abstractmethod
    def encode(self, network: nn.Module, sites: Sites) -> Encoding:
        """Call `network(inputs, grid)` with this engine's `Grid`."""
