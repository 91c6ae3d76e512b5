"""This process's share of the work when a run has several devices."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Self, TypeVar

import torch
import torch.distributed as dist
from lightning.pytorch import Trainer

from select_lightning.core.errors import InputError

T = TypeVar("T")
LONGEST_WAIT = timedelta(days=14)


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    count: int = 1

    @classmethod
    def of(cls, trainer: Trainer | None) -> Self:
        return cls(trainer.global_rank, trainer.world_size) if trainer else cls()

    def share(self, items: list[T]) -> list[T]:
        """Every item goes to exactly one rank."""
        return items[self.rank :: self.count]

    def equal_share(self, items: list[T]) -> list[T]:
        """The first items are repeated until every rank has as many, or one would wait for ever for the others."""
        return self.share([items[index % len(items)] for index in range(len(items) + -len(items) % self.count)])

    def gather(self, value: T) -> list[T]:
        if self.count == 1:
            return [value]
        values = [value] * self.count
        dist.all_gather_object(values, value)
        return values

    @contextmanager
    def waiting_for_first(self) -> Iterator[None]:
        """For work that the first rank does alone. It may outlast the process group's timeout of 30 minutes."""
        if self.count == 1:
            yield
            return
        patient = dist.new_group(backend="gloo", timeout=LONGEST_WAIT)
        yield
        try:
            dist.barrier(patient)
        except RuntimeError:
            raise InputError("Another process of this run has stopped. The first one's output says why.") from None
        dist.destroy_process_group(patient)

    def agree_on_statistics(self, module: torch.nn.Module) -> None:
        """Each rank's norms have seen other scans. Left so, a pick would depend on the rank that scored it."""
        if self.count > 1:
            for buffer in module.buffers():
                dist.broadcast(buffer, src=0)
