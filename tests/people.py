"""Playing the person, from the ground truth."""

import csv
from xml.etree import ElementTree

import numpy as np
from helpers import rows, vertices
from plyfile import PlyData, PlyElement

from select_lightning.cli.main import main
from select_lightning.datasets import SemanticPOSS
from select_lightning.labels.answers.store import AnswerStore

HUMAN, LAST = "--query.oracle=human", "--ckpt_path=last"
NAMES = [*SemanticPOSS().classes, "ignore"]


def command(*words):
    return main([str(word) for word in words])


def write_rows(path, table):
    with path.open("w", newline="") as stream:
        writer = csv.DictWriter(stream, list(table[0]))
        writer.writeheader()
        writer.writerows(table)


def codes(reader, scan):
    return np.where((truth := reader.truth(scan).numpy()) < 0, 14, truth + 1)


def answer_csv(folder, reader):
    table = [
        row | {"label": NAMES[reader.truth(row["scan"])[int(row["point"])]]} for row in rows(folder / "requests.csv")
    ]
    write_rows(folder / "requests.csv", table[::-1])


def answer_ply(folder, reader):
    """As CloudCompare might save it: in another order, and as text."""
    for path in folder.rglob("*.ply"):
        cloud = vertices(path)[::-1].copy()
        known = codes(reader, path.relative_to(folder).with_suffix("").as_posix())[cloud["scalar_point"].astype(int)]
        cloud["scalar_label"] = np.where(cloud["scalar_round"] >= 0, known, 0)
        PlyData([PlyElement.describe(cloud, "vertex")], text=True).write(path)


def answer_point_labeler(folder, reader):
    ids = labeler_ids(folder)
    for row in rows(folder / "frames.csv"):
        labels = np.fromfile(path := folder / "labels" / f"{int(row['frame']):06d}.label", "<u4")
        known = np.array([ids[name] for name in [*NAMES[:-1], "cannot tell"]])[reader.truth(row["scan"])]
        np.where(labels == ids["to label"], known | 3 << 16, 0).astype("<u4").tofile(path)


def labeler_ids(folder):
    return {own.findtext("name"): int(own.findtext("id")) for own in ElementTree.parse(folder / "labels.xml").getroot()}


def stored(run):
    """Every label of a project, by scan and point and by name."""
    store = AnswerStore.of_run(run)
    names = [*store.classes, None, "ignore"]
    return {
        (own.scan, point): names[label]
        for own in [*store.requests(), *store.given()]
        for point, label in zip(own.points.tolist(), own.labels.tolist(), strict=True)
        if names[label]
    }
