"""BGADL (ICML 2019)."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from select_lightning.core.errors import require
from select_lightning.strategies.measures import entropy
from select_lightning.strategies.strategy import Scorer
from select_lightning.strategies.view import View


class Bgadl(Scorer):
    """BALD among a random sample: the voxel about which dropout passes are sure, and disagree."""

    defaults = {"model.generator": True}

    def __init__(self, sample: int = 2000, passes: int = 20, dropout: float = 0.3) -> None:
        """
        Args:
            sample: The voxels that are scored in each scan.
            passes: Monte Carlo passes.
            dropout: The rate on the classifier's input.
        """
        require(sample >= 1, "query.strategy.sample", sample, "at least 1")
        require(passes >= 2, "query.strategy.passes", passes, "at least 2")
        require(0 < dropout < 1, "query.strategy.dropout", dropout, "above 0 and below 1")
        self.sample, self.passes, self.dropout = sample, passes, dropout

    def score(self, view: View) -> Float[Tensor, " voxels"]:
        draws = view.uniform(view.voxels)
        sample = view.voxels[chosen := view.voxels.best(draws, self.sample)]
        sites, site_of_member = view.encoding.site_of_point[sample.points].unique(return_inverse=True)
        features = view.encoding.features[sites]
        passes = torch.stack(
            [view.model.classify(F.dropout(features, self.dropout)) for _ in range(self.passes)]
        ).softmax(dim=2)
        information = entropy(passes.mean(dim=0)) - entropy(passes).mean(dim=0)
        return (draws - 2).index_put_((chosen,), sample.mean(information, site_of_member))
