"""Delimited text, as scanners, scripts and spreadsheets save it."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from select_lightning.core.errors import InputError
from select_lightning.core.limits import require_few_enough
from select_lightning.core.parallel import in_batches
from select_lightning.formats.cloud import NAME_THE_COLUMNS, XYZ, Cloud, is_number, plain, spelling_of

_DELIMITERS = (";", "\t", "|", ",", None)
_NO_VALUE = ("", "n/a", "na", "#n/a", "null", "none")
_HEAD_LINES, _CHUNK_LINES = 200, 50_000


@dataclass(frozen=True)
class _Layout:
    start: int
    """The first row of data, among the lines that are not empty."""
    delimiter: str | None
    header: list[str] | None
    decimal_comma: bool = False


def read_text(path: Path, names: Sequence[str] | None = None) -> Cloud:
    with path.open(encoding="utf-8-sig") as stream:
        return parse_text(stream, path, names)


def parse_text(stream: Iterable[str], path: Path, names: Sequence[str] | None) -> Cloud:
    """`names` are for a file whose header is missing or does not name x, y and z."""
    lines = ((number, line) for number, line in enumerate(stream, 1) if line.strip(' \t\r\n,;|"'))
    head = list(islice(lines, _HEAD_LINES))
    layout = _layout(head, path, names)
    rows = (row for row in chain(head[layout.start :], lines) if not row[1].startswith(("# ", "// ")))
    width = len(_cells(head[layout.start][1], layout.delimiter))
    chunks: list[list[NDArray[Any]]] = []
    numbers = []
    for chunk in in_batches(rows, _CHUNK_LINES):
        require_few_enough(len(chunks) * _CHUNK_LINES + len(chunk), path)
        chunks.append(_columns(chunk, layout, width, path))
        numbers.append(np.array([number for number, _ in chunk]))
    columns = [_joined(parts) for parts in zip(*chunks, strict=True)]
    # A separator at the end of each row is no column.
    while len(columns) > len(layout.header or names or XYZ) and _is_empty(columns[-1]):
        columns.pop()
    if layout.header and len(layout.header) != len(columns):
        raise InputError(
            f"{path}, line {numbers[0][0]} has {len(columns)} values under {len(layout.header)} column names. "
            "Give each value a name, and put none of the separators inside a number."
        )
    return replace(Cloud.unnamed(path, columns, layout.header or names), lines=np.concatenate(numbers))


def _layout(head: list[tuple[int, str]], path: Path, names: Sequence[str] | None) -> _Layout:
    lines = [line for _, line in head]
    header, after = _header(lines)
    rows = (
        _Layout(start, delimiter, header)
        for start in range(after, len(lines))
        for delimiter in _DELIMITERS
        if not lines[start].startswith(("# ", "// ")) and _count_numbers(lines[start], delimiter) >= 3
    )
    if (layout := next(rows, None)) is None:
        raise InputError(f"{path} holds no points: no row near its top has three numbers. Export it again, or move it.")
    named = [name for name in header or () if name]
    if repeated := [name for name in named if named.count(name) > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]}. Rename one.")
    width = len(_cells(lines[layout.start], layout.delimiter))
    for number, line in head[after : layout.start]:
        if line.startswith(("# ", "// ")) or (not header and len(_cells(line, layout.delimiter)) != width):
            continue
        # Passing over a damaged first row as if it were a title would shift every point's index.
        is_units = len(_cells(line, layout.delimiter)) >= len(header or ()) and not any(map(str.isdigit, line))
        if _count_numbers(line, layout.delimiter) or (header and not is_units):
            raise InputError(
                f"{path}, line {number} is neither column names nor a point: {line.strip()[:60]!r}. Mend it."
            )
        if not header and names is None:
            raise InputError(f"{path}, line {number} names no x, y and z columns. {NAME_THE_COLUMNS}")
    cells = [cell for line in lines[layout.start :] for cell in _cells(line, layout.delimiter)]
    marks = {mark for cell in cells if is_number(cell.replace(",", ".")) for mark in ",." if mark in cell}
    return replace(layout, decimal_comma=marks == {","})


def _header(lines: list[str]) -> tuple[list[str] | None, int]:
    """The column names, and the position of the line after them."""
    for position, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            names = [plain(cell) for cell in _cells(line.lstrip("/#"), delimiter)]
            if all(spelling_of(axis, names) for axis in XYZ):
                while not names[-1]:
                    names.pop()
                return names, position + 1
    return None, 0


def _cells(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return [cell.strip('"') for cell in line.split()]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))]


def _count_numbers(line: str, delimiter: str | None) -> int:
    cells = [cell.replace(",", ".").replace("\N{MINUS SIGN}", "-").lower() for cell in _cells(line, delimiter)]
    return sum(is_number(cell) or cell in _NO_VALUE[1:] for cell in cells)


def _columns(chunk: list[tuple[int, str]], layout: _Layout, width: int, path: Path) -> list[NDArray[Any]]:
    lines = [line for _, line in chunk]
    for dtype in (str,) if layout.decimal_comma else (float, str):
        try:
            table = np.loadtxt(lines, dtype, comments=None, delimiter=layout.delimiter, quotechar='"', ndmin=2)
        except ValueError:
            continue
        if table.shape == (len(lines), width):
            return [column if dtype is float else _numbers_if_all_are(column, layout) for column in table.T]
    odd = (row for row in chunk if len(_cells(row[1], layout.delimiter)) != width or row[1].count('"') % 2)
    number, line = next(odd, chunk[0])
    raise InputError(
        f"{path}, line {number} does not have the {width} values of the first row: {line.strip()[:60]!r}. "
        "Mend it or remove it; a row must stand on one line."
    )


def _numbers_if_all_are(cells: NDArray[np.str_], layout: _Layout) -> NDArray[Any]:
    cells = np.strings.strip(cells)
    if layout.decimal_comma and ((np.strings.find(cells, ".") >= 0).any()):
        # A point among decimal commas marks thousands or is a slip. Brackets keep it from passing for a number.
        return np.array([f"[{cell}]" if "." in cell and is_number(cell) else _decimal(cell) for cell in cells])
    tidy = np.strings.replace(cells, "\N{MINUS SIGN}", "-")
    tidy = np.strings.replace(tidy, ",", ".") if layout.decimal_comma else tidy
    try:
        return np.where(np.isin(np.strings.lower(tidy), _NO_VALUE), "nan", tidy).astype(float)
    except ValueError:
        return np.array([_decimal(cell) for cell in cells]) if layout.decimal_comma else cells


def _decimal(cell: str) -> str:
    return cell.replace(",", ".") if is_number(cell.replace(",", ".")) else cell


def _joined(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    is_text = any(part.dtype.kind == "U" for part in parts)
    return np.concatenate([part.astype(str) if is_text else part for part in parts])


def _is_empty(column: NDArray[Any]) -> bool:
    return column.dtype.kind == "f" and bool(np.isnan(column).all())
