"""BADGE (ICLR 2020)."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F

from select_lightning.core.scan import Pick
from select_lightning.strategies.pooled import GROUP, SHORTLIST, Pooled, Quota, require_shortlist, shortlists
from select_lightning.strategies.shortlist import Shortlist
from select_lightning.strategies.strategy import Pool
from select_lightning.strategies.view import View

_TINY = 1e-30


class Badge(Pooled):
    """k-means++ seeding among the gradients that each voxel's predicted class would give the classifier."""

    def __init__(self, shortlist: int = SHORTLIST, group: int = GROUP) -> None:
        """
        Args:
            shortlist: The voxels drawn from each scan, by the square of their gradient's length.
            group: The most scans that are compared with each other.
        """
        super().__init__(group)
        self.shortlist = require_shortlist(shortlist)

    def select_among(self, pool: Pool, per_scan: int) -> Iterator[Pick]:
        size = max(self.shortlist, per_scan)
        if not len(found := shortlists(pool, lambda view: self._draw(view, size), size)):
            return
        residual, features, square = found["residual"], found["features"], found["square"]
        quota, generator, nearest = Quota(found, per_scan), pool.generator(), torch.full_like(square, torch.inf)
        index = quota.highest(square)
        while True:
            yield quota.take(index)
            if not quota.open.any():
                return
            # A gradient is an outer product, so two of them multiply as their factors do.
            products = (residual @ residual[index]) * (features @ features[index])
            nearest = torch.minimum(nearest, square + square[index] - 2 * products)
            shares = (nearest.double().clamp(min=_TINY) * quota.open).cumsum(0)
            draw = shares[-1] * torch.rand((), dtype=torch.double, generator=generator)
            index = int(torch.searchsorted(shares, draw, right=True))

    def _draw(self, view: View, size: int) -> Shortlist:
        voxels = view.voxels
        probabilities, features = view.mean_probabilities(voxels), view.mean_features(voxels)
        residual = probabilities - F.one_hot(probabilities.argmax(dim=1), probabilities.shape[1])
        square = residual.square().sum(dim=1) * features.square().sum(dim=1)
        draws = square.clamp(min=_TINY).log() + view.gumbel(voxels)
        return view.best(draws, size, residual=residual, features=features, square=square)
