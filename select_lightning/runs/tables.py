"""picks.csv and rounds.csv."""

import csv
import io
from collections.abc import Iterable, Sequence
from itertools import chain

from select_lightning.active import Round
from select_lightning.core.scan import IGNORE
from select_lightning.labels import LabelTable


def picks_csv(labels: LabelTable, classes: Sequence[str]) -> str:
    name_of = {IGNORE: "ignore", **dict(enumerate(classes))}
    rows = ((round_number, scan, point, name_of[label]) for round_number, scan, point, label in labels.rows())
    return _csv(("round", "scan", "point", "label"), rows)


def rounds_table(history: Sequence[Round], classes: Sequence[str]) -> tuple[list[str], list[list[float | None]]]:
    """The header and the rows. A score is None until the round has been validated, and for an absent class."""
    rows = []
    for entry in history:
        scores = [entry.scores.miou, *entry.scores.iou.values()] if entry.scores else [None] * (1 + len(classes))
        bought = [entry.number, entry.epoch, entry.voxels, entry.points, entry.total_points]
        rows.append([*bought, *(score and round(score, 4) for score in scores)])
    return ["round", "epoch", "voxels", "points", "total_points", "miou", *classes], rows


def rounds_csv(history: Sequence[Round], classes: Sequence[str]) -> str:
    return _csv(*rounds_table(history, classes))


def as_text(cell: str) -> str:
    """A spreadsheet would run a name that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r", "'")) else cell


def _csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(
        [as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in chain([header], rows)
    )
    return text.getvalue()
