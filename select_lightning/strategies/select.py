"""SELECT: Mao, Maharana, Tang and Guo, "A Submodular Approach for Active LiDAR Semantic Segmentation"."""

from collections.abc import Iterator
from typing import Literal

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from select_lightning.core.errors import require
from select_lightning.core.scan import Pick
from select_lightning.core.voxels import Voxels
from select_lightning.strategies.shortlist import Shortlist
from select_lightning.strategies.strategy import Need, Pool, QueryStrategy, scan_by_scan
from select_lightning.strategies.view import View

SHORTLIST_PER_PICK = 5


def feature_variance(features: Float[Tensor, "voxels channels"]) -> Float[Tensor, " voxels"]:
    """Stage 1 keeps the highest. The paper's objective, a sum of log(1 + variance), is maximised by exactly those."""
    return features.var(dim=1, correction=0)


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
    ) -> None:
        """
        Args:
            subset: The voxels that stage 1 keeps in a scan; never fewer than stage 2 keeps.
            shortlist: The voxels that stage 2 keeps in a scan; 5 for each pick if unset, never fewer than the picks.
            passes: Monte Carlo passes whose logits are averaged. The first has no dropout.
            dropout: The rate on the classifier's input.
            dropout_in: `backbone` uses the backbone's own dropout instead, and runs it once for every pass.
        """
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
        size = max(self.shortlist or SHORTLIST_PER_PICK * per_scan, per_scan)
        labelled = pool.class_counts
        for own in scan_by_scan(pool, lambda view: self._shortlist(view, size)):
            own = own.take(own.best(size).sort().values)  # a scan of several tiles has a list from each
            picks, counts, taken = own.picks(), own["counts"], torch.zeros(len(own), dtype=torch.bool)
            for _ in range(min(per_scan, len(picks))):
                best = int(class_balance(labelled, counts).masked_fill(taken, -1).argmax())
                taken[best] = True
                if pool.affords(picks[best]):
                    # Predicted classes stand in until the oracle answers, which is after the round.
                    labelled = labelled + counts[best]
                yield picks[best]

    def _shortlist(self, view: View, size: int) -> Shortlist:
        """Stages 1 and 2. Survivors stay in index order, so that later ties go to the lowest index."""
        variance = feature_variance(view.mean_features(view.voxels))
        subset = view.voxels[view.voxels.best(variance, max(self.subset, size)).sort().values]
        logits = self._mean_logits(view, subset)
        doubt = -confidence(subset, logits)
        kept = subset.best(doubt, size).sort().values
        return view.shortlist(subset[kept], score=doubt[kept], counts=predicted_counts(subset, logits)[kept])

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
