"""SELECT: Mao, Maharana, Tang and Guo, "A Submodular Approach for Active LiDAR Semantic Segmentation"."""

from collections.abc import Iterator, Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from select_lightning.core.errors import require
from select_lightning.core.scan import Pick
from select_lightning.geometry.voxels import Voxels
from select_lightning.strategies.random import Random
from select_lightning.strategies.shortlist import Shortlist
from select_lightning.strategies.strategy import Need, Pool, QueryStrategy, scan_by_scan
from select_lightning.strategies.subset import SubsetRule, subset_scores
from select_lightning.strategies.view import View

SHORTLIST_PER_PICK = 5


def confidence(voxels: Voxels, logits: Float[Tensor, "members classes"]) -> Float[Tensor, " voxels"]:
    """Stage 2 keeps the lowest: the mean logit of the class that most of a voxel's points are predicted as."""
    majority = predicted_counts(voxels, logits).argmax(dim=1, keepdim=True)
    return voxels.mean(logits).gather(1, majority)[:, 0]


def class_balance(labelled: Int[Tensor, " classes"], counts: Int[Tensor, "voxels classes"]) -> Float[Tensor, " voxels"]:
    """Stage 3 takes the highest: the entropy of the softmax of the class shares, were the voxel labelled."""
    # Once many points are labelled, candidates differ by less than float32 can tell.
    totals = (labelled + counts).double()
    balance: Tensor = torch.special.entr((totals / totals.sum(dim=1, keepdim=True)).softmax(dim=1)).sum(dim=1)
    return balance


def predicted_counts(voxels: Voxels, logits: Float[Tensor, "members classes"]) -> Int[Tensor, "voxels classes"]:
    return voxels.count(logits.argmax(dim=1), classes=logits.shape[1])


class Select(QueryStrategy):
    """Narrow each scan's voxels by feature variance, then by uncertainty, and pick for class balance."""

    def __init__(
        self,
        subset: int = 200,
        shortlist: int | None = None,
        passes: int = 5,
        dropout: float = 0.3,
        dropout_in: Literal["classifier", "backbone"] = "classifier",
        stages: Sequence[int] = (1, 2, 3),
        subset_by: SubsetRule = "variance",
    ) -> None:
        """
        Args:
            subset: The voxels that stage 1 keeps in a scan; never fewer than stage 2 keeps.
            shortlist: The voxels that stage 2 keeps in a scan; 5 for each pick if unset, never fewer than the picks.
            passes: Monte Carlo passes whose logits are averaged. The first has no dropout.
            dropout: The rate on the classifier's input.
            dropout_in: `backbone` uses the backbone's own dropout instead, and runs it once for every pass.
            stages: Those that are on. The others pass everything on, and the last that is on makes the pick.
            subset_by: Stage 1's rule, or one of those that the paper compares it with.
        """
        require(set(stages) <= {1, 2, 3}, "query.strategy.stages", stages, "a list of some of 1, 2 and 3")
        self.stages, self.subset_by = set(stages), subset_by
        require(subset >= 1, "query.strategy.subset", subset, "at least 1")
        require(shortlist is None or shortlist >= 1, "query.strategy.shortlist", shortlist, "at least 1")
        require(passes >= 1, "query.strategy.passes", passes, "at least 1")
        if passes > 1 and dropout_in == "classifier":
            require(
                0 < dropout < 1, "query.strategy.dropout", dropout, "above 0 and below 1; for none, set passes to 1"
            )
        self.subset, self.shortlist, self.passes = subset, shortlist, passes
        self.dropout, self.dropout_in = dropout, dropout_in

    @property
    def needs(self) -> frozenset[Need]:
        return super().needs | ({Need.BACKBONE_DROPOUT} if self.dropout_in == "backbone" else set())

    def select(self, pool: Pool, per_scan: int) -> Iterator[Pick]:
        if not self.stages:
            yield from Random().select(pool, per_scan)
            return
        shortlist = max(self.shortlist or SHORTLIST_PER_PICK * per_scan, per_scan) if 3 in self.stages else per_scan
        subset = max(self.subset, shortlist if 2 in self.stages else per_scan) if self.stages != {1} else per_scan
        labelled = pool.class_counts
        for candidates in scan_by_scan(pool, lambda view: self._shortlist(view, subset, shortlist)):
            if 3 not in self.stages:
                yield from candidates.take(candidates.best(per_scan)).picks()
                continue
            if 2 in self.stages:  # a scan of several tiles has a list from each
                candidates = candidates.take(candidates.best(shortlist).sort().values)
            counts, taken = candidates["counts"], torch.zeros(len(candidates), dtype=torch.bool)
            for _ in range(min(per_scan, len(candidates))):
                best = int(class_balance(labelled, counts).masked_fill(taken, -1).argmax())
                taken[best] = True
                if pool.affords(pick := candidates.pick(best)):
                    # Predicted classes stand in until the oracle answers, which is after the round.
                    labelled = labelled + counts[best]
                yield pick

    def _shortlist(self, view: View, subset: int, shortlist: int) -> Shortlist:
        """Stages 1 and 2. Survivors stay in index order, so that later ties go to the lowest index."""
        voxels, scores = view.voxels, view.voxels.sizes.new_zeros(len(view.voxels))
        if 1 in self.stages:
            scores = subset_scores(view, self.subset_by, subset)
            kept = voxels.best(scores, subset).sort().values
            voxels, scores = voxels[kept], scores[kept]
        if 2 not in self.stages:
            return view.shortlist(voxels, score=scores, counts=predicted_counts(voxels, view.logits(voxels)))
        logits = self._mean_logits(view, voxels)
        doubt = -confidence(voxels, logits)
        kept = voxels.best(doubt, shortlist).sort().values
        return view.shortlist(voxels[kept], score=doubt[kept], counts=predicted_counts(voxels, logits)[kept])

    def _mean_logits(self, view: View, voxels: Voxels) -> Float[Tensor, "members classes"]:
        sites, site_of_member = view.encoding.site_of_point[voxels.points].unique(return_inverse=True)
        clean = view.encoding.features[sites]
        total = view.model.classify(clean)
        for _ in range(self.passes - 1):
            if self.dropout_in == "backbone":
                total += view.model.classify(view.model.encode(view.batch, dropout=True).features[sites])
            else:
                total += view.model.classify(F.dropout(clean, self.dropout))
        return (total / self.passes)[site_of_member]
