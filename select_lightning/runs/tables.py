"""picks.csv and rounds.csv."""

from collections.abc import Iterator, Sequence

from select_lightning.active import Round
from select_lightning.core.parallel import in_batches
from select_lightning.formats.table import table_cell, table_text
from select_lightning.labels.table import GIVEN, LabelTable


def picks_csv(labels: LabelTable, classes: Sequence[str]) -> Iterator[bytes]:
    """In pieces, since people may have painted millions of points."""
    names, scans = [*map(table_cell, classes), "ignore"], {scan: table_cell(scan) for scan in labels.scans}
    yield b"round,scan,point,label\n"
    for rows in in_batches(labels.rows(), 1 << 16):
        lines = (
            f"{'' if number == GIVEN else number},{scans[scan]},{point},{names[label]}\n"
            for number, scan, point, label in rows
        )
        yield "".join(lines).encode()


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
