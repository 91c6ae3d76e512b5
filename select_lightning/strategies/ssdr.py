"""SSDR-AL (ACM MM 2022)."""

from collections.abc import Iterator

import torch
from jaxtyping import Float, Int
from torch import Tensor

from select_lightning.core.scan import IGNORE, Pick
from select_lightning.geometry.voxels import Voxels
from select_lightning.strategies.pooled import Pooled, Quota, shortlists
from select_lightning.strategies.shortlist import Shortlist
from select_lightning.strategies.strategy import Pool
from select_lightning.strategies.view import View

MIN_POINTS, CANDIDATES_PER_PICK, LABELLED_NODES = 5, 2, 64


class Ssdr(Pooled):
    """Uncertain voxels of rare classes, spread out by features that a graph has mixed with their neighbours'."""

    def select_among(self, pool: Pool, per_scan: int) -> Iterator[Pick]:
        size, counts = CANDIDATES_PER_PICK * per_scan, sum(pool.map(_dominant_counts), torch.zeros(()))
        shares = counts / counts.sum().clamp(min=1)
        if not len(found := shortlists(pool, lambda view: _candidates(view, shares, size), size)):
            return
        quota, features = Quota(found, per_scan), found["features"]
        nearest = torch.full((len(found),), torch.inf)
        index = int(torch.randint(len(found), (), generator=pool.generator()))
        while quota.open.any():
            yield quota.take(index)
            nearest = torch.minimum(nearest, torch.cdist(features[index, None], features)[0])
            index = quota.highest(nearest)


def uncertainty(
    voxels: Voxels, probabilities: Float[Tensor, "members classes"]
) -> tuple[Tensor, Int[Tensor, " voxels"]]:
    """Summed over the points of each voxel's dominant class, less that of its other points; and that class."""
    (first, second), predicted = probabilities.topk(2).values.T, probabilities.argmax(dim=1)
    dominant = voxels.count(predicted, probabilities.shape[1]).argmax(dim=1)
    signed = torch.where(predicted == dominant[voxels.voxel_of_member], second / first, -second / first)
    return voxels.mean(signed) * voxels.sizes, dominant


def mixed_over_graph(clouds: list[Float[Tensor, "points 3"]], features: Float[Tensor, "nodes channels"]) -> Tensor:
    """One hop over a graph whose edges weaken with the distance between two regions and between their shapes."""
    centres = torch.stack([(xyz.amin(dim=0) + xyz.amax(dim=0)) / 2 for xyz in clouds]).double()
    centred = [xyz - centre for xyz, centre in zip(clouds, centres, strict=True)]
    everything, nodes = (
        torch.cat(centred),
        Voxels.in_order(torch.tensor([len(xyz) for xyz in clouds], device=features.device)),
    )
    one_way = nodes.mean(torch.stack([torch.cdist(everything, xyz).amin(dim=1) for xyz in centred], dim=1))
    weights = (-torch.cdist(centres, centres) - one_way - one_way.T).exp().fill_diagonal_(0)
    return 2 * features + (weights / weights.sum(dim=0)).nan_to_num().to(features.dtype) @ features


def _dominant_counts(view: View) -> Int[Tensor, " classes"]:
    probabilities, known = view.probabilities(view.voxels), view.labelled_voxels
    classes, labels = probabilities.shape[1], view.batch.label_of_point()[known.points]
    true = known.count(labels - IGNORE, classes + 1).argmax(dim=1) + IGNORE
    return (
        torch.cat([uncertainty(view.voxels, probabilities)[1], true[true != IGNORE]]).bincount(minlength=classes).cpu()
    )


def _candidates(view: View, shares: Float[Tensor, " classes"], size: int) -> Shortlist:
    voxels, known = view.voxels, view.labelled_voxels
    doubt, dominant = uncertainty(voxels, view.probabilities(voxels))
    # Small voxels come last, so a scan that has no others is still served.
    scores = doubt.double() * (-shares.to(doubt.device)[dominant]).exp() - 1e9 * (voxels.sizes < MIN_POINTS)
    best = voxels[chosen := voxels.best(scores, size)]
    known = known[known.best(view.uniform(known), LABELLED_NODES)]
    nodes = Voxels(*(torch.cat([getattr(best, name), getattr(known, name)]) for name in ("points", "sizes", "scan")))
    probabilities = view.probabilities(nodes)
    typical = probabilities.argmax(dim=1) == uncertainty(nodes, probabilities)[1][nodes.voxel_of_member]
    features, clouds = (
        view.mean_features(nodes.where(typical)),
        view.batch.xyz[nodes.points].split(nodes.sizes.tolist()),
    )
    for scan in best.scan.unique().tolist():
        in_scan = (nodes.scan == scan).nonzero()[:, 0]
        features[in_scan] = mixed_over_graph([clouds[index] for index in in_scan.tolist()], features[in_scan])
    return view.shortlist(best, score=scores[chosen], features=features[: len(best)])
