"""SELECT's stage 1, and the four rules that its paper compares it with."""

from typing import Literal, TypeAlias

import torch
from jaxtyping import Float
from torch import Tensor

from select_lightning.geometry.points import clustering, k_means
from select_lightning.strategies.view import View

SubsetRule: TypeAlias = Literal["variance", "random", "kmeans", "kmeans++", "gmm"]


def feature_variance(features: Float[Tensor, "voxels channels"]) -> Float[Tensor, " voxels"]:
    """The paper's objective, a sum of log(1 + variance), is maximised by exactly the highest of these."""
    return features.var(dim=1, correction=0)


def subset_scores(view: View, rule: SubsetRule, size: int) -> Float[Tensor, " voxels"]:
    """The subset of each scan is its `size` highest."""
    if rule == "variance":
        return feature_variance(view.mean_features(view.voxels))
    scores = view.uniform(view.voxels)
    if rule == "random":
        return scores
    features = view.mean_features(view.voxels)
    for part in view.parts():
        if len(rows := features[part.candidates]) > size:
            centres = _centres(rows, rule, size, view.generator(part.tile.name).initial_seed())
            # Where two centres share their nearest voxel, chance fills the place.
            scores[part.candidates][torch.cdist(centres.to(rows), rows).argmin(dim=1).unique()] += 1
    return scores


def _centres(rows: Float[Tensor, "voxels channels"], rule: SubsetRule, count: int, seed: int) -> Tensor:
    if rule != "gmm":
        return k_means(rows, count, seed, "random" if rule == "kmeans" else "k-means++")[1]
    from sklearn.mixture import GaussianMixture

    with clustering():
        mixture = GaussianMixture(count, covariance_type="diag", random_state=seed % 2**32)
        return torch.from_numpy(mixture.fit(rows.cpu().double().numpy()).means_)
