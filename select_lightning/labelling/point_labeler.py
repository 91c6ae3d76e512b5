"""Requests in the folder layout of point_labeler, a frame for each scan."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from select_lightning.answers.store import Row
from select_lightning.core.errors import InputError
from select_lightning.core.files import replace_text, replacing
from select_lightning.datasets.colours import byte_colours
from select_lightning.formats.table import read_table, table_text, whole_number
from select_lightning.labelling.delivery import Delivery, code_of, legend
from select_lightning.labelling.ply_exchange import PINK
from select_lightning.labelling.scans import AskedScans

MANIFEST = "frames.csv"
GAP = 50
"""The tool overlays frames by pose, so they are laid side by side, this many metres apart."""


def write_frames(folder: Path, requests: Mapping[str, Sequence[Row]], scans: AskedScans) -> None:
    classes, poses, edge = scans.store.classes, [], 0.0
    for stale in _frames(folder)[len(requests) :] if (folder / MANIFEST).exists() else ():
        for path in _files(folder, stale[0]):
            path.unlink(missing_ok=True)
    for frame, (name, rows) in enumerate(requests.items()):
        scan = scans.read(name)
        points = np.column_stack([scan.xyz, np.zeros(len(scan.xyz)) if scan.intensity is None else scan.intensity])
        codes = np.zeros(len(points), "<u4")
        codes[scan.places([row.point for row in rows])] = [
            code_of(row.label, classes) or _asked(classes) for row in rows
        ]
        for path, values in zip(_files(folder, frame), (points.astype("<f4"), codes), strict=True):
            with replacing(path) as stream:
                stream.write(values.tobytes())
        poses.append(f"1 0 0 {edge - scan.xyz[:, 0].min():.0f} 0 1 0 0 0 0 1 0\n")
        edge += float(np.ptp(scan.xyz[:, 0])) + GAP
    replace_text(folder / "poses.txt", "".join(poses))
    replace_text(
        folder / "calib.txt", "".join(f"{name}: 1 0 0 0 0 1 0 0 0 0 1 0\n" for name in ("P0", "P1", "P2", "P3", "Tr"))
    )
    replace_text(
        folder / "labels.xml",
        _labels_xml(
            {**legend(classes), _asked(classes): "to label"}, [[90] * 3, *byte_colours(scans.dataset).tolist(), [*PINK]]
        ),
    )
    replace_text(folder / MANIFEST, table_text(("frame", "scan"), enumerate(requests)))


def read_frames(folder: Path, delivery: Delivery, scans: AskedScans) -> None:
    for frame, name in _frames(folder):
        if name not in delivery.asked:
            raise InputError(
                f"{folder / MANIFEST} names scan {name!r}, which this run never asked about. Check the run."
            )
        if not (path := _files(folder, frame)[1]).exists():  # a partial delivery
            continue
        rows = scans.read(name).rows
        if path.stat().st_size != 4 * len(rows):
            raise InputError(
                f"{path} does not have a label for each of the {len(rows):,} points of {name}. Export it again."
            )
        codes = np.fromfile(path, "<u2")[::2]  # the other half of each is the instance
        delivery.add_codes(path, name, rows, np.where(codes == _asked(delivery.classes), 0, codes))


def _asked(classes: Sequence[str]) -> int:
    """The class that makes a request visible. Left as it is, it is no answer."""
    return len(classes) + 2


def _frames(folder: Path) -> list[tuple[int, str]]:
    path = folder / MANIFEST
    return [
        (whole_number(frame, "frame", path, line), scan) for line, (frame, scan) in read_table(path, ("frame", "scan"))
    ]


def _files(folder: Path, frame: int) -> tuple[Path, Path]:
    return folder / "velodyne" / f"{frame:06d}.bin", folder / "labels" / f"{frame:06d}.label"


def _labels_xml(names: dict[int, str], colours: list[list[int]]) -> str:
    config = ElementTree.Element("config")
    for (code, name), colour in zip(names.items(), colours, strict=True):
        label = ElementTree.SubElement(config, "label")
        fields = {"id": code, "name": name, "description": name, "color": " ".join(map(str, colour))}
        for tag, text in {**fields, "root": "classes", "macro": "classes", "category": "classes"}.items():
            ElementTree.SubElement(label, tag).text = str(text)
    ElementTree.indent(config)
    return ElementTree.tostring(config, encoding="unicode") + "\n"
