"""select-lightning status"""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Sequence

from select_lightning.answers.store import AnswerStore, Row
from select_lightning.core.errors import InputError
from select_lightning.core.run_files import RunFiles
from select_lightning.formats.table import read_table


def run(options: Namespace) -> None:
    files = RunFiles(options.run_dir)
    if not (files.summary.exists() or files.answers.exists()):
        raise InputError(f"{files.path} holds no run. Name the run_dir of a fit.")
    if files.summary.exists():
        summary = files.summarised()
        score = "" if summary["miou"] is None else f", mIoU {summary['miou']:.1f}"
        print(f"Status: {summary['status']}, after {summary['epochs']} epochs{score}\n")
    if files.answers.exists():
        store = AnswerStore(files.answers)
        rows, names = store.rows(), [*store.classes, "cannot tell"]
        _show_rounds(rows, store.rounds)
        _show_classes(
            names, Counter((row.round, names[row.label]) for row in rows if row.label is not None), store.rounds
        )
    elif files.picks.exists():
        counts = Counter((int(number), label) for _, (number, label) in read_table(files.picks, ("round", "label")))
        _show_classes(
            sorted({label for _, label in counts}), counts, max((number + 1 for number, _ in counts), default=0)
        )


def _show_rounds(rows: list[Row], rounds: int) -> None:
    table = []
    for number in range(rounds):
        asked = [row for row in rows if row.round == number]
        still_open = [row for row in asked if row.label is None]
        voxels, open_voxels = (len({row.request for row in own}) for own in (asked, still_open))
        scans = len({row.scan for row in still_open})
        table.append([number, voxels, voxels - open_voxels, open_voxels, len(asked), len(still_open), scans])
    _show(
        ["Round", "Voxels asked", "answered", "outstanding", "Points asked", "outstanding", "Scans outstanding"], table
    )


def _show_classes(names: Sequence[str], counts: Counter[tuple[int, str]], rounds: int) -> None:
    table = ([name, *(own := [counts[number, name] for number in range(rounds)]), sum(own)] for name in names)
    _show(["Points labelled", *(f"Round {number}" for number in range(rounds)), "All"], table)


def _show(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = [header, *([f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows)]
    first, *others = (max(map(len, column)) for column in zip(*table, strict=True))
    for name, *cells in table:
        print(name.ljust(first), *map(str.rjust, cells, others), sep="  ")
    print()
