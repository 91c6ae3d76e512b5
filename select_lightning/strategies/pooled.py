"""Methods whose essence is diversity among a round's picks, and which therefore choose across scans."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice, zip_longest

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from select_lightning.core.errors import require
from select_lightning.core.scan import Pick
from select_lightning.strategies.shortlist import Shortlist
from select_lightning.strategies.strategy import Pool, QueryStrategy, scan_by_scan
from select_lightning.strategies.view import View

SHORTLIST, GROUP = 50, 4096


class Pooled(QueryStrategy):
    """Comparing picks with each other takes quadratic time, so a pool larger than `group` is taken in groups."""

    def __init__(self, group: int = GROUP) -> None:
        require(group >= 1, "query.strategy.group", group, "at least 1")
        self.group = group

    @abstractmethod
    def select_among(self, pool: Pool, per_scan: int) -> Iterator[Pick]:
        """Picks from all of these scans, best first."""

    def select(self, pool: Pool, per_scan: int) -> Iterator[Pick]:
        groups = pool.split(self.group)
        if len(groups) == 1:
            return self.select_among(pool, per_scan)
        each = int(min(pool.allowance / len(groups) + 1, per_scan * self.group))
        ranked = [list(islice(filter(pool.affords, self.select_among(part, per_scan)), each)) for part in groups]
        return filter(None, chain.from_iterable(zip_longest(*ranked)))


def shortlists(pool: Pool, visit: Callable[[View], Shortlist], count: int) -> Shortlist:
    return Shortlist.joined(candidates.take(candidates.best(count)) for candidates in scan_by_scan(pool, visit))


def require_shortlist(size: int) -> int:
    require(size >= 1, "query.strategy.shortlist", size, "at least 1")
    return size


class Quota:
    """Which candidates are still open. A scan's others close once it has been served."""

    def __init__(self, candidates: Shortlist, per_scan: int) -> None:
        self._candidates, self._per_scan, self._served = candidates, per_scan, Counter[str]()
        self._of_scan: dict[str, list[int]] = {}
        for index, scan in enumerate(candidates.scans):
            self._of_scan.setdefault(scan, []).append(index)
        self.open: Bool[Tensor, " candidates"] = torch.ones(len(candidates), dtype=torch.bool)

    def take(self, index: int) -> Pick:
        scan = self._candidates.scans[index]
        self._served[scan] += 1
        self.open[self._of_scan[scan] if self._served[scan] == self._per_scan else index] = False
        return self._candidates.pick(index)

    def highest(self, values: Float[Tensor, " candidates"]) -> int:
        return int(values.masked_fill(~self.open, -torch.inf).argmax())
