"""The one reader of text: clouds, poses, labels and tables, as scanners, scripts and spreadsheets save them."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from select_lightning.core.errors import InputError
from select_lightning.core.limits import require_few_enough
from select_lightning.core.parallel import in_batches

Line: TypeAlias = tuple[int, str]
"""Its number, and its text."""
DELIMITERS = (";", "\t", "|", ",", None)
HEAD_LINES, _CHUNK_LINES = 200, 50_000
_NO_VALUE = ("", "n/a", "na", "#n/a", "null", "none")


def lines_of(path: Path) -> Iterator[Line]:
    try:
        with path.open(encoding="utf-8-sig") as stream:
            yield from filled(stream)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def filled(lines: Iterable[str], first: int = 1) -> Iterator[Line]:
    """Without the empty ones, which a spreadsheet saves as a row of separators."""
    return ((number, line) for number, line in enumerate(lines, first) if line.strip(' \t\r\n,;|"'))


def is_comment(line: str) -> bool:
    return line.startswith(("# ", "// "))


def is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def cells(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return [cell.strip('"') for cell in line.split()]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def count_numbers(line: str, delimiter: str | None) -> int:
    tidy = (cell.replace(",", ".").replace("\N{MINUS SIGN}", "-").lower() for cell in cells(line, delimiter))
    return sum(is_number(cell) or cell in _NO_VALUE[1:] for cell in tidy)


@dataclass(frozen=True)
class Place:
    """Of a row among the first lines."""

    index: int
    delimiter: str | None
    cells: list[str]


def find_row(head: Sequence[Line], fits: Callable[[str, str | None], bool], start: int = 0) -> Place | None:
    for index, (_, line) in islice(enumerate(head), start, None):
        for delimiter in DELIMITERS:
            if fits(line, delimiter):
                return Place(index, delimiter, cells(line, delimiter))
    return None


def first_numbers(head: Sequence[Line], start: int = 0) -> Place | None:
    """The first row with three numbers."""
    return find_row(head, lambda line, delimiter: not is_comment(line) and count_numbers(line, delimiter) >= 3, start)


def read_columns(lines: Iterable[Line], path: Path) -> tuple[list[NDArray[Any]], NDArray[np.int64]]:
    """From rows of values, laid out as the first is: the columns, numbers where they can be, and each row's line."""
    rows = (row for row in lines if not is_comment(row[1]))
    head = list(islice(rows, HEAD_LINES))
    if (first := first_numbers(head)) is None:
        raise InputError(f"{path} holds no points: no row near its top has three numbers. Export it again, or move it.")
    sample = [cell for _, line in head for cell in cells(line, first.delimiter) if is_number(cell.replace(",", "."))]
    decimal_comma = {mark for cell in sample for mark in ",." if mark in cell} == {","}
    chunks, numbers = list[list[NDArray[Any]]](), []
    for chunk in in_batches(chain(head, rows), _CHUNK_LINES):
        require_few_enough(len(chunks) * _CHUNK_LINES + len(chunk), path)
        chunks.append(_columns(chunk, first, decimal_comma, path))
        numbers.append(np.array([number for number, _ in chunk]))
    columns = [_joined(parts) for parts in zip(*chunks, strict=True)]
    return columns, np.concatenate(numbers)


def without_empty_end(columns: list[NDArray[Any]], least: int) -> list[NDArray[Any]]:
    """A separator at the end of each row is no column."""
    while len(columns) > least and columns[-1].dtype.kind == "f" and np.isnan(columns[-1]).all():
        columns = columns[:-1]
    return columns


def _columns(chunk: list[Line], first: Place, decimal_comma: bool, path: Path) -> list[NDArray[Any]]:
    lines, width = [line for _, line in chunk], len(first.cells)
    for dtype in (str,) if decimal_comma else (float, str):
        try:
            table = np.loadtxt(lines, dtype, comments=None, delimiter=first.delimiter, quotechar='"', ndmin=2)
        except ValueError:
            continue
        if table.shape == (len(lines), width):
            return [column if dtype is float else _numbers_if_all_are(column, decimal_comma) for column in table.T]
    odd = (row for row in chunk if len(cells(row[1], first.delimiter)) != width or row[1].count('"') % 2)
    number, line = next(odd, chunk[0])
    raise InputError(
        f"{path}, line {number} does not have the {width} values of the first row: {line.strip()[:60]!r}. "
        "Mend it or remove it; a row must stand on one line."
    )


def _numbers_if_all_are(column: NDArray[np.str_], decimal_comma: bool) -> NDArray[Any]:
    column = np.strings.strip(column)
    if decimal_comma and ((np.strings.find(column, ".") >= 0).any()):
        # A point among decimal commas marks thousands or is a slip. Brackets keep it from passing for a number.
        return np.array([f"[{cell}]" if "." in cell and is_number(cell) else _decimal(cell) for cell in column])
    tidy = np.strings.replace(column, "\N{MINUS SIGN}", "-")
    tidy = np.strings.replace(tidy, ",", ".") if decimal_comma else tidy
    try:
        return np.where(np.isin(np.strings.lower(tidy), _NO_VALUE), "nan", tidy).astype(float)
    except ValueError:
        return np.array([_decimal(cell) for cell in column]) if decimal_comma else column


def _decimal(cell: str) -> str:
    return cell.replace(",", ".") if is_number(cell.replace(",", ".")) else cell


def _joined(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    is_text = any(part.dtype.kind == "U" for part in parts)
    return np.concatenate([part.astype(str) if is_text else part for part in parts])
