"""All that a strategy may see of a batch of scans. There is no ground truth in it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import torch
from jaxtyping import Float, Int
from torch import Tensor

from select_lightning.core.scan import Batch, Pick
from select_lightning.core.seeds import generator_for
from select_lightning.core.sites import Encoding
from select_lightning.core.tile import Tile
from select_lightning.geometry.units import Unit, Voxel
from select_lightning.geometry.voxels import Voxels
from select_lightning.io.cloud import RGB
from select_lightning.strategies.shortlist import Shortlist


class Model(Protocol):
    def encode(self, batch: Batch, dropout: bool = False) -> Encoding:
        """One pass of the backbone in evaluation mode; `dropout` switches the backbone's own dropout on."""

    def classify(self, features: Float[Tensor, "rows channels"]) -> Float[Tensor, "rows classes"]: ...


@dataclass(frozen=True)
class Part:
    """One scan or tile of a view."""

    tile: Tile
    points: slice
    """Its rows of the batch."""
    candidates: slice
    """Its rows of the view's voxels."""
    voxels: Voxels
    """Those voxels, with points counted from the start of this part."""


@dataclass(frozen=True)
class View:
    """Un-augmented scans on the model's device. The network runs when a prediction is first asked for."""

    batch: Batch
    """`batch.labelled` and `batch.labels` are the labels already bought."""
    voxels: Voxels
    """The unlabelled voxels: the candidates."""
    model: Model
    seed: int
    unit: Unit = field(default_factory=Voxel)
    attribute_names: Sequence[str] = ("intensity",)
    round_number: int = 1
    class_counts: Int[Tensor, " classes"] = field(default_factory=lambda: torch.zeros(1))
    """The points labelled in all scans, by class."""

    @cached_property
    def encoding(self) -> Encoding:
        return self.model.encode(self.batch)

    @cached_property
    def labelled_voxels(self) -> Voxels:
        return self.unit.labelled(self.batch)

    @property
    def colour(self) -> Float[Tensor, "points 3"] | None:
        names = list(self.attribute_names)
        return self.batch.attributes[:, [names.index(name) for name in RGB]] if set(RGB) <= set(names) else None

    def mean_features(self, voxels: Voxels) -> Float[Tensor, "voxels channels"]:
        return voxels.mean(self.encoding.features, self.encoding.site_of_point[voxels.points])

    def logits(self, voxels: Voxels) -> Float[Tensor, "members classes"]:
        return self._site_logits[self.encoding.site_of_point[voxels.points]]

    def probabilities(self, voxels: Voxels | None = None) -> Float[Tensor, "members classes"]:
        """For the points of some voxels, or for all of the batch."""
        sites = self.encoding.site_of_point
        return self.site_probabilities[sites if voxels is None else sites[voxels.points]]

    def mean_probabilities(self, voxels: Voxels) -> Float[Tensor, "voxels classes"]:
        return voxels.mean(self.site_probabilities, self.encoding.site_of_point[voxels.points])

    def measured(self, measure: Callable[[Tensor], Tensor], voxels: Voxels) -> Float[Tensor, " members"]:
        """A measure of each point's probabilities, taken once for all the points that share a site."""
        return measure(self.site_probabilities)[self.encoding.site_of_point[voxels.points]]

    def centres(self, voxels: Voxels) -> Float[Tensor, "voxels 3"]:
        return voxels.mean(self.batch.xyz.contiguous(), voxels.points)

    def parts(self) -> Iterator[Part]:
        """Each scan that has candidates, for what must not look across scans."""
        batch, first = self.batch, 0
        counts = self.voxels.scan.bincount(minlength=len(batch.tiles)).tolist()
        for tile, start, size, count in zip(batch.tiles, batch.starts, batch.sizes, counts, strict=True):
            if count:
                members = self.voxels[torch.arange(first, first + count, device=batch.xyz.device)]
                local = Voxels(members.points - start, members.sizes, members.scan)
                yield Part(tile, slice(start, start + size), slice(first, first + count), local)
            first += count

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

    def gumbel(self, voxels: Voxels) -> Float[Tensor, " voxels"]:
        """Add it to the logarithm of weights, and the highest are a draw by those weights without replacement."""
        return -(-self.uniform(voxels).clamp(min=1e-12).log()).log()

    def raw_points(self, voxels: Voxels) -> Int[Tensor, " members"]:
        """The rows of the raw files that the voxels' points are."""
        if self.batch.raw_index is not None:
            return self.batch.raw_index[voxels.points]
        return voxels.points - voxels.points.new_tensor(self.batch.starts)[voxels.scan[voxels.voxel_of_member]]

    def shortlist(self, voxels: Voxels, **values: Tensor) -> Shortlist:
        """Voxels, and a row for each in every one of `values`, in a form that may outlive the view."""
        scans, kept = self.batch.scans, {name: rows.cpu() for name, rows in values.items()}
        return Shortlist(
            [scans[index] for index in voxels.scan.tolist()], self.raw_points(voxels).cpu(), voxels.sizes.cpu(), kept
        )

    def best(self, scores: Float[Tensor, " voxels"], count: int, **values: Tensor) -> Shortlist:
        """Each scan's candidates with the highest scores. `values` have a row for every candidate."""
        chosen = self.voxels.best(scores, count)
        return self.shortlist(
            self.voxels[chosen], score=scores[chosen], **{name: rows[chosen] for name, rows in values.items()}
        )

    def picks(self, voxels: Voxels) -> list[Pick]:
        """Voxels as requests, in the same order."""
        return list(self.shortlist(voxels).picks())

    @cached_property
    def _site_logits(self) -> Float[Tensor, "sites classes"]:
        return self.model.classify(self.encoding.features)

    @cached_property
    def site_probabilities(self) -> Float[Tensor, "sites classes"]:
        return self._site_logits.softmax(dim=1)
