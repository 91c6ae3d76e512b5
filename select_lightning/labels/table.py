"""Every label bought so far, as one flat table."""

from collections.abc import Iterable, Iterator, Sequence

import torch
from jaxtyping import Int
from torch import Tensor

from select_lightning.core.scan import IGNORE, Batch, Pick

_COLUMNS = ("round", "scan", "point", "label")


class LabelTable:
    """Rows of (round, scan, point, label) in the order bought. Memory follows the labels, not the data set."""

    def __init__(self, scans: Sequence[str]) -> None:
        self.scans = list(scans)
        self._number_of = {scan: number for number, scan in enumerate(scans)}
        self.load_rows(())

    def __len__(self) -> int:
        return len(self._columns["point"])

    def add(self, round_number: int, picks: Sequence[Pick], labels: Int[Tensor, " points"]) -> None:
        """Record a round's answers: all of them, or none if a point would be labelled twice."""
        if not picks:
            return
        scans = torch.tensor([self._number_of[pick.scan] for pick in picks])
        new = {
            "round": torch.full_like(labels, round_number),
            "scan": scans.repeat_interleave(torch.tensor([len(pick.points) for pick in picks])),
            "point": torch.cat([pick.points for pick in picks]),
            "label": labels,
        }
        self._keep({name: torch.cat([self._columns[name], new[name].int()]) for name in _COLUMNS})

    def count(self, scan: str) -> int:
        number = self._number_of[scan]
        return self._scan_starts[number + 1] - self._scan_starts[number]

    def of_scan(self, scan: str) -> tuple[Int[Tensor, " labelled"], Int[Tensor, " labelled"]]:
        """The labelled points of one scan, and their labels."""
        number = self._number_of[scan]
        rows = self._by_scan[self._scan_starts[number] : self._scan_starts[number + 1]]
        return self._columns["point"][rows].long(), self._columns["label"][rows].long()

    def of_batch(self, batch: Batch) -> tuple[Int[Tensor, " labelled"], Int[Tensor, " labelled"]]:
        """The labelled points of a batch, as indices into it, and their labels."""
        points, labels = [], []
        for scan, start, size in zip(batch.scans, batch.starts, batch.sizes, strict=True):
            own, classes = self.of_scan(scan)
            if batch.raw_index is not None:
                rows = batch.raw_index[start : start + size]
                place = torch.searchsorted(rows, own).clamp(max=size - 1)
                own, classes = place[here := rows[place] == own], classes[here]
            points.append(own + start)
            labels.append(classes)
        return torch.cat(points), torch.cat(labels)

    def class_counts(self, classes: int) -> Int[Tensor, " classes"]:
        labels = self._columns["label"]
        return labels[labels != IGNORE].bincount(minlength=classes)

    def rows(self) -> Iterator[tuple[int, str, int, int]]:
        for round_number, scan, point, label in zip(*(self._columns[name].tolist() for name in _COLUMNS), strict=True):
            yield round_number, self.scans[scan], point, label

    def load_rows(self, rows: Iterable[tuple[int, str, int, int]]) -> None:
        """Replace the table by what `rows` would yield."""
        values = torch.tensor(
            [(number, self._number_of[scan], *rest) for number, scan, *rest in rows], dtype=torch.int32
        )
        self._keep(
            {name: column.clone() for name, column in zip(_COLUMNS, values.view(-1, len(_COLUMNS)).T, strict=True)}
        )

    def state_dict(self) -> dict[str, Tensor]:
        return dict(self._columns)

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._keep({name: state[name] for name in _COLUMNS})

    def _keep(self, columns: dict[str, Tensor]) -> None:
        scan, point = columns["scan"].long(), columns["point"].long()
        ordered, by_scan = (scan << 32 | point).sort()
        repeated = by_scan[1:][ordered.diff() == 0]
        if len(repeated):
            row = int(repeated[0])
            raise ValueError(f"Point {int(point[row])} of scan {self.scans[int(scan[row])]} was picked twice.")
        self._columns, self._by_scan = columns, by_scan
        self._scan_starts: list[int] = torch.searchsorted(ordered, torch.arange(len(self.scans) + 1) << 32).tolist()
