"""Requests in the folder layout of point_labeler, a frame for each scan."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from select_lightning.core.errors import InputError, require
from select_lightning.datasets.colours import byte_colours
from select_lightning.io.files import replace_text, replacing
from select_lightning.io.table import read_table, table_text, whole_number
from select_lightning.labelling.cloud_exchange import PINK, labels_and_rounds
from select_lightning.labelling.codes import Legend, decoded
from select_lightning.labelling.delivery import NO_ROUND, Delivery
from select_lightning.labelling.scans import ProjectScans
from select_lightning.labels.answers.database import NO_ANSWER, UNKNOWN_FILE
from select_lightning.labels.answers.merging import Labels
from select_lightning.labels.answers.store import Request

MANIFEST, CLASS_LIST = "frames.csv", "labels.xml"
GAP = 50
"""The tool overlays frames by pose, so they are laid side by side, this many metres apart."""
TO_LABEL, CANNOT_TELL_CODE, FIRST_CLASS, LAST_CODE = 300, 301, 302, 1023
"""The ids that come with the tool end at 259, so labels painted with those are noticed. It draws none past the last."""


def write_frames(folder: Path, requests: Mapping[str, Sequence[Request]], scans: ProjectScans) -> None:
    store, poses, edge, reach = scans.store, [], 0.0, 0.0
    class_codes = [FIRST_CLASS + class_id for class_id in store.class_ids()]
    require(max(class_codes) <= LAST_CODE, "--format", "point_labeler", "another one for so many classes")
    legend = Legend.begin(store, class_codes, CANNOT_TELL_CODE)
    for stale in _frames(folder)[len(requests) :] if (folder / MANIFEST).exists() else ():
        for path in _files(folder, stale[0]):
            path.unlink(missing_ok=True)
    for frame, (name, asked) in enumerate(requests.items()):
        scan = scans.read(name)
        labels, rounds = (values[scan.rows] for values in labels_and_rounds(scan, asked, store))
        store.record_export([Labels(name, scan.rows, labels, legend.file)])
        codes = np.where((labels == NO_ANSWER) & (rounds != NO_ROUND), TO_LABEL, legend.codes[labels])
        points = np.column_stack([scan.xyz, np.zeros(len(scan.xyz)) if scan.intensity is None else scan.intensity])
        for path, values in zip(_files(folder, frame), (points.astype("<f4"), codes.astype("<u4")), strict=True):
            with replacing(path) as stream:
                stream.write(values.tobytes())
        poses.append(f"1 0 0 {edge - scan.xyz[:, 0].min():.0f} 0 1 0 0 0 0 1 0\n")
        edge += float(np.ptp(scan.xyz[:, 0])) + GAP
        reach = max(reach, float(np.linalg.norm(scan.xyz, axis=1).max()))
    colours = [[90] * 3, *byte_colours(scans.dataset).tolist(), [*PINK]]
    # By default the tool hides points that are near, far, or where KITTI's car is.
    settings = {"tile size": 100, "max scans": 500, "min range": 0, "max range": math.ceil(reach) + 1}
    texts = {
        "poses.txt": "".join(poses),
        "calib.txt": "".join(f"{name}: 1 0 0 0 0 1 0 0 0 0 1 0\n" for name in ("P0", "P1", "P2", "P3", "Tr")),
        "settings.cfg": "".join(f"{key}: {value}\n" for key, value in {**settings, "add car points": "true"}.items()),
        CLASS_LIST: _labels_xml({**legend.names, TO_LABEL: "to label"}, colours),
        MANIFEST: table_text(("frame", "scan", "export"), ((*row, legend.file) for row in enumerate(requests))),
    }
    for name, text in texts.items():
        replace_text(folder / name, text)


def read_frames(folder: Path, delivery: Delivery) -> None:
    scans, names = delivery.scans, _names(folder / CLASS_LIST)
    for frame, name, file in _frames(folder):
        if name not in scans.checksums:
            raise InputError(f"{folder / MANIFEST} names {name!r}, which is not a training scan here. Check the run.")
        points_path, path = _files(folder, frame)
        if not path.exists():  # a partial delivery
            continue
        scan = scans.read(name)
        if path.stat().st_size != 4 * len(scan.rows):
            raise InputError(
                f"{path} does not have a label for each of the {len(scan.rows):,} points of {name}. Export it again."
            )
        if file != UNKNOWN_FILE and scans.store.codes_of_export(file) is None:
            drawn = np.fromfile(points_path, "<f4", 4 * len(scan.rows)).reshape(-1, 4)[:, :3]
            if not np.allclose(drawn - drawn[0], scan.xyz - scan.xyz[0], atol=0.05):
                raise InputError(f"{points_path} has other points than {name} has. Check that it is for these scans.")
        codes = np.fromfile(path, "<u2")[::2]  # the other half of each is the instance
        labels = decoded(np.where(codes == TO_LABEL, 0, codes), file, names, scans.store, path)
        delivery.add(Labels(name, scan.rows, labels, file, str(path)), None, None, lambda row: str(folder))


def _frames(folder: Path) -> list[tuple[int, str, int]]:
    path = folder / MANIFEST
    return [
        (whole_number(frame, "frame", path, line), scan, whole_number(file or "0", "export", path, line))
        for line, (frame, scan, file) in read_table(path, ("frame", "scan"), optional=("export",))
    ]


def _files(folder: Path, frame: int) -> tuple[Path, Path]:
    return folder / "velodyne" / f"{frame:06d}.bin", folder / "labels" / f"{frame:06d}.label"


def _names(path: Path) -> dict[int, str]:
    try:
        return {
            int(label.findtext("id", "")): label.findtext("name", "") for label in ElementTree.parse(path).getroot()
        }
    except (FileNotFoundError, ElementTree.ParseError, ValueError):
        raise InputError(f"{path} is missing or damaged, and it names the classes. Restore the exported one.") from None


def _labels_xml(names: dict[int, str], colours: list[list[int]]) -> str:
    config = ElementTree.Element("config")
    for (code, name), colour in zip(names.items(), colours, strict=True):
        label = ElementTree.SubElement(config, "label")
        fields = {"id": code, "name": name, "description": name, "color": " ".join(map(str, colour))}
        for tag, text in {**fields, "root": "classes", "macro": "classes", "category": "classes"}.items():
            ElementTree.SubElement(label, tag).text = str(text)
    ElementTree.indent(config)
    return ElementTree.tostring(config, encoding="unicode") + "\n"
