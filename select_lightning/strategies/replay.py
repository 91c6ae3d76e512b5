from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from select_lightning.answers.store import AnswerStore
from select_lightning.core.errors import InputError
from select_lightning.core.run_files import RunFiles
from select_lightning.core.scan import IGNORE, Pick
from select_lightning.core.words import spoken
from select_lightning.formats.table import read_table, whole_number
from select_lightning.strategies.strategy import Need, Pool, QueryStrategy
from select_lightning.strategies.view import View


class Replay(QueryStrategy):
    """Another run's labels, round by round and round 0 included. It buys nothing, so no budget applies."""

    def __init__(self, picks: str) -> None:
        """
        Args:
            picks: A picks.csv, or a run folder. That of people gives its answers as they stand.
        """
        path = Path(picks).expanduser()
        run = RunFiles(path)
        self.store = AnswerStore(run.answers) if run.answers.is_file() else None
        self.path = run.answers if self.store else run.picks if path.is_dir() else path
        self._rounds: dict[int, dict[str, dict[int, int]]] = {}

    @property
    def needs(self) -> frozenset[Need]:
        return frozenset()

    def load(self, scans: Sequence[str], classes: Sequence[str], queries: int | None) -> None:
        """Read the file, and refuse one that this run cannot follow. Without `queries`, all is round 0."""
        index_of = {"ignore": IGNORE, **{spoken(name): index for index, name in enumerate(classes)}}
        known, seen, self._rounds = set(scans), set(), {}
        for line, (number, scan, point, label) in self._lines():
            round_number, row = (
                whole_number(number, "round", self.path, line),
                whole_number(point, "point", self.path, line),
            )
            round_number *= queries is not None
            problems = {
                f"scan {scan!r} is not in data.train_split. Use that run's data and split": scan not in known,
                f"class {label!r} is not the data set's. Use that run's data set": spoken(label) not in index_of,
                f"round {round_number} would never come. Raise query.rounds or trainer.max_epochs": round_number
                > (queries or 0),
                f"point {row} of {scan} is there twice. Remove one": (scan, row) in seen,
            }
            if problem := next((text for text, found in problems.items() if found), None):
                raise InputError(f"{self.path}, line {line}: {problem}.")
            seen.add((scan, row))
            self._rounds.setdefault(round_number, {}).setdefault(scan, {})[row] = index_of[spoken(label)]
        if 0 not in self._rounds:
            raise InputError(f"{self.path} has no round 0 to start from. Name a run's whole picks.csv.")

    def _lines(self) -> Iterator[tuple[int, list[str]]]:
        if not self.store:
            return read_table(self.path, ("round", "scan", "point", "label"))
        names, rows = [*self.store.classes, "ignore"], self.store.rows()
        return enumerate(
            ([str(row.round), row.scan, str(row.point), names[row.label]] for row in rows if row.label is not None), 1
        )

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
