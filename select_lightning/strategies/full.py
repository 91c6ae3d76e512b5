from collections.abc import Iterator

from select_lightning.core.scan import Pick
from select_lightning.strategies.strategy import Need, Pool, QueryStrategy


class Full(QueryStrategy):
    """The ceiling: every label from the start, read from the files in each step. It picks nothing."""

    @property
    def needs(self) -> frozenset[Need]:
        return frozenset()

    def select(self, pool: Pool, per_scan: int) -> Iterator[Pick]:
        return iter(())
