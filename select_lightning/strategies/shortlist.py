"""What is kept of a batch once its predictions are gone."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Self

import torch
from jaxtyping import Int
from torch import Tensor

from select_lightning.core.scan import Pick
from select_lightning.core.voxels import Voxels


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

    def take(self, chosen: Int[Tensor, " chosen"] | Sequence[int]) -> Self:
        chosen = torch.as_tensor(chosen, dtype=torch.long)
        members = Voxels(self.points, self.sizes, self.sizes)[chosen]
        values = {name: rows[chosen] for name, rows in self.values.items()}
        return type(self)([self.scans[index] for index in chosen.tolist()], members.points, members.sizes, values)

    def best(self, count: int) -> Int[Tensor, " chosen"]:
        """The candidates with the highest `score`, best first. Ties go to the lowest index."""
        return self["score"].argsort(descending=True, stable=True)[:count]

    def by_scan(self) -> Iterator[Self]:
        for _, own in groupby(range(len(self)), key=self.scans.__getitem__):
            yield self.take(list(own))

    def picks(self) -> list[Pick]:
        return [Pick(*own) for own in zip(self.scans, self.points.split(self.sizes.tolist()), strict=False)]
