from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import torch
from numpy.typing import NDArray

from select_lightning.core.errors import InputError
from select_lightning.core.scan import Pick
from select_lightning.strategies.strategy import Need, Pool, QueryStrategy
from select_lightning.strategies.view import View


class Replay(QueryStrategy):
    """Another run's labels, round by round and round 0 included. It buys nothing, so no budget applies."""

    def __init__(self, picks: str) -> None:
        """
        Args:
            picks: A picks.csv, or a run folder. That of people gives its answers as they stand.
        """
        self.path = picks
        self._rounds: dict[int, dict[str, dict[int, int]]] = {}

    @property
    def needs(self) -> frozenset[Need]:
        return frozenset()

    def follow(self, entries: Iterable[tuple[int, str, NDArray[Any], NDArray[Any]]]) -> None:
        """Each is a round, a scan, some of its points and their labels."""
        self._rounds = {}
        for number, scan, points, labels in entries:
            of_point = self._rounds.setdefault(number, {}).setdefault(scan, {})
            of_point |= zip(points.tolist(), labels.tolist(), strict=True)

    def select(self, pool: Pool, per_scan: int) -> Iterator[Pick]:
        wanted = self._rounds.get(pool.round_number, {})
        left = {(scan, point) for scan, own in wanted.items() for point in own}

        def regrouped(view: View) -> list[Pick]:
            rows, members = view.raw_points(view.voxels).cpu(), [len(part.voxels.points) for part in view.parts()]
            asked = (torch.tensor(list(wanted.get(part.tile.scan, ())), dtype=torch.long) for part in view.parts())
            kept = torch.cat(list(map(torch.isin, rows.split(members), asked)))
            return view.picks(view.voxels.where(kept.to(view.voxels.points.device)))

        for picks in pool.map(regrouped) if wanted else ():
            for pick in picks:
                left.difference_update((pick.scan, point) for point in pick.points.tolist())
                yield replace(pick, answers=torch.tensor([wanted[pick.scan][point] for point in pick.points.tolist()]))
        if left:
            scan, point = min(left)
            raise InputError(
                f"{self.path} names point {point} of {scan}, which that scan lacks here. Use that run's data."
            )
