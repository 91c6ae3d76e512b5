"""A batch on the network's grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from jaxtyping import Float, Int
from torch import Tensor

from select_lightning.core import keys

LEVELS = 5


@dataclass(frozen=True)
class Sites:
    """The occupied cells at strides 1, 2, 4, ... (levels 0, 1, 2, ...), each level in key order.

    Their sizes depend on the data, so the host has to wait while they are built.
    """

    site_of_point: Int[Tensor, " points"]
    inputs: Float[Tensor, "sites channels"]
    """For each level-0 site, those of its first point."""
    keys: list[Tensor]
    parents: list[Tensor]
    """For each level but the last, every site's enclosing site on the next."""
    counts: Int[Tensor, " levels"]
    """The length of each of `keys`, for kernels to read."""
    edge: float = 1.0
    """Of a level-0 cell, in metres."""

    @classmethod
    def of(
        cls, point_keys: Int[Tensor, " points"], inputs: Float[Tensor, "points channels"], levels: int = LEVELS
    ) -> Self:
        ordered, points = point_keys.sort(stable=True)
        finest, site_of_ordered, sizes = ordered.unique_consecutive(return_inverse=True, return_counts=True)
        site_keys, parents = [finest], []
        for _ in range(levels - 1):
            coarse, parent = keys.parent_of(site_keys[-1]).unique(return_inverse=True)
            site_keys.append(coarse)
            parents.append(parent)
        return cls(
            site_of_point=torch.empty_like(points).scatter_(0, points, site_of_ordered),
            inputs=inputs[points[sizes.cumsum(0) - sizes]],
            keys=site_keys,
            parents=parents,
            counts=torch.tensor([len(level) for level in site_keys], dtype=torch.int32, device=points.device),
        )

    @classmethod
    def of_points(
        cls,
        xyz: Float[Tensor, "points 3"],
        attributes: Float[Tensor, "points channels"],
        sizes: Sequence[int],
        edge: float,
    ) -> Self:
        """For scans of these sizes, laid end to end, on a grid with cells of this edge."""
        return cls.of(keys.pack((xyz / edge).round().long(), sizes), torch.cat([xyz, attributes], dim=1))

    def ancestors(self, level: int) -> Int[Tensor, " sites"]:
        """The site of `level` that encloses each level-0 site."""
        ancestors = torch.arange(len(self.inputs), device=self.inputs.device)
        for parent in self.parents[:level]:
            ancestors = parent[ancestors]
        return ancestors

    @property
    def per_site(self) -> list[Tensor]:
        """Everything that a network reads."""
        return [self.inputs, *self.keys, *self.parents, self.counts]


@dataclass(frozen=True)
class Encoding:
    """The features that enter the classifier. Points that share a site of the network's grid share a row."""

    features: Float[Tensor, "sites channels"]
    site_of_point: Int[Tensor, " points"]
