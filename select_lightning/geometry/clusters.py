"""MILAN's clusters of a scan, which its strategy picks from and its training spreads labels over."""

import hashlib
from dataclasses import dataclass
from typing import Self

import torch
from jaxtyping import Float, Int
from torch import Tensor

from select_lightning.geometry.points import cell_of, height_above_ground, k_means, mean_by
from select_lightning.io import cache

CELL, SCALES, MAX_CLUSTERS = 0.25, (0.5, 1.5), 10_000


@dataclass(frozen=True)
class Clusters:
    of_point: Int[Tensor, " points"]
    distance: Float[Tensor, " points"]
    """From the centre of the point's cluster, in feature space."""

    @classmethod
    def of(cls, xyz: Float[Tensor, "points 3"], attributes: Float[Tensor, "points channels"], count: int) -> Self:
        """They depend on the scan alone, so they are found once and cached."""

        def find() -> cache.Arrays:
            features = _features(xyz, attributes, cell)
            cluster, centres = k_means(features, count, seed=0)
            return {"cluster": cluster.short().numpy(), "distance": (features - centres[cluster]).norm(dim=1).numpy()}

        xyz, attributes = xyz.cpu().contiguous(), attributes.cpu().contiguous()
        cell, content = cell_of(xyz, CELL), hashlib.sha256(xyz.numpy().tobytes() + attributes.numpy().tobytes())
        found = cache.remembered(cache.name_for([], "clusters", content.hexdigest(), count), find)
        return cls(torch.from_numpy(found["cluster"]).long()[cell], torch.from_numpy(found["distance"])[cell])


def _features(xyz: Tensor, attributes: Tensor, cell: Int[Tensor, " points"]) -> Float[Tensor, "cells features"]:
    """A stand-in for MILAN's pretrained features: height, range, the attributes, and shape at two scales."""
    plain = torch.column_stack([height_above_ground(xyz), xyz[:, :2].norm(dim=1), attributes])
    features = mean_by(torch.cat([plain, *(_shape(xyz, scale) for scale in SCALES)], dim=1), cell)
    return (features - features.mean(dim=0)) / features.std(dim=0, correction=0).clamp(min=1e-6)


def _shape(xyz: Tensor, edge: float) -> Float[Tensor, "points 4"]:
    """The linearity, planarity, scattering and verticality of the cell round each point."""
    cell = cell_of(xyz, edge)
    offsets = xyz - mean_by(xyz, cell)[cell]
    values, vectors = torch.linalg.eigh(
        mean_by((offsets[:, :, None] * offsets[:, None]).flatten(1), cell).view(-1, 3, 3)
    )
    least, middle, most = values.clamp(min=0).T
    ratios = torch.stack([most - middle, middle - least, least], dim=1) / most.clamp(min=1e-12)[:, None]
    return torch.column_stack([ratios, (1 - vectors[:, 2, 0].abs()) * (middle > 0)])[cell]
