"""Reading batches in worker processes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch
from lightning.pytorch.utilities import suggested_max_num_workers
from torch.utils.data import DataLoader, Dataset, Sampler

from select_lightning.core.errors import InputError
from select_lightning.core.scan import Batch
from select_lightning.datasets.dataset import Reader


@dataclass
class BatchReader(Dataset[Batch | Exception]):
    reader: Reader
    voxel_size: float
    with_truth: bool = False

    def read(self, scans: list[str]) -> Batch:
        batch = Batch.of([self.reader.scan(scan) for scan in scans], self.voxel_size)
        if self.with_truth:
            return replace(batch, labels=torch.cat([self.reader.truth(scan) for scan in scans]))
        return batch

    def __getitem__(self, scans: list[str]) -> Batch | Exception:
        try:
            return self.read(scans)
        except (InputError, OSError) as error:
            # Raised in a worker, the message would come back wrapped in the worker's traceback.
            return error


def in_batches(scans: list[str], size: int) -> list[list[str]]:
    return [scans[start : start + size] for start in range(0, len(scans), size)]


@dataclass
class _Batches(Sampler[list[str]]):
    order: Callable[[], list[str]]
    size: int

    def __iter__(self) -> Iterator[list[str]]:
        return iter(in_batches(self.order(), self.size))

    def __len__(self) -> int:
        return len(in_batches(self.order(), self.size))


class ScanLoader:
    """Workers only read files. `order` and `finish` run in the main process, as late as they can.

    So workers never hold labels or an epoch number that could go stale, and Lightning need not reload the loader.
    """

    def __init__(
        self,
        reader: BatchReader,
        order: Callable[[], list[str]],
        finish: Callable[[Batch], Batch],
        batch_size: int,
        workers: int,
    ) -> None:
        self._reader, self._batches, self._finish = reader, _Batches(order, batch_size), finish
        self._length = len(self._batches)
        self._workers = min(workers, self._length, suggested_max_num_workers(1))
        self._loader: DataLoader[Batch | Exception] | None = None

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Batch]:
        if self._loader is None:
            self._loader = DataLoader(
                self._reader,
                sampler=self._batches,
                batch_size=None,
                num_workers=self._workers,
                persistent_workers=self._workers > 0,
                pin_memory=torch.cuda.is_initialized(),
                generator=torch.Generator(),  # or starting the loader would draw from dropout's stream
            )
        for batch in self._loader:
            if isinstance(batch, Exception):
                raise batch
            yield self._finish(batch)

    def stop_workers(self) -> None:
        """Left to the cycle collector, each worker would take five seconds to stop."""
        self._loader = None
