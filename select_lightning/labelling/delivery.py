"""Answers read from files, checked against the requests before any of them is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from select_lightning.answers.store import CANNOT_TELL, Row
from select_lightning.core.errors import InputError


def code_of(label: int | None, classes: Sequence[str]) -> int:
    """The number that a tool shows. Tools fill new fields with 0, so that must mean no answer."""
    return 0 if label is None else len(classes) + 1 if label == CANNOT_TELL else label + 1


def legend(classes: Sequence[str]) -> dict[int, str]:
    return {
        0: "no answer",
        **{code_of(label, classes): name for label, name in [*enumerate(classes), (CANNOT_TELL, "cannot tell")]},
    }


@dataclass
class Delivery:
    classes: list[str]
    asked: dict[str, dict[int, Row]]
    """By scan and point."""
    answers: dict[tuple[str, int], int] = field(default_factory=dict)
    beyond: int = 0
    """Points that were labelled without being asked for."""

    def add(self, row: Row, round_number: int, label: int | None, where: str) -> None:
        if round_number != row.round:
            raise InputError(
                f"{where} says round {round_number}, but point {row.point} of {row.scan} was asked in round "
                f"{row.round}. "
                "Check that the file is from this run."
            )
        if label is not None and self.answers.setdefault((row.scan, row.point), label) != label:
            raise InputError(f"{where} gives point {row.point} of {row.scan} a second, different class. Keep one.")

    def add_codes(
        self, path: Path, scan: str, points: NDArray[Any], codes: NDArray[Any], rounds: NDArray[Any] | None = None
    ) -> None:
        """A tool's labels for some points of a scan. `rounds` is -1 for those that were not requests."""
        asked, label_of = (
            self.asked[scan],
            {code_of(own, self.classes): own for own in (None, CANNOT_TELL, *range(len(self.classes)))},
        )
        codes, wanted = np.nan_to_num(codes), np.isin(points, list(asked))
        if rounds is not None:
            if len(strangers := points[(rounds >= 0) & ~wanted]):
                raise InputError(
                    f"{path} has point {strangers[0]:.0f} as a request, and this run never asked for it. Check the run."
                )
            wanted &= rounds >= 0
        self.beyond += int(np.count_nonzero(codes[~wanted]))
        for place in np.flatnonzero(wanted):
            row = asked[int(points[place])]
            if (code := codes[place].item()) not in label_of:
                raise InputError(
                    f"{path}: point {row.point} has the unknown class {code:g}. "
                    f"Use 1 to {len(self.classes) + 1}, as exported."
                )
            self.add(row, row.round if rounds is None else int(rounds[place]), label_of[code], str(path))
