"""picks.csv and rounds.csv."""

from collections.abc import Sequence

from select_lightning.active import Round
from select_lightning.core.scan import IGNORE
from select_lightning.formats.table import table_text
from select_lightning.labels import LabelTable


def picks_csv(labels: LabelTable, classes: Sequence[str]) -> str:
    name_of = {IGNORE: "ignore", **dict(enumerate(classes))}
    rows = ((round_number, scan, point, name_of[label]) for round_number, scan, point, label in labels.rows())
    return table_text(("round", "scan", "point", "label"), rows)


def rounds_table(history: Sequence[Round], classes: Sequence[str]) -> tuple[list[str], list[list[float | None]]]:
    """The header and the rows. A score is None until the round has been validated, and for an absent class."""
    rows = []
    for entry in history:
        scores = [entry.scores.miou, *entry.scores.iou.values()] if entry.scores else [None] * (1 + len(classes))
        bought = [entry.number, entry.epoch, entry.voxels, entry.points, entry.total_points]
        rows.append([*bought, *(score and round(score, 4) for score in scores)])
    return ["round", "epoch", "voxels", "points", "total_points", "miou", *classes], rows


def rounds_csv(history: Sequence[Round], classes: Sequence[str]) -> str:
    return table_text(*rounds_table(history, classes))
