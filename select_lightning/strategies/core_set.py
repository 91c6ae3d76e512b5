"""CoreSet (ICLR 2018), in its greedy form."""

from collections.abc import Iterator

import torch
from jaxtyping import Float
from torch import Tensor

from select_lightning.core.scan import Pick
from select_lightning.strategies.measures import distance_to_nearest, labelled_features
from select_lightning.strategies.pooled import Pooled
from select_lightning.strategies.shortlist import Shortlist
from select_lightning.strategies.strategy import Pool, scan_by_scan
from select_lightning.strategies.view import View

_AT_ONCE = 256


class CoreSet(Pooled):
    """In each scan in turn, the voxel whose features are farthest from all that are labelled or picked."""

    def select_among(self, pool: Pool, per_scan: int) -> Iterator[Pick]:
        labelled = labelled_features(pool)

        def visit(view: View) -> Shortlist:
            features = view.mean_features(view.voxels)
            return view.shortlist(view.voxels, features=features, distance=distance_to_nearest(features, labelled))

        picked = torch.empty(0)
        for candidates in scan_by_scan(pool, visit):
            features, bound = candidates["features"], candidates["distance"].clone()
            for _ in range(min(per_scan, len(candidates))):
                best = farthest(features, bound, picked)
                bound[best], pick = -1, candidates.pick(best)
                if pool.affords(pick):
                    picked = torch.cat([picked, features[best, None]])
                yield pick


def farthest(rows: Float[Tensor, "rows channels"], bound: Float[Tensor, " rows"], centres: Tensor) -> int:
    """More centres only shorten a distance, so only the rows whose `bound` could still win are measured."""
    exact = torch.zeros(len(rows), dtype=torch.bool)
    while not exact[best := int(bound.argmax())]:
        stale = bound.masked_fill(exact, -torch.inf).topk(min(_AT_ONCE, len(rows))).indices
        bound[stale] = torch.minimum(bound[stale], distance_to_nearest(rows[stale], centres))
        exact[stale] = True
    return best
