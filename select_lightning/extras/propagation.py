"""MILAN's propagation. It is derived from the bought labels in each step, and never stored."""

import torch
from jaxtyping import Int
from torch import Tensor

from select_lightning.core.scan import IGNORE, Batch
from select_lightning.extras.extra import Extra
from select_lightning.geometry.clusters import Clusters


class Propagation(Extra):
    """A label stands for its whole cluster."""

    name = "propagation"

    def __init__(self, clusters: int) -> None:
        super().__init__()
        self.clusters = clusters

    def pseudo_labels(self, batch: Batch) -> Int[Tensor, " points"]:
        assert batch.labelled is not None and batch.labels is not None
        scans = enumerate(
            zip(batch.xyz.split(list(batch.sizes)), batch.attributes.split(list(batch.sizes)), strict=True)
        )
        clusters = [Clusters.of(*scan, self.clusters).of_point + self.clusters * place for place, scan in scans]
        return propagated(torch.cat(clusters), batch.labelled, batch.labels)


def propagated(
    cluster: Int[Tensor, " points"], labelled: Int[Tensor, " labelled"], labels: Int[Tensor, " labelled"]
) -> Int[Tensor, " points"]:
    """The commonest label of each point's cluster. IGNORE where that is "ignore", or the cluster has none."""
    choices = int(labels.max()) - IGNORE + 1 if len(labels) else 1
    votes = (cluster[labelled] * choices + labels - IGNORE).bincount(minlength=(int(cluster.max()) + 1) * choices)
    return torch.argmax(votes.view(-1, choices), dim=1)[cluster] + IGNORE
