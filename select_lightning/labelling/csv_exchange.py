"""Requests as a table, with the columns of picks.csv and each point's coordinates."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from select_lightning.core.errors import InputError
from select_lightning.core.words import name_key
from select_lightning.io.cloud import XYZ
from select_lightning.io.delimited import is_number
from select_lightning.io.files import replace_text
from select_lightning.io.table import read_table, table_text, whole_number
from select_lightning.labelling.delivery import NO_ROUND, Delivery
from select_lightning.labelling.scans import ProjectScans
from select_lightning.labels.answers.database import CANNOT_TELL, NO_ANSWER, UNKNOWN_FILE
from select_lightning.labels.answers.merging import Labels
from select_lightning.labels.answers.store import Request

NAME = "requests.csv"


def write_csv(folder: Path, requests: Mapping[str, Sequence[Request]], scans: ProjectScans) -> None:
    store, names = scans.store, [*scans.store.classes, "", "ignore"]
    file = store.begin_export({})

    def rows(request: Request) -> Iterator[tuple[object, ...]]:
        places = scans.read(request.scan).cloud.xyz(request.points).round(8).tolist()
        for point, label, xyz in zip(request.points.tolist(), request.labels.tolist(), places, strict=True):
            yield request.round, request.scan, point, names[label], *(float(f"{asked:.11g}") for asked in xyz), file

    store.record_export(
        Labels(scan, np.concatenate([one.points for one in asked]), np.concatenate([one.labels for one in asked]), file)
        for scan, asked in requests.items()
    )
    table = (row for asked in requests.values() for request in asked for row in rows(request))
    replace_text(folder / NAME, table_text(("round", "scan", "point", "label", *XYZ, "export"), table))


def read_csv(path: Path, delivery: Delivery) -> None:
    store, known = delivery.scans.store, delivery.scans.checksums
    label_of = {"": NO_ANSWER, "ignore": CANNOT_TELL, "cannot tell": CANNOT_TELL} | store.label_of_name()
    # A spreadsheet saves the scan 000123 as 123.
    padded = [scan for scan in known if scan.isdecimal()]
    scan_of = {str(int(scan)): scan for scan in padded} if len(set(map(int, padded))) == len(padded) else {}
    found: dict[tuple[str, int], array[float]] = defaultdict(lambda: array("d"))
    for line, cells in read_table(path, ("scan", "point", "label"), optional=("round", "export", *XYZ)):
        scan, point, name, number, export, *xyz = cells
        if (label := label_of.get(name_key(name))) is None:
            names = ", ".join(store.classes[:25]) + ", ..." * (len(store.classes) > 25)
            raise InputError(
                f"{path}, line {line}: {name[:40]!r} is an unknown class. Use {names}, or ignore for 'cannot tell'."
            )
        if (scan := scan if scan in known else scan_of.get(scan, scan)) not in known:
            raise InputError(f"{path}, line {line}: {scan[:80]!r} is not a training scan of this run. Check the row.")
        file = whole_number(export, "export", path, line) if export else UNKNOWN_FILE
        asked_in = whole_number(number, "round", path, line) if number else NO_ROUND
        found[scan, file].extend((line, whole_number(point, "point", path, line), label, asked_in, *map(_number, xyz)))
    for (scan, file), values in found.items():
        lines, points, labels, rounds = (table := np.array(values).reshape(-1, 7))[:, :4].astype(int).T
        where = lambda row, lines=lines: f"{path}, line {lines[row]}"  # noqa: E731
        delivery.add(Labels(scan, points, labels, file, str(path)), rounds, table[:, 4:], where)


def _number(cell: str) -> float:
    """A coordinate that is mangled confirms nothing, and one that is left out is not asked to."""
    return float(plain) if is_number(plain := cell.replace(",", ".")) else np.inf if cell else np.nan
