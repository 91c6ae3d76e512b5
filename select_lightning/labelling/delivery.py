"""Labels read from files, checked against the scans and the requests before any of them is stored."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from select_lightning.core.errors import InputError
from select_lightning.labelling.scans import ProjectScans
from select_lightning.labels.answers.database import NO_ANSWER, UNKNOWN_FILE, Ints
from select_lightning.labels.answers.merging import Labels
from select_lightning.labels.answers.store import Request

NO_ROUND = -1


def is_same_place(one: NDArray[Any], other: NDArray[Any]) -> NDArray[np.bool_]:
    """Tools save coordinates with as few as six digits."""
    return np.asarray(np.isclose(one, other, rtol=1e-5, atol=0.011).all(axis=1))


@dataclass
class Delivery:
    scans: ProjectScans
    files: list[Labels] = field(default_factory=list)

    @cached_property
    def _requests(self) -> dict[str, list[Request]]:
        found: dict[str, list[Request]] = {}
        for request in self.scans.store.requests():
            found.setdefault(request.scan, []).append(request)
        return found

    def scan_of(self, path: Path) -> str | None:
        """The file's name, with as many of its folders as that takes, says which scan it is."""
        parts = path.absolute().with_suffix("").parts
        names = ("/".join(parts[start:]) for start in range(1, len(parts)))
        return next((name for name in names if name in self.scans.checksums), None)

    def add(self, found: Labels, rounds: Ints | None, xyz: NDArray[Any] | None, where: Callable[[int], str]) -> None:
        """`xyz` is NaN, and a round is NO_ROUND, where the file has none. `where` names one of its rows."""
        scan, points, labels, file, source = found
        if not (has_label := labels != NO_ANSWER).any():
            return

        def refuse(wrong: NDArray[np.bool_], problem: str, remedy: str) -> None:
            if (wrong := wrong & has_label).any():
                row = int(wrong.argmax())
                raise InputError(f"{where(row)}: point {points[row]} of {scan} {problem}. {remedy}")

        shown = self.scans.read(scan)
        exists = shown.rows[shown.places(points).clip(max=len(shown.rows) - 1)] == points
        refuse(~exists, "is not in the scan, or has no coordinates", "Check that the file is for these scans.")
        round_of_row = np.full(len(shown.cloud), NO_ROUND, np.int32)
        for request in self._requests.get(scan, ()):
            round_of_row[request.points] = request.round
        asked_in = round_of_row[rows := np.where(exists, points, 0)]
        is_foreign = file != UNKNOWN_FILE and self.scans.store.codes_of_export(file) is None
        if xyz is not None:
            elsewhere = ~is_same_place(xyz, shown.cloud.xyz(rows)) & ~np.isnan(xyz).all(axis=1)
            unproved = elsewhere & (is_foreign | (asked_in == NO_ROUND))
            refuse(unproved, "has other coordinates in the scan", "Check that the file is for these scans.")
        if rounds is not None and not is_foreign:
            other_round = (asked_in != NO_ROUND) & (rounds != NO_ROUND) & (rounds != asked_in)
            said = f"was asked in another round, but the file says round {rounds[(other_round & has_label).argmax()]}"
            refuse(other_round, said, "Check that the file is from this run.")
        kept = np.flatnonzero(has_label)
        _, first, which = np.unique(points[kept], return_index=True, return_inverse=True)
        has_label[kept] = labels[kept] != labels[kept[first]][which]
        refuse(has_label, "is given a second, different class", "Keep one.")
        self.files.append(Labels(scan, points[kept[first]], labels[kept[first]], file, source))
