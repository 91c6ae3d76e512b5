"""Points grouped into query voxels, and reductions over those groups."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor

from select_lightning.core import keys


@dataclass(frozen=True)
class Voxels:
    """Groups of a batch's points, ordered by scan."""

    points: Int[Tensor, " members"]
    """Indices into the batch, voxel after voxel."""
    sizes: Int[Tensor, " voxels"]
    scan: Int[Tensor, " voxels"]
    """The position in the batch of each voxel's scan."""

    @classmethod
    def of_keys(cls, key: Int[Tensor, " points"], is_left_out: Bool[Tensor, " points"]) -> Self:
        """Points that share a key, whose high bits are their scan's position in the batch."""
        last = torch.iinfo(torch.long).max
        ordered, points = key.masked_fill(is_left_out, last).sort(stable=True)
        kept = int(torch.searchsorted(ordered, last))
        distinct, sizes = ordered[:kept].unique_consecutive(return_counts=True)
        return cls(points[:kept], sizes, keys.scan_of(distinct))

    @classmethod
    def in_order(cls, sizes: Int[Tensor, " voxels"]) -> Self:
        """Runs of consecutive rows."""
        return cls(torch.arange(int(sizes.sum()), device=sizes.device), sizes, torch.zeros_like(sizes))

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, chosen: Int[Tensor, " chosen"]) -> Self:
        sizes = self.sizes[chosen]
        shift = (self.starts[chosen] - (sizes.cumsum(0) - sizes)).repeat_interleave(sizes)
        return type(self)(self.points[shift + torch.arange(len(shift), device=shift.device)], sizes, self.scan[chosen])

    @cached_property
    def starts(self) -> Int[Tensor, " voxels"]:
        return self.sizes.cumsum(0) - self.sizes

    @cached_property
    def voxel_of_member(self) -> Int[Tensor, " members"]:
        return torch.repeat_interleave(self.sizes, output_size=len(self.points))

    def mean(
        self, values: Float[Tensor, "rows ..."], rows: Int[Tensor, " members"] | None = None
    ) -> Float[Tensor, "voxels ..."]:
        """Average one value per member. With `rows`, member i's value is `values[rows[i]]`, which is never copied."""
        if values.dim() == 1:
            return self.mean(values[:, None], rows)[:, 0]
        if rows is None:
            rows = torch.arange(len(self.points), device=values.device)
        return F.embedding_bag(rows, values, self.starts, mode="sum") / self.sizes[:, None]

    def max(self, values: Float[Tensor, " members"]) -> Float[Tensor, " voxels"]:
        return values.new_empty(len(self)).scatter_reduce_(0, self.voxel_of_member, values, "amax", include_self=False)

    def where(self, kept: Bool[Tensor, " members"]) -> Self:
        """With only some of the members, and without the voxels that have none left."""
        sizes = self.voxel_of_member[kept].bincount(minlength=len(self))
        return type(self)(self.points[kept], sizes[sizes > 0], self.scan[sizes > 0])

    def count(self, labels: Int[Tensor, " members"], classes: int) -> Int[Tensor, "voxels classes"]:
        """How many members of each voxel carry each label."""
        counts = labels.new_zeros(len(self) * classes)
        return counts.index_add_(0, self.voxel_of_member * classes + labels, torch.ones_like(labels)).view(-1, classes)

    def best(self, scores: Float[Tensor, " voxels"], per_scan: int) -> Int[Tensor, " chosen"]:
        """The indices of each scan's highest scores, best first. Ties go to the lowest index."""
        order, rank = ranked_within(self.scan, scores)
        return order[rank < per_scan]


def ranked_within(group: Int[Tensor, " rows"], scores: Float[Tensor, " rows"]) -> tuple[Tensor, Tensor]:
    """The rows by group and then by descending score, and the place of each in its group, from 0."""
    order = scores.argsort(descending=True, stable=True)
    grouped, by_group = group[order].sort(stable=True)
    return order[by_group], torch.arange(len(grouped), device=grouped.device) - torch.searchsorted(grouped, grouped)


def rank_within(group: Int[Tensor, " rows"], scores: Float[Tensor, " rows"]) -> Int[Tensor, " rows"]:
    order, rank = ranked_within(group, scores)
    return torch.empty_like(rank).scatter_(0, order, rank)
