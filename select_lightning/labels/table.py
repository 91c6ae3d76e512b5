"""Every label bought so far, as one flat table."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Int
from numpy.typing import NDArray
from torch import Tensor

from select_lightning.core.scan import IGNORE, Batch, Pick

_COLUMNS = ("round", "scan", "point", "label")
GIVEN = -1
"""The round of a label that nobody asked for."""


class Entry(NamedTuple):
    round: int
    scan: str
    points: NDArray[Any]
    labels: NDArray[Any]


class LabelTable:
    """Rows of (round, scan, point, label) in the order bought. Memory follows the labels, not the data set."""

    def __init__(self, scans: Sequence[str]) -> None:
        self.scans = list(scans)
        self._number_of = {scan: number for number, scan in enumerate(scans)}
        self.load(())

    def __len__(self) -> int:
        return len(self._columns["point"])

    def add(self, round_number: int, picks: Sequence[Pick], labels: Int[Tensor, " points"]) -> None:
        """Record a round's answers: all of them, or none if a point would be labelled twice."""
        parts = zip(picks, labels.split([len(pick.points) for pick in picks]), strict=True) if picks else ()
        self.extend(Entry(round_number, pick.scan, pick.points.numpy(), known.numpy()) for pick, known in parts)

    def extend(self, entries: Iterable[Entry]) -> None:
        new = self._as_columns(entries)
        self._keep({name: torch.cat([self._columns[name], new[name]]) for name in _COLUMNS})

    def load(self, entries: Iterable[Entry]) -> None:
        self._keep(self._as_columns(entries))

    def count(self, scan: str) -> int:
        number = self._number_of[scan]
        return self._scan_starts[number + 1] - self._scan_starts[number]

    def of_scan(self, scan: str) -> tuple[Int[Tensor, " labelled"], Int[Tensor, " labelled"]]:
        """The labelled points of one scan, and their labels."""
        number = self._number_of[scan]
        rows = self._by_scan[self._scan_starts[number] : self._scan_starts[number + 1]]
        return self._columns["point"][rows].long(), self._columns["label"][rows].long()

    def rounds_of(self, scan: str, points: NDArray[Any]) -> NDArray[Any]:
        """GIVEN for a point that no round bought."""
        number = self._number_of[scan]
        rows = self._by_scan[self._scan_starts[number] : self._scan_starts[number + 1]]
        known, rounds = (np.append(self._columns[name][rows].numpy(), GIVEN) for name in ("point", "round"))
        place = np.searchsorted(known[:-1], points)
        return np.where(known[place] == points, rounds[place], GIVEN)

    def of_batch(self, batch: Batch) -> tuple[Int[Tensor, " labelled"], Int[Tensor, " labelled"]]:
        """The labelled points of a batch, as indices into it, and their labels."""
        points, labels = [], []
        for scan, start, size in zip(batch.scans, batch.starts, batch.sizes, strict=True):
            values, classes = self.of_scan(scan)
            if batch.raw_index is not None:
                rows = batch.raw_index[start : start + size]
                place = torch.searchsorted(rows, values).clamp(max=size - 1)
                values, classes = place[here := rows[place] == values], classes[here]
            points.append(values + start)
            labels.append(classes)
        return torch.cat(points), torch.cat(labels)

    def class_counts(self, classes: int) -> Int[Tensor, " classes"]:
        labels = self._columns["label"]
        return labels[labels != IGNORE].bincount(minlength=classes)

    def rows(self) -> Iterator[tuple[int, str, int, int]]:
        for chunk in zip(*(self._columns[name].split(1 << 16) for name in _COLUMNS), strict=True):
            for round_number, scan, point, label in zip(*(column.tolist() for column in chunk), strict=True):
                yield round_number, self.scans[scan], point, label

    def state_dict(self) -> dict[str, Tensor]:
        return dict(self._columns)

    def load_state_dict(
        self, state: dict[str, Tensor], scans: Sequence[str] | None = None, classes: Sequence[int | None] | None = None
    ) -> None:
        """For a run that has grown: the `scans` of that time, and today's index of each of its classes.

        Rows whose scan or class is gone are dropped.
        """
        columns, gone = {name: state[name] for name in _COLUMNS}, IGNORE - 1
        if scans is not None:
            columns["scan"] = torch.tensor([self._number_of.get(scan, gone) for scan in scans]).int()[state["scan"]]
        if classes is not None:
            columns["label"] = torch.tensor([*(gone if new is None else new for new in classes), IGNORE]).int()[
                state["label"]
            ]
        kept = (columns["scan"] != gone) & (columns["label"] != gone)
        self._keep({name: column[kept] for name, column in columns.items()})

    def _as_columns(self, entries: Iterable[Entry]) -> dict[str, Tensor]:
        rounds, scans, points, labels = list(zip(*entries, strict=True)) or [()] * 4
        sizes, none = np.array([len(rows) for rows in points], int), np.zeros(0, int)
        columns = (
            *(np.repeat(values, sizes) for values in (rounds, [self._number_of[scan] for scan in scans])),
            *(np.concatenate([none, *values]) for values in (points, labels)),
        )
        return {name: torch.from_numpy(column).int() for name, column in zip(_COLUMNS, columns, strict=True)}

    def _keep(self, columns: dict[str, Tensor]) -> None:
        scan, point = columns["scan"].long(), columns["point"].long()
        ordered, by_scan = (scan << 32 | point).sort()
        repeated = by_scan[1:][ordered.diff() == 0]
        if len(repeated):
            row = int(repeated[0])
            raise ValueError(f"Point {int(point[row])} of scan {self.scans[int(scan[row])]} was picked twice.")
        self._columns, self._by_scan = columns, by_scan
        self._scan_starts: list[int] = torch.searchsorted(ordered, torch.arange(len(self.scans) + 1) << 32).tolist()
