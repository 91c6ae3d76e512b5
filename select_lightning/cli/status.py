"""select-lightning status"""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table

from select_lightning.core.errors import InputError
from select_lightning.io.run_files import RunFiles
from select_lightning.io.table import read_table
from select_lightning.labels.answers.accuracy import Estimate, accuracy_curve
from select_lightning.labels.answers.store import AnswerStore

MOST_ROUNDS = 12
"""More would not fit side by side."""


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
            "Questions asked",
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
        _show_accuracy(accuracy_curve(store))
    elif files.picks.exists():
        rows = read_table(files.picks, ("round", "label"))
        counts = Counter((int(number) if number else None, label) for _, (number, label) in rows)
        rounds = max((number + 1 for number, _ in counts if number is not None), default=0)
        _show_classes(sorted({label for _, label in counts}), counts, rounds)


def _show_accuracy(curve: Sequence[Estimate]) -> None:
    if curve:
        rows = (
            [point.answers, point.checks, f"{point.accuracy:.0%}", f"{point.low:.0%} to {point.high:.0%}"]
            for point in curve[:: -(len(curve) // 10 + 1)][::-1]
        )
        _show(["Answers", "Spot checks", "Estimated accuracy", "95% interval"], rows)


def _show_classes(names: Sequence[str], counts: Counter[tuple[int | None, str]], rounds: int) -> None:
    shown = rounds if rounds <= MOST_ROUNDS else 0
    columns: dict[int | None, str] = {number: f"Round {number}" for number in range(shown)}
    if any(number is None for number, _ in counts):
        columns[None] = "Given"
    totals = Counter[str]()
    for (_, name), points in counts.items():
        totals[name] += points
    table = ([name, *(counts[number, name] for number in columns), totals[name]] for name in names)
    _show(["Points labelled", *columns.values(), "All"], table)


def _show(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(header[0], *(Column(name, justify="right") for name in header[1:]), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row))
    Console(markup=False, emoji=False, width=10_000).print(table, "")
