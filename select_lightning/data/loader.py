"""Reading batches in worker processes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from lightning.pytorch.utilities import suggested_max_num_workers
from torch.utils.data import DataLoader, Dataset, Sampler

from select_lightning.core.errors import InputError
from select_lightning.core.parallel import in_batches
from select_lightning.core.scan import Batch
from select_lightning.core.tile import Tile
from select_lightning.data.source import TileSource


@dataclass
class _BatchReader(Dataset[Batch | Exception]):
    source: TileSource

    def __getitem__(self, tiles: list[Tile]) -> Batch | Exception:
        try:
            return self.source.batch(tiles)
        except (InputError, OSError) as error:
            # Raised in a worker, the message would come back wrapped in the worker's traceback.
            return error


@dataclass
class _Batches(Sampler[list[Tile]]):
    order: Callable[[], list[Tile]]
    size: int

    def __iter__(self) -> Iterator[list[Tile]]:
        return in_batches(self.order(), self.size)

    def __len__(self) -> int:
        return -(-len(self.order()) // self.size)


class ScanLoader:
    """Workers only read files. `order` and `finish` run in the main process, as late as they can.

    So workers never hold labels or an epoch number that could go stale, and Lightning need not reload the loader.
    """

    def __init__(
        self,
        source: TileSource,
        order: Callable[[], list[Tile]],
        finish: Callable[[Batch], Batch],
        batch_size: int,
        workers: int,
    ) -> None:
        self._reader, self._batches, self._finish = _BatchReader(source), _Batches(order, batch_size), finish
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
