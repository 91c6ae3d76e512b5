"""Clouds as delimited text."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from select_lightning.core.errors import InputError
from select_lightning.io import delimited
from select_lightning.io.cloud import XYZ, Cloud, plain, spelling_of
from select_lightning.io.delimited import HEAD_LINES, Line, Place, cells, count_numbers, is_comment
from select_lightning.io.unnamed import NAME_THE_COLUMNS, name_columns


def read_text(path: Path, names: Sequence[str] | None = None) -> Cloud:
    return parse_text(delimited.lines_of(path), path, names)


def parse_text(lines: Iterator[Line], path: Path, names: Sequence[str] | None) -> Cloud:
    """`names` are for a file whose header is missing or does not name x, y and z."""
    if path.suffix.lower() == ".pts":  # each of its scans starts with a count
        lines = (row for row in lines if not row[1].strip().isdecimal())
    head = list(islice(lines, HEAD_LINES))
    found = find_header(head)
    header, after = (_names(head[found.index][1], found.delimiter), found.index + 1) if found else ([], 0)
    first = delimited.first_numbers(head, after)
    if first:
        _require_only_titles(head[after : first.index], first, header, path, names)
    columns, numbers = delimited.read_columns(chain(head[first.index :], lines) if first else (), path)
    columns = delimited.without_empty_end(columns, len(header or names or XYZ))
    if header and len(header) != len(columns):
        raise InputError(
            f"{path}, line {numbers[0]} has {len(columns)} values under {len(header)} column names. "
            "Give each value a name, and put none of the separators inside a number."
        )
    return replace(name_columns(path, columns, header or names), lines=numbers)


def parse_declared(lines: Iterator[Line], path: Path, fields: np.dtype[Any], count: int) -> Cloud:
    """The rows under a PLY or PCD header. Coordinates keep all their digits, even if it calls them float32."""
    columns, numbers = delimited.read_columns(lines, path)
    columns = delimited.without_empty_end(columns, len(names := fields.names or ()))
    if (len(numbers), len(columns)) != (count, len(names)):
        raise ValueError(
            f"its header promises {count:,} rows of {len(names)} values, "
            f"and it holds {len(numbers):,} of {len(columns)}"
        )
    as_written = (*XYZ, "rgb", "rgba")
    typed = [
        values.astype(float if plain(name) in as_written else fields[name])
        for name, values in zip(names, columns, strict=True)
    ]
    narrow = any(plain(name) in XYZ and fields[name].itemsize == 4 for name in names)
    return replace(Cloud.named(path, zip(names, typed, strict=True)), lines=numbers, declared_float32=narrow)


def find_header(head: Sequence[Line]) -> Place | None:
    return delimited.find_row(
        head, lambda line, delimiter: all(spelling_of(axis, _names(line, delimiter)) for axis in XYZ)
    )


def _names(line: str, delimiter: str | None) -> list[str]:
    names = [plain(cell) for cell in cells(line.lstrip("/#") or " ", delimiter)]
    while names and not names[-1]:
        names.pop()
    return names


def _require_only_titles(above: list[Line], first: Place, header: list[str], path: Path, names: object) -> None:
    """Passing over a damaged first row as if it were a title would shift every point's index."""
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]}. Rename one.")
    for number, line in above:
        width = len(cells(line, first.delimiter))
        is_count = line.strip().isdecimal()  # CloudCompare can write one under the names
        if is_comment(line) or is_count or (not header and width != len(first.cells)):
            continue
        is_units = width >= len(header) and not any(map(str.isdigit, line))
        if count_numbers(line, first.delimiter) or (header and not is_units):
            raise InputError(
                f"{path}, line {number} is neither column names nor a point: {line.strip()[:60]!r}. Mend it."
            )
        if not header and names is None:
            raise InputError(f"{path}, line {number} names no x, y and z columns. {NAME_THE_COLUMNS}")
