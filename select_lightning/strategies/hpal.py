"""HPAL (ICCV 2023)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from select_lightning.core.errors import require
from select_lightning.geometry.points import cell_of, mean_by, nearest, tree_of
from select_lightning.strategies.measures import margin
from select_lightning.strategies.shortlist import Shortlist
from select_lightning.strategies.strategy import Scorer
from select_lightning.strategies.view import View

POINT_RADIUS, VOXEL_RADIUS = 0.2, 0.5


class Hpal(Scorer):
    """The smallest margins at several scales, passing over what is near, and alike to, something already chosen."""

    defaults = {"model.mean_teacher": True}

    def __init__(
        self,
        edges: Sequence[float] = (0.1, 0.5, 1.0),
        weights: Sequence[float] = (0.1, 0.01, 0.001),
        suppress: bool = True,
        radius: float | None = None,
        similarity: float = 0.8,
    ) -> None:
        """
        Args:
            edges: The grid of each coarser level, in metres.
            weights: Of each level's margin, beside the point's own.
            suppress: Feature-distance suppression.
            radius: Its reach in metres: 0.2 for points and 0.5 for voxels, if unset.
            similarity: The cosine above which two features are alike.
        """
        require(all(edge > 0 for edge in edges), "query.strategy.edges", edges, "above 0")
        require(len(weights) == len(edges), "query.strategy.weights", weights, "one for each of the edges")
        require(radius is None or radius > 0, "query.strategy.radius", radius, "above 0")
        self.levels = list(zip(edges, weights, strict=True))
        self.suppress, self.radius, self.similarity = suppress, radius, similarity

    def score(self, view: View) -> Float[Tensor, " voxels"]:
        xyz, probabilities = view.batch.xyz, view.probabilities()
        margins = (
            (part, hierarchical_margin(xyz[part.points], probabilities[part.points], self.levels))
            for part in view.parts()
        )
        return -torch.cat([part.voxels.mean(of_part, part.voxels.points) for part, of_part in margins])

    def shortlist(self, view: View, count: int) -> Shortlist:
        if not self.suppress:
            return super().shortlist(view, count)
        voxels, scores, kept = view.voxels, self.score(view), []
        centres, features = view.centres(voxels), view.mean_features(voxels)
        radius = self.radius or (VOXEL_RADIUS if view.unit.size else POINT_RADIUS)
        for part in view.parts():
            # With one voxel a scan, this round's picks alone could never suppress anything.
            known = view.labelled_voxels
            earlier = known[((known.scan == part.voxels.scan[0]) & bool(view.unit.size)).nonzero()[:, 0]]
            before = view.centres(earlier), view.mean_features(earlier)
            order = scores[part.candidates].argsort(descending=True, stable=True) + part.candidates.start
            kept.append(order[unsuppressed(centres[order], features[order], before, radius, self.similarity, count)])
        chosen = torch.cat(kept)
        return view.shortlist(voxels[chosen], score=scores[chosen])


def hierarchical_margin(
    xyz: Float[Tensor, "points 3"],
    probabilities: Float[Tensor, "points classes"],
    levels: Sequence[tuple[float, float]],
) -> Float[Tensor, " points"]:
    """HMMU. Each level's nodes are the means of the nodes below, and a node's parent is the nearest of them."""
    total, ancestor = margin(probabilities), torch.arange(len(xyz), device=xyz.device)
    for edge, weight in levels:
        nodes = mean_by(xyz.contiguous(), cell_of(xyz, edge))
        parent, has_children = nearest(nodes, xyz)[:, 0], ~probabilities[:, 0].isnan()
        probabilities = mean_by(probabilities[has_children], parent[has_children], len(nodes))
        xyz, ancestor = nodes, parent[ancestor]
        total = total + weight * margin(probabilities)[ancestor]
    return total


def unsuppressed(
    xyz: Float[Tensor, "rows 3"],
    features: Float[Tensor, "rows channels"],
    before: tuple[Tensor, Tensor],
    radius: float,
    similarity: float,
    count: int,
) -> Int[Tensor, " kept"]:
    """FDS over rows that are in order, best first. `before` is the positions and features already accepted."""
    tree, directions = tree_of(xyz), F.normalize(features).cpu().numpy()
    rejected, kept = [False] * len(xyz), list[int]()

    def accept(position: Tensor, direction: Tensor) -> None:
        near = tree.query_ball_point(position, radius * (1 - 1e-6))
        for row, alike in zip(near, directions[near] @ direction > similarity, strict=True):
            rejected[row] |= alike

    for position, direction in zip(before[0].cpu().numpy(), F.normalize(before[1]).cpu().numpy(), strict=True):
        accept(position, direction)
    for row in range(len(xyz)):
        if len(kept) == count:
            break
        if not rejected[row]:
            kept.append(row)
            accept(tree.data[row], directions[row])
    return torch.tensor(kept, dtype=torch.long, device=xyz.device)
