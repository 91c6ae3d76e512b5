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
from select_lightning.training.loader import in_batches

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
        data, ranks, seed = self._data, self._data.ranks, seed_for(self._data.seed, "round", self.round_number)
        scans, size = shuffled(data.train_scans, seed), data.batch_size
        batches = in_batches(scans, size)
        own = iter(data.pool_dataloader([scan for batch in ranks.share(batches) for scan in batch]))
        for done in range(0, len(scans), size * ranks.count):
            batch = next(own, None)
            for results in ranks.gather(self._visit(batch, visit, seed) if batch else []):
                yield from results
            self._advance(min(size * ranks.count, len(scans) - done))

    def _visit(self, batch: Batch, visit: Callable[[View], T], seed: int) -> list[T]:
        """One result, or none for a batch with nothing left to label."""
        batch = batch.to(self._predictor.module.device, non_blocking=True)
        # A strategy may use torch's global stream, as dropout does, and still repeat exactly.
        torch.manual_seed(seed_for(seed, *batch.scans))
        voxels = Voxels.partition(batch, self.voxel_size, without=batch.labelled)
        return [visit(View(batch, voxels, self._predictor, seed))] if len(voxels) else []
