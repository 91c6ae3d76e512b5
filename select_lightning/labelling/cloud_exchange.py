"""Requests as a PLY or LAS file for each scan, with the fields that CloudCompare and a GIS load and save."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from select_lightning.core.errors import InputError, require
from select_lightning.io.asprs import standard_codes
from select_lightning.io.cloud import RGB, XYZ, Cloud
from select_lightning.io.files import replace_text, replacing
from select_lightning.io.finding import REQUESTS
from select_lightning.io.las_writing import as_las, write_las
from select_lightning.io.ply import write_ply
from select_lightning.labelling.codes import Legend, decoded, names_in
from select_lightning.labelling.delivery import NO_ROUND, Delivery
from select_lightning.labelling.scans import ProjectScans, Shown
from select_lightning.labels.answers.database import NO_ANSWER, UNKNOWN_FILE, Ints
from select_lightning.labels.answers.merging import Labels
from select_lightning.labels.answers.store import AnswerStore, Request

WHOLE_UP_TO, PINK, CLASS_LIST = 300_000, (255, 43, 214), "classes.txt"
_BLOCK = 1 << 19
"""CloudCompare keeps fields as float32 and may write them with six digits, so an index is split in two."""


def write_clouds(folder: Path, requests: Mapping[str, Sequence[Request]], scans: ProjectScans, suffix: str) -> None:
    store, count = scans.store, len(scans.store.classes)
    if suffix == "ply":
        legend = Legend.begin(store, range(1, count + 1), count + 1)
    else:
        ids = scans.dataset.las_codes
        codes = ids if min(ids) > 0 and max(ids) < 255 else standard_codes(store.classes)
        require(max(codes) < 255, "--format", suffix, "another one, since LAS has no codes for so many classes")
        legend = Legend.begin(store, codes, 255)
    replace_text(folder / CLASS_LIST, "".join(f"{line}\n" for line in legend.lines))
    for name, asked in requests.items():
        scan = scans.read(name)
        rows = scan.rows
        if len(rows) > WHOLE_UP_TO:
            points = [request.points for request in asked]
            rows = np.sort(np.concatenate([*points, rows[scan.surroundings(points, scans.edge)[0]]]))
        labels, rounds = labels_and_rounds(scan, asked, store)
        store.record_export([Labels(name, rows, labels[rows], legend.file)])
        fields = {"round": rounds[rows], "label": legend.codes[labels[rows]], "export": np.full(len(rows), legend.file)}
        fields |= zip(("block", "point"), np.divmod(rows, _BLOCK), strict=True)
        write = _write_ply if suffix == "ply" else _write_las
        write(folder / f"{name}.{suffix}", scan, rows, fields, [REQUESTS, *(f"label {line}" for line in legend.lines)])


def labels_and_rounds(scan: Shown, requests: Sequence[Request], store: AnswerStore) -> tuple[Ints, Ints]:
    """For every row of the scan's file: from these requests, and from the labels that nobody asked for."""
    labels, rounds = np.full(len(scan.cloud), NO_ANSWER, np.int16), np.full(len(scan.cloud), NO_ROUND, np.int32)
    (given,) = store.given([scan.name])
    labels[given.points] = given.labels
    for request in requests:
        labels[request.points], rounds[request.points] = request.labels, request.round
    return labels, rounds


def _write_ply(path: Path, scan: Shown, rows: Ints, fields: dict[str, Ints], comments: list[str]) -> None:
    kept = scan.places(rows)
    shade = np.full(len(kept), 0.5) if scan.intensity is None else scan.intensity[kept]
    colours = np.tile(0.25 + 0.6 * shade[:, None], 3) if scan.colour is None else scan.colour[kept]
    colours = np.where(fields["round"][:, None] == NO_ROUND, 255 * colours, PINK).astype(np.uint8)
    columns = dict(zip(XYZ + RGB, [*scan.cloud.xyz(rows).T, *colours.T], strict=True))
    columns |= {f"scalar_{name}": values.astype(np.float32) for name, values in {**fields, "intensity": shade}.items()}
    with replacing(path) as stream:
        write_ply(stream, columns, comments)


def _write_las(path: Path, scan: Shown, rows: Ints, fields: dict[str, Ints], comments: list[str]) -> None:
    data = as_las(scan.cloud, 255, rows)
    data.key_point = fields["round"] != NO_ROUND
    extra = {name: values.astype(np.int32) for name, values in {**fields, "exported": fields["label"]}.items()}
    with replacing(path) as stream:
        write_las(stream, data, {**extra, "classification": fields["label"]}, comments, compress=False)


def read_cloud_answers(cloud: Cloud, delivery: Delivery) -> None:
    path, store = cloud.path, delivery.scans.store
    if (scan := delivery.scan_of(path)) is None:
        raise InputError(f"{path} is named after no training scan of this run. Keep the exported names and folders.")
    codes = cloud.numbers("label")
    if "exported" in cloud:  # a GIS edits the one field, and CloudCompare either
        edited = cloud.numbers("classification") != cloud.numbers("exported")
        codes = np.where(edited, cloud.numbers("classification"), codes)
    points, rounds, files = (
        np.nan_to_num(values.astype(float), nan=missing).astype(np.int64)
        for values, missing in (
            (cloud.numbers("block").astype(float) * _BLOCK + cloud.numbers("point"), -1),
            (cloud.numbers("round"), NO_ROUND),
            (cloud.numbers("export") if "export" in cloud else np.full(len(cloud), UNKNOWN_FILE), UNKNOWN_FILE),
        )
    )
    for file in np.unique(files).tolist():
        names = names_in(cloud.comments, "label ") or ({} if file else _names_beside(path, scan, store))
        rows = np.flatnonzero(files == file)
        found = Labels(scan, points[rows], decoded(codes[rows], file, names, store, path), file, str(path))
        delivery.add(found, rounds[rows], cloud.xyz(rows) if file else None, lambda row: str(path))


def _names_beside(path: Path, scan: str, store: AnswerStore) -> dict[int, str]:
    """For a file without an export's number, whose comments are lost. Format 1 of the store had no such numbers."""
    if (listed := path.absolute().parents[scan.count("/")] / CLASS_LIST).exists():
        return names_in(listed.read_text(encoding="utf-8-sig", errors="replace").splitlines())
    classes = store.fact("classes")
    return dict(enumerate([*classes, "cannot tell"], 1)) if classes else {}
