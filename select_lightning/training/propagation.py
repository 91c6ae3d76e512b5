"""MILAN's propagation. It is derived from the bought labels in each step, and never stored."""

import torch
from jaxtyping import Int
from torch import Tensor

from select_lightning.core.scan import IGNORE


def propagated(
    cluster: Int[Tensor, " points"], labelled: Int[Tensor, " labelled"], labels: Int[Tensor, " labelled"]
) -> Int[Tensor, " points"]:
    """The commonest label of each point's cluster. IGNORE where that is "ignore", or the cluster has none."""
    choices = int(labels.max()) - IGNORE + 1 if len(labels) else 1
    votes = (cluster[labelled] * choices + labels - IGNORE).bincount(minlength=(int(cluster.max()) + 1) * choices)
    return torch.argmax(votes.view(-1, choices), dim=1)[cluster] + IGNORE
