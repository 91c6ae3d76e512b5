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
from select_lightning.strategies.shortlist import Shortlist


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

    def generator(self, name: str) -> torch.Generator:
        """A CPU generator that depends only on the run's seed, the round and a name, such as a scan's."""
        return generator_for(self.seed, name)

    def uniform(self, voxels: Voxels) -> Float[Tensor, " voxels"]:
        """A draw from 0 to 1 for each voxel, whatever else is in the batch."""
        tiles = self.batch.tiles
        counts = voxels.scan.bincount(minlength=len(tiles)).tolist()
        draws = [
            torch.rand(count, generator=self.generator(tile.name)) for tile, count in zip(tiles, counts, strict=True)
        ]
        return torch.cat(draws).to(voxels.scan.device)

    def shortlist(self, voxels: Voxels, **values: Tensor) -> Shortlist:
        """Voxels, and a row for each in every one of `values`, in a form that may outlive the view."""
        if self.batch.raw_index is None:
            points = voxels.points - voxels.points.new_tensor(self.batch.starts)[voxels.scan[voxels.voxel_of_member]]
        else:
            points = self.batch.raw_index[voxels.points]
        scans, kept = self.batch.scans, {name: rows.cpu() for name, rows in values.items()}
        return Shortlist([scans[index] for index in voxels.scan.tolist()], points.cpu(), voxels.sizes.cpu(), kept)

    def picks(self, voxels: Voxels) -> list[Pick]:
        """Voxels as requests, in the same order."""
        return self.shortlist(voxels).picks()
