"""One round's pass over the training scans."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import torch
from jaxtyping import Int
from torch import Tensor

from select_lightning.core.progress import Advance
from select_lightning.core.scan import Batch, Pick
from select_lightning.core.seeds import seed_for, shuffled
from select_lightning.core.voxels import Voxels
from select_lightning.strategies import View
from select_lightning.training import ActiveDataModule
from select_lightning.training.inference import Predictor
from select_lightning.training.ranks import Ranks

T = TypeVar("T")


@dataclass(frozen=True)
class TrainingPool:
    """Streams views to a strategy, so that nothing of a batch outlives it but what the strategy keeps."""

    _data: ActiveDataModule
    _predictor: Predictor
    _advance: Advance
    round_number: int
    voxel_size: float
    allowance: float

    @property
    def class_counts(self) -> Int[Tensor, " classes"]:
        return self._data.labels.class_counts(len(self._data.classes))

    def affords(self, pick: Pick) -> bool:
        return len(pick.points) <= self.allowance

    def map(self, visit: Callable[[View], T]) -> Iterator[T]:
        """Ranks take whole batches in turn and all see every result, so they pick what one process would."""
        data, seed = self._data, seed_for(self._data.seed, "round", self.round_number)
        scans, is_first = shuffled(data.train_scans, seed), self.round_number == 0
        ranks = Ranks() if is_first else data.ranks
        own = data.first_read(scans) if is_first else iter(data.pool_dataloader(scans, ranks))
        while visited := [found for found in ranks.gather(self._visit(next(own, None), visit, seed)) if found]:
            for results, scans_done in visited:
                yield from results
                self._advance(scans_done)

    def _visit(self, batch: Batch | None, visit: Callable[[View], T], seed: int) -> tuple[list[T], int] | None:
        """One result, or none for a batch with nothing left to label, and how many scans end in the batch."""
        if batch is None:
            return None
        batch = batch.to(self._predictor.module.device, non_blocking=True)
        # A strategy may use torch's global stream, as dropout does, and still repeat exactly.
        torch.manual_seed(seed_for(seed, *(tile.name for tile in batch.tiles)))
        voxels = Voxels.partition(batch, self.voxel_size, without=batch.labelled)
        results = [visit(View(batch, voxels, self._predictor, seed))] if len(voxels) else []
        return results, sum(tile.is_last for tile in batch.tiles)
