"""Our own strategy, for the most accuracy from each labelled point."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from jaxtyping import Float, Int
from torch import Tensor

from select_lightning.core.errors import require
from select_lightning.core.scan import Pick
from select_lightning.geometry.points import cell_of, height_above_ground, mean_by
from select_lightning.strategies.measures import margin
from select_lightning.strategies.shortlist import Shortlist
from select_lightning.strategies.strategy import Need, Pool, Scorer
from select_lightning.strategies.view import View

NEIGHBOURHOOD = 4
"""In voxels along each side."""
PRIOR_COUNT, PRIOR_OF_KIND = 5, 20
HEIGHTS, OCCUPANCIES, SHADES = (0.2, 0.6, 1.2, 2.0, 3.0), (3, 7, 14, 24), 5
"""What sorts voxels into kinds in round 0: metres above ground, occupied voxels around, and the first attribute."""


class Frugal(Scorer):
    """Draws voxels that are cheap, stand for many points, and are uncertain or of a class with few labels."""

    def __init__(
        self,
        cost: float = 3,
        density: float = 1,
        uncertainty: float = 1,
        rarity: float = 1,
        novelty: float = 0.7,
        one_point: bool = False,
    ) -> None:
        """A voxel's chance is the product of some measures, each raised to one of these powers.

        Args:
            cost: One over its points. Use 0 where a voxel costs the same whatever it holds, as when people label.
            density: The mean points of the voxels round it.
            uncertainty: One minus the margin of its mean probabilities.
            rarity: How rare its likely classes are, in its scan and among the labels.
            novelty: In round 0, in place of those two: how rare its height, surroundings and brightness are.
            one_point: Buy one point of each voxel, so that all cost the same. It has no effect with `cost` 0.
        """
        powers = {"cost": cost, "density": density, "uncertainty": uncertainty, "rarity": rarity, "novelty": novelty}
        for name, value in powers.items():
            require(0 <= value <= 100, f"query.strategy.{name}", value, "from 0 to 100")
        self.cost, self.density, self.uncertainty, self.rarity, self.novelty = powers.values()
        self.one_point = one_point and cost > 0

    @property
    def needs(self) -> frozenset[Need]:
        return frozenset()  # round 0 goes by geometry alone

    def select(self, pool: Pool, per_scan: int) -> Iterator[Pick]:
        # Best first, so that a budget which binds cuts the worst picks and not the last scans.
        return self.select_across(pool, per_scan)

    def shortlist(self, view: View, count: int) -> Shortlist:
        best = super().shortlist(view, count)
        if not self.one_point:
            return best
        return replace(best, points=best.points[best.members.starts + best.sizes // 2], sizes=best.sizes.clamp(max=1))

    def score(self, view: View) -> Float[Tensor, " voxels"]:
        voxels, sizes = view.voxels, view.voxels.sizes.float()
        centres, scores = view.centres(voxels), view.gumbel(voxels) - self.cost * (not self.one_point) * sizes.log()
        density = self.density / (1 + self.one_point)  # there is less of a pull to sparse places to make up for
        probabilities = view.mean_probabilities(voxels) if view.round_number else None
        for part in view.parts():
            around = cell_of(centres[part.candidates], NEIGHBOURHOOD * (view.unit.size or view.batch.voxel_size))
            scores[part.candidates] += density * mean_by(sizes[part.candidates, None], around)[around, 0].log()
            if probabilities is None:
                shade = part.voxels.mean(view.batch.attributes[part.points, :1].sum(dim=1), part.voxels.points)
                kind = _kind(centres[part.candidates], around.bincount()[around], shade)
                scores[part.candidates] -= self.novelty * (kind.bincount()[kind] + PRIOR_OF_KIND).log()
            else:
                scores[part.candidates] += self._interest(probabilities[part.candidates], view.class_counts)
        return scores

    def _interest(self, probabilities: Float[Tensor, "voxels classes"], labelled: Int[Tensor, " classes"]) -> Tensor:
        likely = probabilities.square() / probabilities.square().sum(dim=1, keepdim=True)
        common = (PRIOR_COUNT + likely.sum(dim=0)) * (PRIOR_COUNT + labelled.to(likely.device)).sqrt()
        doubt = (1 - margin(probabilities)).clamp(min=1e-6)
        return self.uncertainty * doubt.log() + self.rarity * (likely / common).sum(dim=1).log()


def _kind(
    centres: Float[Tensor, "voxels 3"], occupied: Int[Tensor, " voxels"], shade: Tensor
) -> Int[Tensor, " voxels"]:
    height = torch.bucketize(height_above_ground(centres), centres.new_tensor(HEIGHTS))
    brightness = (
        (SHADES * (shade - shade.min()) / (shade.max() - shade.min()).clamp(min=1e-9)).long().clamp(max=SHADES - 1)
    )
    return (height * SHADES + brightness) * (len(OCCUPANCIES) + 1) + torch.bucketize(
        occupied, occupied.new_tensor(OCCUPANCIES)
    )
