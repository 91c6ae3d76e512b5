"""Requests out and answers in, in any of the formats."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, TypeAlias

from select_lightning.answers.store import Row
from select_lightning.core.errors import InputError
from select_lightning.labelling import csv_exchange, point_labeler
from select_lightning.labelling.delivery import Delivery
from select_lightning.labelling.ply_exchange import read_ply_answers, write_plys
from select_lightning.labelling.scans import AskedScans

Format: TypeAlias = Literal["csv", "ply", "point_labeler"]


def export(scans: AskedScans, folder: Path, kind: Format, everything: bool) -> list[Row]:
    """Writes the voxels that are open, or all, and returns their points."""
    store, rows = scans.store, scans.store.rows()
    wanted = {row.request for row in rows if everything or row.label is None}
    if not (chosen := [row for row in rows if row.request in wanted]):
        return []
    requests = {scan: list(own.values()) for scan, own in _by_scan(chosen).items()}
    _require_nothing_lost(scans, folder, kind, list(requests))
    if kind == "csv":
        csv_exchange.write_csv(folder, chosen, store.classes)
    elif kind == "ply":
        write_plys(folder, requests, scans)
    else:
        point_labeler.write_frames(folder, requests, scans)
    store.mark_exported(chosen)
    return chosen


def read_delivery(scans: AskedScans, source: Path) -> Delivery:
    if not source.exists():
        raise InputError(f"--input {source} does not exist. Name the exported folder, or a file in it.")
    found = [source] if source.is_file() else sorted(source.rglob("*"))
    visible = [path for path in found if path.is_file() and path.name[0] not in ".~"]
    if not (files := [path for path in visible if path.suffix.lower() in (".csv", ".tsv", ".ply") or path == source]):
        raise InputError(f"--input {source} holds no CSV, PLY or point_labeler files. Name the exported folder.")
    delivery = _read(scans, files)
    for scan in dict.fromkeys(scan for scan, _ in delivery.answers):
        scans.read(scan)  # refuses one that has changed
    return delivery


def _read(scans: AskedScans, files: Iterable[Path]) -> Delivery:
    delivery = Delivery(scans.store.classes, _by_scan(scans.store.rows()))
    for path in files:
        if path.name == point_labeler.MANIFEST:
            point_labeler.read_frames(path.parent, delivery, scans)
        elif path.suffix.lower() == ".ply":
            read_ply_answers(path, delivery)
        else:
            csv_exchange.read_csv(path, delivery)
    return delivery


def _require_nothing_lost(scans: AskedScans, folder: Path, kind: Format, names: list[str]) -> None:
    """An earlier export may be replaced, but only once all of its answers are in the store."""
    own = {
        "csv": [csv_exchange.NAME],
        "ply": [f"{name}.ply" for name in names],
        "point_labeler": [point_labeler.MANIFEST],
    }
    there = [folder / name for name in own[kind] if (folder / name).exists()]
    refusal = InputError(
        f"{folder} holds files that this would replace, with work that is not imported. "
        "Import them, or choose another --output."
    )
    if (
        kind == "point_labeler"
        and not there
        and any((folder / name).exists() for name in ("velodyne", "labels", "poses.txt"))
    ):
        raise refusal
    try:
        delivery = _read(scans, there)
    except InputError:
        raise refusal from None
    rows = ((delivery.asked[scan][point], label) for (scan, point), label in delivery.answers.items())
    if delivery.beyond or any(label not in (row.label, row.exchanged) for row, label in rows):
        raise refusal


def _by_scan(rows: Iterable[Row]) -> dict[str, dict[int, Row]]:
    found: dict[str, dict[int, Row]] = {}
    for row in rows:
        found.setdefault(row.scan, {})[row.point] = row
    return found
