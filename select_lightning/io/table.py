"""Small tables with named columns, which people open and save in spreadsheets."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path

from select_lightning.core.errors import InputError
from select_lightning.io import delimited

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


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
    lines, columns = delimited.lines_of(path), [name.casefold() for name in columns]
    head = list(islice(lines, delimited.HEAD_LINES))

    def names_in(line: str, delimiter: str | None) -> list[str]:
        return [_unquoted(cell).casefold() for cell in delimited.cells(line, delimiter)]

    try:
        header = delimited.find_row(head, lambda *row: all(names_in(*row).count(name) == 1 for name in columns))
        if header is None:
            raise InputError(f"{path} has no header that names {', '.join(columns)} once each. Restore that row.")
        names = names_in(head[header.index][1], header.delimiter)
        places = [[*names, name].index(name) for name in (*columns, *optional)]
        for number, line in chain(head[header.index + 1 :], lines):
            if any((cells := delimited.cells(line, header.delimiter))[len(names) :]):
                raise InputError(f"{path}, line {number} has more cells than the header. Mend it.")
            cells += [""] * (len(names) + 1 - len(cells))
            yield number, [_unquoted(cells[place]) for place in places]
    except csv.Error:
        raise InputError(f"{path} is not CSV. Save it as that.") from None


def whole_number(cell: str, column: str, path: Path, line: int) -> int:
    """Also 12.0 and 1.2E+01, as floats are saved. Not 1.200, which may be 1200, nor 1.2E+03, which may be rounded."""
    if cell.isdecimal() and len(cell) <= 9:
        return int(cell)
    if re.fullmatch(r"\d{1,9}(\.00?)?|\d(\.\d{1,20})?[eE]\+?0?\d", plain := cell.replace(",", ".")):
        number = Decimal(plain)
        if number == int(number) and int(number.as_tuple().exponent) <= 0:
            return int(number)
    raise InputError(f"{path}, line {line}: {column} is {cell[:40]!r}. Write the whole number, without separators.")


def _unquoted(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell
