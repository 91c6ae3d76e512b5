"""Requests out and answers in, in any of the formats."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, TypeAlias

from select_lightning.core.errors import InputError
from select_lightning.io.reading import read_cloud
from select_lightning.labelling import csv_exchange, point_labeler
from select_lightning.labelling.cloud_exchange import read_cloud_answers, write_clouds
from select_lightning.labelling.corrected import read_corrections
from select_lightning.labelling.delivery import Delivery
from select_lightning.labelling.scans import ProjectScans
from select_lightning.labels.answers.merging import Labels
from select_lightning.labels.answers.store import Request

Format: TypeAlias = Literal["csv", "ply", "las", "point_labeler"]
_CLOUDS = (".ply", ".las", ".laz")


def export(scans: ProjectScans, folder: Path, kind: Format, everything: bool) -> list[Request]:
    """Writes the requests that are open, or all, and returns them."""
    if not (chosen := scans.store.requests(only_open=not everything)):
        return []
    requests: dict[str, list[Request]] = {}
    for request in chosen:
        requests.setdefault(request.scan, []).append(request)
    _require_nothing_lost(scans, folder, kind, list(requests))
    if kind == "csv":
        csv_exchange.write_csv(folder, requests, scans)
    elif kind == "point_labeler":
        point_labeler.write_frames(folder, requests, scans)
    else:
        write_clouds(folder, requests, scans, kind)
    return chosen


def read_delivery(scans: ProjectScans, source: Path, everything: bool = False) -> list[Labels]:
    if not source.exists():
        raise InputError(f"--input {source} does not exist. Name the exported folder, or a file in it.")
    found = [source] if source.is_file() else sorted(source.rglob("*"))
    visible = [path for path in found if path.is_file() and path.name[0] not in ".~"]
    if not (files := [path for path in visible if path.suffix.lower() in (".csv", ".tsv", *_CLOUDS) or path == source]):
        raise InputError(f"--input {source} holds no CSV, PLY, LAS or point_labeler files. Name the exported folder.")
    return _read(scans, files, everything)


def _read(scans: ProjectScans, files: Iterable[Path], everything: bool) -> list[Labels]:
    delivery = Delivery(scans)
    for path in files:
        if path.name == point_labeler.MANIFEST:
            point_labeler.read_frames(path.parent, delivery)
        elif path.suffix.lower() not in _CLOUDS:
            csv_exchange.read_csv(path, delivery)
        elif "block" in (cloud := read_cloud(path)):
            read_cloud_answers(cloud, delivery)
        else:
            read_corrections(cloud, delivery, everything)
    return delivery.files


def _require_nothing_lost(scans: ProjectScans, folder: Path, kind: Format, names: list[str]) -> None:
    """An earlier export may be replaced, but only once all of its answers are in the store."""
    lists = {"csv": [csv_exchange.NAME], "point_labeler": [point_labeler.MANIFEST]}
    there = [
        path for name in lists.get(kind) or [f"{name}.{kind}" for name in names] if (path := folder / name).exists()
    ]
    is_another_layout = kind == "point_labeler" and not there
    try:
        outcome = scans.store.take_in(_read(scans, there, everything=False), "", keep=False)
        is_safe = not (outcome["answered"] or outcome["given"] or outcome["corrected"])
    except InputError:
        is_safe = False
    if not is_safe or any(
        is_another_layout and (folder / name).exists() for name in ("velodyne", "labels", "poses.txt")
    ):
        raise InputError(
            f"{folder} holds files that this would replace, with work that is not imported. "
            "Import them, or choose another --output."
        )
