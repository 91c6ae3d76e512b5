"""Which of a file's labels are taken. An old file must not undo a correction."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from select_lightning.core.errors import InputError
from select_lightning.labels.answers.database import NO_ANSWER, NO_FILE, UNKNOWN_FILE, Database, Ints

SCAN_FILES, OTHER_RUN = -2, -3
"""In the place of an export's number: sources that are read again at every start."""


class Labels(NamedTuple):
    """For some points of one scan."""

    scan: str
    points: Ints
    labels: Ints
    file: int = UNKNOWN_FILE
    """The export that they were written in."""
    source: str = ""
    """For messages."""


def merge(database: Database, files: Iterable[Labels], person: str) -> Counter[str]:
    """A point's label is taken unless the same export has held it before. A file without a number may be any export.

    The scans' files and another run only fill gaps, and update what they gave themselves.
    """
    outcome, first = Counter[str](), None
    for scan, points, all_labels, file, source in files:
        answer = None
        for group, places, chosen in database.groups(scan, points):
            labels, held_before = all_labels[chosen], np.zeros(len(places), bool)
            standing = np.tile([[NO_ANSWER], [NO_FILE], [0]], group.size)
            for part in database.parts(group):
                if part.counts:
                    standing[0, part.places], standing[1:, part.places] = part.labels, [[part.file], [part.answer]]
                if part.file == file or (file == UNKNOWN_FILE and part.file > UNKNOWN_FILE):
                    held_before |= np.isin(
                        places << 16 | labels - NO_ANSWER, part.places << 16 | part.labels - NO_ANSWER
                    )
            current, of_file, of_answer = standing[:, places]
            differs, is_open = labels != current, current == NO_ANSWER
            taken = differs & (is_open | (of_file == file)) if file < NO_FILE else ~held_before
            if first and len(clash := np.flatnonzero(taken & differs & (of_answer >= first))):
                raise InputError(
                    f"{source} gives point {points[chosen[clash[0]]]} of {scan} a second, different class. Keep one."
                )
            outcome["answered" if group.number > 0 else "given"] += int((taken & is_open).sum())
            outcome["corrected"] += int((taken & differs & ~is_open).sum())
            outcome["known"] += int((~differs).sum())
            outcome["outdated"] += int((differs & ~taken).sum())
            if taken.any():
                answer = answer or database.begin_answer(person, file)
                first = first or answer
                database.add_part(answer, group, places[taken], labels[taken])
    return outcome
