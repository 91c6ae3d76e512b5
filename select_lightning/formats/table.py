"""Small tables with named columns, which people open and save in spreadsheets."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path

from select_lightning.core.errors import InputError

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
_HEAD_LINES = 50


def as_text(cell: str) -> str:
    """A spreadsheet would run a name that starts like a formula."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell


def table_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    cells = ([as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in chain([header], rows))
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue()


def table_cell(text: str) -> str:
    return table_text([text], ())[:-1]


def read_table(path: Path, columns: Sequence[str], optional: Sequence[str] = ()) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and its cells in these columns. Titles and empty rows are passed over."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Name a CSV file with the columns {', '.join(columns)}.")
    try:
        lines = io.StringIO(path.read_text(encoding="utf-8-sig")).readlines()
        start, delimiter, names = _header(path, lines, columns := [name.casefold() for name in columns])
        places = [[*names, name].index(name) for name in (*columns, *optional)]
        for row in (reader := csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)):
            cells = [cell.strip() for cell in row]
            if any(cells[len(names) :]):
                raise InputError(f"{path}, line {start + reader.line_num} has more cells than the header. Mend it.")
            if any(cells):
                cells += [""] * (len(names) + 1 - len(cells))
                yield start + reader.line_num, [_unquoted(cells[place]) for place in places]
    except (UnicodeDecodeError, csv.Error):
        raise InputError(f"{path} is not CSV in UTF-8. Save it as that.") from None


def whole_number(cell: str, column: str, path: Path, line: int) -> int:
    """Also 12.0 and 1.2E+01, as floats are saved. Not 1.200, which may be 1200, nor 1.2E+03, which may be rounded."""
    if cell.isdecimal() and len(cell) <= 9:
        return int(cell)
    if re.fullmatch(r"\d{1,9}(\.00?)?|\d(\.\d{1,20})?[eE]\+?0?\d", plain := cell.replace(",", ".")):
        number = Decimal(plain)
        if number == int(number) and int(number.as_tuple().exponent) <= 0:
            return int(number)
    raise InputError(f"{path}, line {line}: {column} is {cell[:40]!r}. Write the whole number, without separators.")


def _header(path: Path, lines: list[str], columns: Sequence[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(islice(lines, _HEAD_LINES), 1):
        for delimiter in ",;\t":
            names = [
                _unquoted(cell.strip()).casefold()
                for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            ]
            if all(names.count(name) == 1 for name in columns):
                return number, delimiter, names
    raise InputError(f"{path} has no header that names {', '.join(columns)} once each. Restore that row.")


def _unquoted(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell
