"""Our own strategy for budgets in answers."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from select_lightning.core.scan import IGNORE, Pick
from select_lightning.strategies.measures import margin
from select_lightning.strategies.strategy import Need, Pool, Scorer
from select_lightning.strategies.view import View

FULL_SITE, PRIOR_SITES, PRIOR_ANSWERS = 16, 100, 5


class Curious(Scorer):
    """Draws units by how much of them the model is unsure about, and how rare their likely classes are."""

    def __init__(self, doubt: float = 2, rarity: float = 1) -> None:
        """
        Args:
            doubt: The power of one minus the margin.
            rarity: The power of how rare a class is, in all scans and among the answers.
        """
        self.doubt, self.rarity, self._worth = doubt, rarity, torch.ones(1)

    @property
    def needs(self) -> frozenset[Need]:
        return frozenset()  # round 0 goes by size alone

    def select(self, pool: Pool, per_scan: int) -> Iterator[Pick]:
        return self.select_across(pool, per_scan)

    def select_across(self, pool: Pool, per_scan: int | None) -> Iterator[Pick]:
        if pool.round_number and (counts := list(pool.map(_counts))):
            predicted, answered = torch.stack(counts).sum(dim=0)
            self._worth = ((predicted + PRIOR_SITES) * (answered + PRIOR_ANSWERS).sqrt()) ** -self.rarity
        return super().select_across(pool, per_scan)

    def score(self, view: View) -> Float[Tensor, " voxels"]:
        voxels, cells = view.voxels, view.batch.cells
        if view.round_number:
            site, probabilities = view.encoding.site_of_point, view.site_probabilities
            interest = (1.001 - margin(probabilities)) ** self.doubt * (
                _likely(probabilities) @ self._worth.to(site.device)
            )
        else:
            site = cells.of_point if cells else torch.arange(len(view.batch.xyz), device=voxels.points.device)
            interest = torch.ones(int(site.max()) + 1, device=site.device)
        points = site.bincount(minlength=len(interest)).clamp(min=1)
        of_point = (interest * points.clamp(max=FULL_SITE).sqrt() / points)[site]
        return (voxels.mean(of_point, voxels.points) * voxels.sizes).log() + view.gumbel(voxels)


def _likely(probabilities: Float[Tensor, "sites classes"]) -> Float[Tensor, "sites classes"]:
    return F.normalize(probabilities.square(), p=1)


def _counts(view: View) -> Float[Tensor, "2 classes"]:
    """By class: the sites that are predicted as it, and the answers that gave it."""
    predicted, known = _likely(view.site_probabilities).sum(dim=0), view.labelled_voxels
    labels = view.batch.label_of_point()[known.points[known.starts]]
    return torch.stack([predicted, labels[labels != IGNORE].bincount(minlength=len(predicted))]).cpu()
