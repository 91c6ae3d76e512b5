"""What a strategy is, and what it is given."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Any, Protocol, Self, TypeVar

from jaxtyping import Float, Int
from torch import Generator, Tensor

from select_lightning.core.described import Described
from select_lightning.core.scan import Pick
from select_lightning.extras import Extra
from select_lightning.strategies.shortlist import Shortlist
from select_lightning.strategies.view import View

T = TypeVar("T")


class Need(Enum):
    """What a strategy cannot work without. Needs are checked before training."""

    MODEL = auto()
    BACKBONE_DROPOUT = auto()
    POSES = auto()


class Pool(Protocol):
    """The training scans during one round."""

    @property
    def round_number(self) -> int: ...

    @property
    def allowance(self) -> float:
        """The points that this round may buy."""

    @property
    def answers(self) -> float:
        """The picks that this round may make."""

    @property
    def scans(self) -> Sequence[str]:
        """In the order recorded."""

    @property
    def class_counts(self) -> Int[Tensor, " classes"]:
        """The points labelled in earlier rounds, by class."""

    def map(self, visit: Callable[[View], T], recorded_order: bool = False) -> Iterator[T]:
        """Visit the scans a batch at a time, in the round's order. A batch is run when its result is asked for."""

    def map_labelled(self, visit: Callable[[View], T]) -> Iterator[T]:
        """Visit the scans that have labels. These views' `voxels` are the labelled ones."""

    def split(self, size: int) -> Sequence[Self]:
        """Random groups of equal size, and of at most `size` scans."""

    def affords(self, pick: Pick) -> bool:
        """False for a pick larger than the round's whole allowance, which the budget passes over."""

    def generator(self) -> Generator:
        """A CPU generator that depends only on the run's seed, the round and these scans."""

    def pose(self, scan: str) -> Float[Tensor, "4 4"]:
        """From a view's coordinates to those of the scan's sequence."""

    def pseudo_labelled(self, scan: str) -> Int[Tensor, " points"]:
        """The rows of the raw file that the last round pseudo-labelled."""


class QueryStrategy(Described, ABC):
    """Decides what to label next. It keeps no state between rounds."""

    defaults: Mapping[str, Any] = {}
    """The rest of its method, as settings by their dotted keys. They apply wherever the user has not chosen."""

    def extras(self) -> list[Extra]:
        """What it adds to training that has no setting."""
        return []

    def require_fitting(self, extras: Sequence[Extra]) -> None:
        """Refuse to run beside training that would contradict it."""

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

    def shortlist(self, view: View, count: int) -> Shortlist:
        """The best of each scan in a view, with their `score`."""
        return view.best(self.score(view), count)

    def select(self, pool: Pool, per_scan: int) -> Iterator[Pick]:
        for candidates in scan_by_scan(pool, lambda view: self.shortlist(view, per_scan)):
            yield from candidates.take(candidates.best(per_scan)).picks()

    def select_across(self, pool: Pool, per_scan: int | None) -> Iterator[Pick]:
        """The best of all scans first, as many as the allowance could pay for. `per_scan` None sets no quota."""
        wanted = int(min(pool.allowance, pool.answers, len(pool.scans) * (per_scan or math.inf)))
        count = min(per_scan or wanted, wanted)
        kept: list[Shortlist] = []
        held = 0
        for candidates in scan_by_scan(pool, lambda view: self.shortlist(view, count)):
            kept.append(candidates.take(candidates.best(count)))
            if (held := held + len(kept[-1])) > 2 * wanted:
                kept, held = [_best_of(kept, wanted)], wanted
        yield from _best_of(kept, wanted).picks()


def scan_by_scan(pool: Pool, visit: Callable[[View], Shortlist]) -> Iterator[Shortlist]:
    """One shortlist for each scan, as soon as its last tile has been visited."""
    waiting: list[Shortlist] = []
    for found, last in pool.map(lambda view: (visit(view), view.batch.tiles[-1])):
        ready = list(Shortlist.joined([*waiting, found]).by_scan())
        waiting = [ready.pop()] if ready and ready[-1].scans[0] == last.scan and not last.is_last else []
        yield from ready
    yield from waiting


def _best_of(parts: list[Shortlist], count: int) -> Shortlist:
    joined = Shortlist.joined(parts)
    return joined.take(joined.best(count)) if parts else joined
