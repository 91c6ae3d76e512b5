"""A scan's small cells, each with features of the shape round it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import torch
from jaxtyping import Float, Int
from torch import Tensor


@dataclass(frozen=True)
class Cells:
    of_point: Int[Tensor, " points"]
    xyz: Float[Tensor, "cells 3"]
    features: Float[Tensor, "cells features"]
    """In float16. None of them says where the cell is."""
    segment: Int[Tensor, " cells"]
    """Numbered from 0."""
    sizes: Int[Tensor, " scans"]
    """The cells of each scan."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        starts = list(accumulate((len(part.xyz) for part in parts), initial=0))
        return cls(
            torch.cat([part.of_point + start for part, start in zip(parts, starts, strict=False)]),
            torch.cat([part.xyz for part in parts]),
            torch.cat([part.features for part in parts]),
            torch.cat([part.segment + start for part, start in zip(parts, starts, strict=False)]),
            torch.cat([part.sizes for part in parts]),
        )

    def of_points(self, points: Int[Tensor, " kept"]) -> Self:
        """For some points of one scan."""
        kept, of_point = self.of_point[points].unique(return_inverse=True)
        return self.part(kept, of_point)

    def part(self, kept: Int[Tensor, " kept"], of_point: Int[Tensor, " points"]) -> Self:
        segment = self.segment[kept].unique(return_inverse=True)[1]
        return type(self)(of_point, self.xyz[kept], self.features[kept], segment, torch.tensor([len(kept)]))

    def to(self, device: torch.device | str) -> Self:
        return type(self)(*(values.to(device) for values in vars(self).values()))
