import torch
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
        scans = view.batch.scans
        counts = view.voxels.scan.bincount(minlength=len(scans)).tolist()
        draws = [torch.rand(count, generator=view.generator(scan)) for scan, count in zip(scans, counts, strict=True)]
        return torch.cat(draws).to(view.voxels.scan.device)
