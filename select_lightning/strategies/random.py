from jaxtyping import Float
from torch import Tensor

from select_lightning.strategies.strategy import Need, Scorer
from select_lightning.strategies.view import View


class Random(Scorer):
    """Uniform over a scan's unlabelled voxels, however many points each holds."""

    @property
    def needs(self) -> frozenset[Need]:
        return frozenset()

    def score(self, view: View) -> Float[Tensor, " voxels"]:
        return view.uniform(view.voxels)
