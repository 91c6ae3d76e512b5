"""A part of a scan that the network takes in one pass."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import torch
from jaxtyping import Bool, Float
from torch import Tensor

Point: TypeAlias = tuple[float, ...]
ORIGIN: Point = (0.0, 0.0, 0.0)
MARGIN_CELLS = 32
"""Round its own box, a tile holds this many cells of the network's grid as context."""


@dataclass(frozen=True)
class Tile:
    """The boxes of a scan's tiles divide all of space between them. Most scans are a single tile."""

    scan: str
    number: int = 0
    count: int = 1
    low: Point = (-math.inf,) * 3
    high: Point = (math.inf,) * 3
    anchor: Point = ORIGIN
    """The network sees coordinates relative to this."""
    stored: str | None = None
    """Its name in the cache, unless it is the scan as read."""
    turn: tuple[int, ...] = ()
    """Tells apart the times that one epoch trains on it."""

    @property
    def name(self) -> str:
        """Random streams are named after it."""
        return "#".join(map(str, [self.scan, *[self.number] * (self.count > 1), *self.turn]))

    @property
    def is_last(self) -> bool:
        return self.number == self.count - 1

    def holds(self, xyz: Float[Tensor, "points 3"], margin: float = 0) -> Bool[Tensor, " points"]:
        low, high = torch.tensor([self.low, self.high], dtype=xyz.dtype, device=xyz.device)
        return torch.all((xyz >= low - margin) & (xyz < high + margin), dim=1)
