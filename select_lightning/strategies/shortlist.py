"""What is kept of a batch once its predictions are gone."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Self

import torch
from jaxtyping import Int
from torch import Tensor

from select_lightning.core.scan import Pick
from select_lightning.geometry.voxels import Voxels


@dataclass(frozen=True)
class Shortlist:
    """Candidates on the CPU, each with a row in every one of `values`."""

    scans: list[str]
    points: Int[Tensor, " members"]
    """Rows of the raw files, candidate after candidate."""
    sizes: Int[Tensor, " candidates"]
    values: dict[str, Tensor]

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        parts = list(parts)
        none = torch.empty(0, dtype=torch.long)
        return cls(
            [scan for part in parts for scan in part.scans],
            torch.cat([none, *(part.points for part in parts)]),
            torch.cat([none, *(part.sizes for part in parts)]),
            {name: torch.cat([part[name] for part in parts]) for name in (parts[0].values if parts else ())},
        )

    def __len__(self) -> int:
        return len(self.scans)

    def __getitem__(self, name: str) -> Tensor:
        return self.values[name]

    @cached_property
    def members(self) -> Voxels:
        """Each candidate's rows of `points`."""
        return Voxels.in_order(self.sizes)

    def take(self, chosen: Int[Tensor, " chosen"] | Sequence[int]) -> Self:
        chosen = torch.as_tensor(chosen, dtype=torch.long)
        members = self.members[chosen]
        values = {name: rows[chosen] for name, rows in self.values.items()}
        return type(self)(
            [self.scans[index] for index in chosen.tolist()], self.points[members.points], members.sizes, values
        )

    def best(self, count: int) -> Int[Tensor, " chosen"]:
        """The candidates with the highest `score`, best first. Ties go to the lowest index."""
        return self["score"].argsort(descending=True, stable=True)[:count]

    def by_scan(self) -> Iterator[Self]:
        for _, numbers in groupby(range(len(self)), key=self.scans.__getitem__):
            yield self.take(list(numbers))

    def pick(self, index: int) -> Pick:
        start = int(self.members.starts[index])
        # A copy, or the pick would keep all of `points` alive.
        return Pick(self.scans[index], self.points[start : start + int(self.sizes[index])].clone())

    def picks(self) -> Iterator[Pick]:
        return map(self.pick, range(len(self)))
