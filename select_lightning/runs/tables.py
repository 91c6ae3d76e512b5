"""picks.csv, rounds.csv and summary.json."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from select_lightning.active import Round
from select_lightning.core.parallel import in_batches
from select_lightning.io.files import replace_text, replacing
from select_lightning.io.run_files import RunFiles
from select_lightning.io.table import table_cell, table_text
from select_lightning.labels.table import GIVEN, LabelTable
from select_lightning.training import checkpoints


def write_picks(files: RunFiles, labels: LabelTable, classes: Sequence[str]) -> None:
    with replacing(files.picks) as stream:
        stream.writelines(picks_csv(labels, classes))


def write_progress(files: RunFiles, history: Sequence[Round], classes: Sequence[str], summary: dict[str, Any]) -> None:
    replace_text(files.rounds, rounds_csv(history, classes))
    replace_text(files.summary, json.dumps(summary, indent=2) + "\n")


def write_tables_of(path: Path, files: RunFiles) -> None:
    """For a run from Python, which leaves only its checkpoint."""
    checkpoint = checkpoints.read(path)
    if summary := checkpoint[checkpoints.SECTION].get("summary"):
        data, query = checkpoint["ActiveDataModule"], checkpoint["callbacks"]["ActiveQueryCallback"]
        (labels := LabelTable(data["surveys"]["training"]["scans"])).load_state_dict(data["labels"])
        write_picks(files, labels, data["classes"])
        write_progress(files, [Round.from_state(state) for state in query["history"]], data["classes"], summary)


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
    rows, answers = [], 0
    for entry in history:
        scores = [entry.scores.miou, *entry.scores.iou.values()] if entry.scores else [None] * (1 + len(classes))
        bought = [entry.number, entry.epoch, entry.voxels, entry.points, entry.total_points]
        answers += entry.voxels - entry.unanswered
        rows.append([*bought, *(score and round(score, 4) for score in scores), answers])
    return ["round", "epoch", "voxels", "points", "total_points", "miou", *classes, "total_answers"], rows


def rounds_csv(history: Sequence[Round], classes: Sequence[str]) -> str:
    return table_text(*rounds_table(history, classes))
