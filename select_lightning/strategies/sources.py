"""Two choices for `query.strategy` that pick nothing. They name where the labels come from instead."""

from collections.abc import Iterator

from select_lightning.core.scan import Pick
from select_lightning.strategies.strategy import Pool, QueryStrategy


class Full(QueryStrategy):
    """The ceiling: every label from the start, read from the files in each step."""

    def select(self, pool: Pool, per_scan: int) -> Iterator[Pick]:
        return iter(())


class Replay(QueryStrategy):
    """Another run's labels, round by round and round 0 included. It buys nothing, so no budget applies."""

    def __init__(self, picks: str) -> None:
        """
        Args:
            picks: A picks.csv, or a run folder. That of people gives its answers as they stand.
        """
        self.picks = picks

    select = Full.select
