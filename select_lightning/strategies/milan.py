"""MILAN (2024)."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from select_lightning.core.errors import require
from select_lightning.extras import Extra, Propagation
from select_lightning.geometry.clusters import MAX_CLUSTERS, Clusters
from select_lightning.geometry.voxels import rank_within
from select_lightning.strategies.strategy import Need, Scorer
from select_lightning.strategies.view import View


class Milan(Scorer):
    """The voxel nearest the centre of the largest cluster that has no label. It asks no model."""

    defaults = {"data.propagate_over": 50}

    def __init__(self, clusters: int = 50) -> None:
        """
        Args:
            clusters: In each scan. `data.propagate_over` must be the same, or null.
        """
        require(1 <= clusters <= MAX_CLUSTERS, "query.strategy.clusters", clusters, f"from 1 to {MAX_CLUSTERS:,}")
        self.clusters, self.defaults = clusters, {"data.propagate_over": clusters}

    def require_fitting(self, extras: Sequence[Extra]) -> None:
        for count in (extra.clusters for extra in extras if isinstance(extra, Propagation)):
            require(
                count == self.clusters,
                "data.propagate_over",
                count,
                f"{self.clusters}, as query.strategy.clusters is, or null",
            )

    @property
    def needs(self) -> frozenset[Need]:
        return frozenset()

    def score(self, view: View) -> Float[Tensor, " voxels"]:
        batch, scores = view.batch, []
        is_labelled = batch.is_labelled().cpu()
        for part in view.parts():
            found = Clusters.of(batch.xyz[part.points], batch.attributes[part.points], self.clusters)
            first = part.voxels.points[part.voxels.starts].cpu()
            cluster, sizes = found.of_point[first], found.of_point.bincount()
            # A cluster's second voxel waits until every other cluster has had a turn.
            turn = rank_within(cluster, -found.distance[first])
            turn += torch.isin(cluster, found.of_point[is_labelled[part.points]])
            scores.append(sizes[cluster].double() / 2**32 - turn)
        return torch.cat(scores).to(batch.xyz.device)
