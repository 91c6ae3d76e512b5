"""One round's passes over the training scans."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

import torch
from jaxtyping import Float, Int
from torch import Tensor

from select_lightning.active.budget import passed_over
from select_lightning.core.progress import Progress
from select_lightning.core.scan import IGNORE, Batch, Pick
from select_lightning.core.seeds import generator_for, seed_for, shuffled
from select_lightning.data import ActiveDataModule
from select_lightning.data.crops import labelled_cells
from select_lightning.data.ranks import Ranks
from select_lightning.geometry.units import Unit
from select_lightning.geometry.voxels import Voxels
from select_lightning.strategies import View
from select_lightning.training.inference import Predictor

T = TypeVar("T")


@dataclass(frozen=True)
class TrainingPool:
    """Streams views to a strategy, so that nothing of a batch outlives it but what the strategy keeps."""

    _data: ActiveDataModule
    _predictor: Predictor
    _progress: Progress
    scans: list[str]
    round_number: int
    unit: Unit
    allowance: float
    answers: float = math.inf

    @cached_property
    def class_counts(self) -> Int[Tensor, " classes"]:
        return self._data.labels.class_counts(len(self._data.classes))

    def affords(self, pick: Pick) -> bool:
        return not passed_over(pick, self.allowance)

    def generator(self) -> torch.Generator:
        return generator_for(self._seed, "pool", self.scans[0])

    def pose(self, scan: str) -> Float[Tensor, "4 4"]:
        shift = torch.eye(4, dtype=torch.double)
        shift[:3, 3] = shift.new_tensor(self._data.origin_of(scan))
        return self._poses[scan] @ shift

    def pseudo_labelled(self, scan: str) -> Int[Tensor, " points"]:
        return self._data.pseudo_labels.of_scan(scan)[0]

    def sample(self, size: int | None) -> Self:
        return self if size is None else self._of(shuffled(self.scans, self._seed, "sample")[:size])

    def split(self, size: int) -> list[Self]:
        count, order = math.ceil(len(self.scans) / size), shuffled(self.scans, self._seed, "groups")
        return [self._of(order[number::count]) for number in range(count)]

    def map(self, visit: Callable[[View], T], recorded_order: bool = False) -> Iterator[T]:
        scans = self.scans if recorded_order else shuffled(self.scans, self._seed)
        return self._pass(scans, visit, self._candidates)

    def map_labelled(self, visit: Callable[[View], T]) -> Iterator[T]:
        scans = [scan for scan in self.scans if self._data.labels.count(scan)]
        return self._pass(scans, visit, self.unit.labelled)

    def labelled_features(self, most_scans: int) -> tuple[Float[Tensor, "points channels"], Int[Tensor, " points"]]:
        def visit(view: View) -> tuple[Tensor, Tensor]:
            labels = view.batch.label_of_point()
            known = view.voxels.points[labels[view.voxels.points] != IGNORE]
            encoding = self._predictor.encode(view.batch)  # the network's, whichever model picks the rounds
            return encoding.features[encoding.site_of_point[known]].cpu(), labels[known].cpu()

        found = list(self.sample(most_scans).map_labelled(visit)) or [(torch.empty(0), torch.empty(0))]
        torch.manual_seed(self.generator().initial_seed())  # for whatever learns from them
        return torch.cat([features for features, _ in found]), torch.cat([labels for _, labels in found])

    def labelled_cells(self) -> tuple[Float[Tensor, "cells features"], Int[Tensor, " cells"], Float[Tensor, " cells"]]:
        def visit(view: View) -> list[Tensor]:
            assert view.batch.cells
            cells, labels, weights = labelled_cells(view.batch)
            return [view.batch.cells.features[cells].cpu(), labels.cpu(), weights.cpu()]

        features, labels, weights = (
            torch.cat(parts) for parts in zip(*list(self.map_labelled(visit)) or [[torch.empty(0)] * 3], strict=True)
        )
        torch.manual_seed(self.generator().initial_seed())
        return features, labels, weights

    def _candidates(self, batch: Batch) -> Voxels:
        units = self.unit.divide(batch, without=batch.labelled)
        return units if self.answers == math.inf else units[(units.sizes >= self.unit.fewest_points).nonzero()[:, 0]]

    @property
    def _seed(self) -> int:
        return seed_for(self._data.seed, "round", self.round_number)

    @cached_property
    def _poses(self) -> dict[str, Tensor]:
        return dict(zip(self.scans, self._data.reader.poses(self.scans), strict=True))

    def _of(self, scans: list[str]) -> Self:
        return replace(self, scans=list(filter(set(scans).__contains__, self.scans)))

    def _pass(self, scans: list[str], visit: Callable[[View], T], divide: Callable[[Batch], Voxels]) -> Iterator[T]:
        """Ranks take whole batches in turn and all see every result, so they pick what one process would."""
        data, is_first = self._data, self.round_number == 0
        ranks = Ranks() if is_first else data.ranks
        batches = data.first_read(scans) if is_first else iter(data.pool_dataloader(scans, ranks))
        with self._progress(f"Round {self.round_number}", len(scans)) as advance:
            while visited := [
                found for found in ranks.gather(self._visit(next(batches, None), visit, divide)) if found
            ]:
                for results, scans_done in visited:
                    yield from results
                    advance(scans_done)

    def _visit(
        self, batch: Batch | None, visit: Callable[[View], T], divide: Callable[[Batch], Voxels]
    ) -> tuple[list[T], int] | None:
        """One result, or none for a batch without voxels, and how many scans end in the batch."""
        if batch is None:
            return None
        batch, names = batch.to(self._predictor.module.device, non_blocking=True), self._data.dataset.attributes
        # A strategy may use torch's global stream, as dropout does, and still repeat exactly.
        torch.manual_seed(seed_for(self._seed, *(tile.name for tile in batch.tiles)))
        view = View(
            batch,
            divide(batch),
            self._predictor.for_queries,
            self._seed,
            self.unit,
            names,
            self.round_number,
            self.class_counts,
        )
        return [visit(view)] if len(view.voxels) else [], sum(tile.is_last for tile in batch.tiles)
