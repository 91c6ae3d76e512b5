"""BaSAL (ICRA 2024)."""

from collections.abc import Iterator

import torch
from jaxtyping import Float, Int
from torch import Tensor

from select_lightning.core.errors import require
from select_lightning.core.scan import Pick
from select_lightning.geometry.points import cell_of, components, height_above_ground, mean_by
from select_lightning.strategies.measures import distance_to_nearest, entropy, labelled_features
from select_lightning.strategies.pooled import GROUP, Pooled
from select_lightning.strategies.shortlist import Shortlist
from select_lightning.strategies.strategy import Need, Pool, scan_by_scan
from select_lightning.strategies.view import View

GROUND = -1


class Basal(Pooled):
    """Scans take turns to buy from the ground and from small, middling and large objects."""

    defaults = {"query.first_round": "Basal"}  # round 0 is balanced by size too

    def __init__(self, bins: int = 3, ground_height: float = 0.2, cell: float = 0.25, group: int = GROUP) -> None:
        """
        Args:
            bins: The sizes of object, each with as many objects as the others.
            ground_height: Ground is this close to the lowest point of its 2 m column, in metres.
            cell: Objects are connected cells of this size, in metres.
            group: The most scans that are compared with each other.
        """
        super().__init__(group)
        for name, value in {"bins": bins, "ground_height": ground_height, "cell": cell}.items():
            require(value > 0, f"query.strategy.{name}", value, "above 0")
        self.bins, self.ground_height, self.cell = bins, ground_height, cell

    @property
    def needs(self) -> frozenset[Need]:
        return frozenset()  # round 0 goes by geometry alone

    def select_among(self, pool: Pool, per_scan: int) -> Iterator[Pick]:
        def sizes_in(view: View) -> Tensor:
            return torch.cat([self.objects(view.batch.xyz[part.points])[1] for part in view.parts()])

        sizes = torch.cat([torch.empty(0), *pool.map(sizes_in)]).sort().values
        bounds = sizes[len(sizes) * torch.arange(1, self.bins) // self.bins] if len(sizes) else sizes
        labelled = labelled_features(pool) if pool.round_number else None
        turn_of = {scan: number + pool.round_number for number, scan in enumerate(pool.scans)}
        for candidates in scan_by_scan(pool, lambda view: self._shortlist(view, bounds, labelled, turn_of, per_scan)):
            yield from candidates.take(candidates.best(per_scan)).picks()

    def objects(self, xyz: Float[Tensor, "points 3"]) -> tuple[Int[Tensor, " points"], Float[Tensor, " objects"]]:
        """Each point's object, or GROUND, and the sum of each object's three sides."""
        xyz = xyz.cpu()
        cell, low = cell_of(xyz, self.cell), height_above_ground(xyz) <= self.ground_height
        above, owner = (mean_by(low.float()[:, None], cell)[:, 0] < 0.5)[cell], torch.full((len(xyz),), GROUND)
        if not above.any():
            return owner, torch.empty(0)
        owner[above] = components(xyz[above], self.cell)
        index, ends = owner[above, None].expand(-1, 3), torch.empty(int(owner.max()) + 1, 3)
        lowest, highest = (
            ends.scatter_reduce(0, index, xyz[above], end, include_self=False) for end in ("amin", "amax")
        )
        return owner, (highest - lowest).sum(dim=1)

    def _shortlist(
        self, view: View, bounds: Tensor, labelled: Tensor | None, turn_of: dict[str, int], count: int
    ) -> Shortlist:
        voxels, noise = view.voxels, view.gumbel(view.voxels).cpu()
        if view.round_number:
            doubt = voxels.mean(view.measured(entropy, voxels))
            measures = torch.stack([doubt, distance_to_nearest(view.mean_features(voxels), labelled)]).cpu()
        scores = torch.full((len(voxels),), -torch.inf)
        for part in view.parts():
            owner, sizes = self.objects(view.batch.xyz[part.points])
            owner = owner[part.voxels.points[part.voxels.starts].cpu()]
            partition = torch.cat([torch.bucketize(sizes, bounds, right=True), torch.tensor([self.bins])])[owner]
            queues = []
            for members in ((partition == number).nonzero()[:, 0] for number in range(self.bins + 1)):
                if view.round_number:
                    merit = merged_ranks(measures[:, part.candidates][:, members])
                else:  # a random object, then a random voxel of it
                    merit = noise[part.candidates][members] - (owner - GROUND).bincount()[owner[members] - GROUND].log()
                queues.append(members[merit.argsort(descending=True, stable=True)[:count]].tolist())
            for place in range(min(count, len(owner))):
                turn = turn_of[part.tile.scan] + place
                index = next(filter(None, (queues[(turn + step) % len(queues)] for step in range(len(queues))))).pop(0)
                # Only the order counts. The fraction lets a scan's tiles take turns.
                scores[part.candidates.start + index] = noise[part.candidates][index].sigmoid() - place
        return view.best(scores.to(voxels.sizes.device), count)


def merged_ranks(measures: Float[Tensor, "measures voxels"]) -> Float[Tensor, " voxels"]:
    return (1 / (measures.argsort(dim=1, descending=True, stable=True).argsort(dim=1) + 1)).sum(dim=0)
