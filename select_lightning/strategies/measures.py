"""Measures of a prediction that several methods share."""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from select_lightning.strategies.strategy import Pool


def entropy(shares: Float[Tensor, "... classes"]) -> Float[Tensor, "..."]:
    """In bits."""
    nats: Tensor = torch.special.entr(shares).sum(dim=-1)
    return nats / math.log(2)


def margin(probabilities: Float[Tensor, "rows classes"]) -> Float[Tensor, " rows"]:
    best = probabilities.topk(2).values
    return best[:, 0] - best[:, 1]


def labelled_features(pool: Pool) -> Float[Tensor, "voxels channels"] | None:
    """Today's mean features of every labelled voxel, on the CPU."""
    found = list(pool.map_labelled(lambda view: view.mean_features(view.voxels).cpu()))
    return torch.cat(found) if found else None


def distance_to_nearest(
    rows: Float[Tensor, "rows channels"], centres: Float[Tensor, "centres channels"] | None
) -> Tensor:
    """Infinite without centres. In chunks, so that memory does not grow with the centres."""
    nearest = rows.new_full((len(rows),), torch.inf)
    for chunk in () if centres is None else centres.split(max(1, (1 << 23) // max(len(rows), 1))):
        if len(chunk):
            nearest = torch.minimum(nearest, torch.cdist(rows, chunk.to(rows.device)).amin(dim=1))
    return nearest
