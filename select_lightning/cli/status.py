"""select-lightning status"""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table

from select_lightning.core.errors import InputError
from select_lightning.io.run_files import RunFiles
from select_lightning.io.table import read_table
from select_lightning.labels.answers.store import AnswerStore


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
        header = [
            "Round",
            "Voxels asked",
            "answered",
            "outstanding",
            "Points asked",
            "outstanding",
            "Scans outstanding",
        ]
        _show(
            header,
            ([number, asked, asked - left, left, *rest] for number, asked, left, *rest in store.progress_by_round()),
        )
        names = [*store.classes, "cannot tell"]
        counts = Counter({(number, names[label]): points for (number, label), points in store.totals().items()})
        _show_classes(names, counts, store.rounds)
    elif files.picks.exists():
        rows = read_table(files.picks, ("round", "label"))
        counts = Counter((int(number) if number else None, label) for _, (number, label) in rows)
        rounds = max((number + 1 for number, _ in counts if number is not None), default=0)
        _show_classes(sorted({label for _, label in counts}), counts, rounds)


def _show_classes(names: Sequence[str], counts: Counter[tuple[int | None, str]], rounds: int) -> None:
    columns: dict[int | None, str] = {number: f"Round {number}" for number in range(rounds)}
    if any(number is None for number, _ in counts):
        columns[None] = "Given"
    table = ([name, *(points := [counts[number, name] for number in columns]), sum(points)] for name in names)
    _show(["Points labelled", *columns.values(), "All"], table)


def _show(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(header[0], *(Column(name, justify="right") for name in header[1:]), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row))
    Console(markup=False, emoji=False, width=10_000).print(table, "")
