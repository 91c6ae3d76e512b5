"""Requests as a table, with the columns of picks.csv."""

from collections.abc import Sequence
from pathlib import Path

from select_lightning.answers.store import CANNOT_TELL, Row
from select_lightning.core.errors import InputError
from select_lightning.core.files import replace_text
from select_lightning.core.words import spoken
from select_lightning.formats.table import read_table, table_text, whole_number
from select_lightning.labelling.delivery import Delivery

COLUMNS, NAME = ("round", "scan", "point", "label"), "requests.csv"


def write_csv(folder: Path, rows: Sequence[Row], classes: Sequence[str]) -> None:
    name_of = dict([(None, ""), (CANNOT_TELL, "ignore"), *enumerate(classes)])
    replace_text(
        folder / NAME, table_text(COLUMNS, ((row.round, row.scan, row.point, name_of[row.label]) for row in rows))
    )


def read_csv(path: Path, delivery: Delivery) -> None:
    label_of = {"": None, "ignore": CANNOT_TELL, "cannot tell": CANNOT_TELL}
    label_of |= {spoken(name): label for label, name in enumerate(delivery.classes)}
    # A spreadsheet saves the scan 000123 as 123.
    unpadded = [scan for scan in delivery.asked if scan.isdecimal()]
    scan_of = {str(int(scan)): scan for scan in unpadded} if len(set(map(int, unpadded))) == len(unpadded) else {}
    for line, (number, scan, point, label) in read_table(path, COLUMNS):
        where, scan = f"{path}, line {line}", scan if scan in delivery.asked else scan_of.get(scan, scan)
        round_number, index = whole_number(number, "round", path, line), whole_number(point, "point", path, line)
        if (row := delivery.asked.get(scan, {}).get(index)) is None:
            raise InputError(
                f"{where}: this run never asked for point {index} of scan {scan[:80]!r}. Check the row, and the run."
            )
        if spoken(label) not in label_of:
            known = ", ".join(delivery.classes[:25]) + ", ..." * (len(delivery.classes) > 25)
            raise InputError(f"{where}: {label[:40]!r} is an unknown class. Use {known}, or ignore for 'cannot tell'.")
        delivery.add(row, round_number, label_of[spoken(label)], where)
