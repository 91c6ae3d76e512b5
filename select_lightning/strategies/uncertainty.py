"""The three voxel scores of Annotator (NeurIPS 2023)."""

from dataclasses import replace
from typing import Literal

import torch
from jaxtyping import Float
from torch import Tensor

from select_lightning.strategies.measures import entropy, margin
from select_lightning.strategies.shortlist import Shortlist
from select_lightning.strategies.strategy import Scorer
from select_lightning.strategies.view import View

MAX_POINTS, DENSEST_SHARE = 100, 0.01


class _Capped(Scorer):
    def __init__(self, cap_points: bool = False) -> None:
        """
        Args:
            cap_points: As Annotator's code does, score and label at most 100 points of a voxel, and no more than
                the voxel at the top 1 % of its scan holds.
        """
        self.cap_points = cap_points

    def shortlist(self, view: View, count: int) -> Shortlist:
        if not self.cap_points:
            return super().shortlist(view, count)
        voxels, cap = view.voxels, torch.empty_like(view.voxels.sizes)
        for part in view.parts():
            ranked = part.voxels.sizes.sort(descending=True).values
            cap[part.candidates] = ranked[int(DENSEST_SHARE * len(ranked))].clamp(max=MAX_POINTS)
        place = torch.arange(len(voxels.points), device=cap.device) - voxels.starts[voxels.voxel_of_member]
        return super().shortlist(replace(view, voxels=voxels.where(place < cap[voxels.voxel_of_member])), count)


class _OverPoints(_Capped):
    def __init__(self, reduce: Literal["max", "mean"] = "max", cap_points: bool = False) -> None:
        """
        Args:
            reduce: How the values of a voxel's points become one.
            cap_points: Score and label at most 100 points of a voxel, as Annotator's code does.
        """
        super().__init__(cap_points)
        self.reduce = reduce

    def reduced(self, view: View, values: Float[Tensor, " members"]) -> Float[Tensor, " voxels"]:
        return view.voxels.max(values) if self.reduce == "max" else view.voxels.mean(values)


class Entropy(_OverPoints):
    """The voxel with the most uncertain point."""

    def score(self, view: View) -> Float[Tensor, " voxels"]:
        return self.reduced(view, view.measured(entropy, view.voxels))


class Margin(_OverPoints):
    """The voxel whose most confident point is the least confident."""

    def score(self, view: View) -> Float[Tensor, " voxels"]:
        return -self.reduced(view, view.measured(margin, view.voxels))


class Annotator(_Capped):
    """Voxel confusion degree: the entropy of the classes that a voxel's points are predicted as."""

    def score(self, view: View) -> Float[Tensor, " voxels"]:
        logits = view.logits(view.voxels)
        return entropy(view.voxels.count(logits.argmax(dim=1), logits.shape[1]) / view.voxels.sizes[:, None])
