"""What a strategy is, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import Protocol, TypeVar

from jaxtyping import Float, Int
from torch import Tensor

from select_lightning.core.scan import Pick
from select_lightning.strategies.shortlist import Shortlist
from select_lightning.strategies.view import View

T = TypeVar("T")


class Need(Enum):
    """What a strategy cannot work without. Needs are checked before training."""

    MODEL = auto()
    BACKBONE_DROPOUT = auto()


class Pool(Protocol):
    """The training scans during one round."""

    @property
    def class_counts(self) -> Int[Tensor, " classes"]:
        """The points labelled in earlier rounds, by class."""

    def map(self, visit: Callable[[View], T]) -> Iterator[T]:
        """Visit the scans a batch at a time, in the round's order. A batch is run when its result is asked for."""

    def affords(self, pick: Pick) -> bool:
        """False for a pick larger than the round's whole allowance, which the budget passes over."""


class QueryStrategy(ABC):
    """Decides what to label next. It keeps no state between rounds."""

    @property
    def needs(self) -> frozenset[Need]:
        return frozenset({Need.MODEL})

    @abstractmethod
    def select(self, pool: Pool, per_scan: int) -> Iterator[Pick]:
        """Yield up to `per_scan` picks for each scan. The budget stops asking at the first that does not fit."""


class Scorer(QueryStrategy):
    """A strategy that gives each voxel a score and takes each scan's highest."""

    @abstractmethod
    def score(self, view: View) -> Float[Tensor, " voxels"]:
        """One score for each of `view.voxels`. Higher means label sooner."""

    def select(self, pool: Pool, per_scan: int) -> Iterator[Pick]:
        def best_of(view: View) -> Shortlist:
            scores = self.score(view)
            chosen = view.voxels.best(scores, per_scan)
            return view.shortlist(view.voxels[chosen], score=scores[chosen])

        for own in scan_by_scan(pool, best_of):
            yield from own.take(own.best(per_scan)).picks()


def scan_by_scan(pool: Pool, visit: Callable[[View], Shortlist]) -> Iterator[Shortlist]:
    """One shortlist for each scan, as soon as its last tile has been visited."""
    waiting: list[Shortlist] = []
    for found, last in pool.map(lambda view: (visit(view), view.batch.tiles[-1])):
        ready = list(Shortlist.joined([*waiting, found]).by_scan())
        waiting = [ready.pop()] if ready and ready[-1].scans[0] == last.scan and not last.is_last else []
        yield from ready
    yield from waiting
