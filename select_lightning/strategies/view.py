"""All that a strategy may see of a batch of scans. There is no ground truth in it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import torch
from jaxtyping import Float
from torch import Tensor

from select_lightning.core.scan import Batch, Pick
from select_lightning.core.seeds import generator_for
from select_lightning.core.sites import Encoding
from select_lightning.core.voxels import Voxels


class Model(Protocol):
    def encode(self, batch: Batch, dropout: bool = False) -> Encoding:
        """One pass of the backbone in evaluation mode; `dropout` switches the backbone's own dropout on."""

    def classify(self, features: Float[Tensor, "rows channels"]) -> Float[Tensor, "rows classes"]: ...


@dataclass(frozen=True)
class View:
    """Un-augmented scans on the model's device. The network runs when a prediction is first asked for."""

    batch: Batch
    """`batch.labelled` and `batch.labels` are the labels already bought."""
    voxels: Voxels
    """The unlabelled voxels: the candidates."""
    model: Model
    seed: int

    @cached_property
    def encoding(self) -> Encoding:
        return self.model.encode(self.batch)

    def mean_features(self, voxels: Voxels) -> Float[Tensor, "voxels channels"]:
        return voxels.mean(self.encoding.features, self.encoding.site_of_point[voxels.points])

    def logits(self, voxels: Voxels) -> Float[Tensor, "members classes"]:
        return self.model.classify(self.encoding.features)[self.encoding.site_of_point[voxels.points]]

    def generator(self, scan: str) -> torch.Generator:
        """A CPU generator that depends only on the run's seed, the round and the scan."""
        return generator_for(self.seed, scan)

    def picks(self, voxels: Voxels) -> list[Pick]:
        """Voxels as requests, in the same order."""
        starts = self.batch.starts
        members = voxels.points.cpu().split(voxels.sizes.tolist())
        return [
            Pick(self.batch.scans[scan], points - starts[scan])
            for scan, points in zip(voxels.scan.tolist(), members, strict=True)
        ]
