"""ReDAL (ICCV 2021)."""

import math
from collections.abc import Iterator

import torch
from jaxtyping import Float, Int
from torch import Tensor

from select_lightning.core.errors import require
from select_lightning.core.scan import Pick
from select_lightning.geometry.points import k_means, nearest
from select_lightning.geometry.voxels import rank_within
from select_lightning.strategies.measures import entropy
from select_lightning.strategies.pooled import GROUP, SHORTLIST, Pooled, Quota, require_shortlist, shortlists
from select_lightning.strategies.shortlist import Shortlist
from select_lightning.strategies.strategy import Pool
from select_lightning.strategies.view import View

NEIGHBOURS, CAP, CANDIDATES_PER_CLUSTER = 50, 0.1, 4
LIDAR_CLUSTERS, INDOOR_CLUSTERS = 150, 400


class Redal(Pooled):
    """Entropy, colour edges and surface variation, with each further voxel of a feature cluster counting less."""

    def __init__(
        self,
        colour_weight: float = 0.1,
        surface_weight: float = 0.05,
        decay: float = 0.95,
        clusters: int | None = None,
        shortlist: int = SHORTLIST,
        group: int = GROUP,
    ) -> None:
        """
        Args:
            colour_weight: Beta, for data with colour.
            surface_weight: Gamma.
            decay: Eta: the factor for each better voxel in the same cluster.
            clusters: 400 with colour and 150 without, if unset.
            shortlist: The voxels of each scan that are clustered.
            group: The most scans that are compared with each other.
        """
        super().__init__(group)
        require(colour_weight >= 0, "query.strategy.colour_weight", colour_weight, "0 or more")
        require(surface_weight >= 0, "query.strategy.surface_weight", surface_weight, "0 or more")
        require(0 < decay <= 1, "query.strategy.decay", decay, "above 0 and at most 1")
        require(clusters is None or clusters >= 1, "query.strategy.clusters", clusters, "at least 1")
        self.colour_weight, self.surface_weight, self.decay = colour_weight, surface_weight, decay
        self.clusters, self.shortlist = clusters, require_shortlist(shortlist)

    def select_among(self, pool: Pool, per_scan: int) -> Iterator[Pick]:
        size = max(self.shortlist, per_scan)
        if not len(found := shortlists(pool, lambda view: self._informative(view, size), size)):
            return
        wanted = self.clusters or (INDOOR_CLUSTERS if found["coloured"][0] else LIDAR_CLUSTERS)
        count = max(1, min(wanted, len(found) // CANDIDATES_PER_CLUSTER))
        cluster = k_means(found["features"], count, pool.generator().initial_seed())[0]
        quota = Quota(found, per_scan)
        for index in decayed(found["score"], cluster, self.decay).argsort(descending=True, stable=True).tolist():
            if quota.open[index]:
                yield quota.take(index)

    def _informative(self, view: View, size: int) -> Shortlist:
        doubt, colour = view.measured(lambda shares: entropy(shares) / shares.shape[1], view.voxels), view.colour
        scores = view.voxels.mean(doubt)
        most_added = CAP * self.surface_weight if colour is None else CAP * self.colour_weight + self.surface_weight / 3
        for part in view.parts():
            # Neighbours are slow to find, and matter only for a voxel that they could lift into the shortlist.
            of_part = scores[part.candidates]
            near = (of_part >= of_part.topk(min(size, len(of_part))).values[-1] - most_added).nonzero()[:, 0]
            voxels, own_colour = part.voxels[near], None if colour is None else colour[part.points]
            terms = [
                self._terms(view.batch.xyz[part.points], own_colour, some) for some in voxels.points.split(1 << 16)
            ]
            of_part[near] += voxels.mean(torch.cat(terms))
        coloured = torch.full_like(scores, colour is not None, dtype=torch.bool)
        return view.best(scores, size, features=view.mean_features(view.voxels), coloured=coloured)

    def _terms(self, xyz: Tensor, colour: Tensor | None, points: Int[Tensor, " points"]) -> Float[Tensor, " points"]:
        around = nearest(xyz, xyz[points], NEIGHBOURS)
        variation = surface_variation(xyz[around])
        if colour is None:
            return self.surface_weight * variation.clamp(max=CAP)
        edge = (colour[around] - colour[points, None]).abs().mean(dim=(1, 2))
        return self.surface_weight * variation + self.colour_weight * edge.clamp(max=CAP)


def surface_variation(neighbours: Float[Tensor, "points neighbours 3"]) -> Float[Tensor, " points"]:
    offsets = neighbours - neighbours.mean(dim=1, keepdim=True)
    values: Tensor = torch.linalg.eigvalsh((offsets.mT @ offsets).cpu()).clamp(min=0).to(neighbours.device)
    return values[:, 0] / values.sum(dim=1).clamp(min=1e-12)


def decayed(scores: Float[Tensor, " candidates"], cluster: Int[Tensor, " candidates"], decay: float) -> Tensor:
    """The logarithm of each score times `decay` for every better one of its cluster."""
    return scores.double().clamp(min=1e-30).log() + rank_within(cluster, scores) * math.log(decay)
