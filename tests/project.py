"""A small project of unlabelled scans, which a person labels through the commands."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import downloads
import laspy
import numpy as np
from helpers import fit, rows, vertices
from people import HUMAN, LAST, command, labeler_ids, write_rows
from plyfile import PlyData, PlyElement

CLASSES = ["ground", "wall", "box"]
OFFSET = np.array([1000.0, 2000.0, 100.0])


@dataclass
class Project:
    folder: Path
    classes: list = field(default_factory=lambda: list(CLASSES))
    name: str = "run"

    @property
    def run(self):
        return self.folder / self.name

    @property
    def scans(self):
        return self.folder / "scans"

    def add_scan(self, name, labelled=None, order=slice(None)):
        xyz, part = downloads.cloud(name)
        columns = {**dict(zip("xyz", (xyz + OFFSET).T, strict=True)), "intensity": 10.0 + 30 * part}
        if labelled is not None:
            columns["class"] = np.where(labelled, part, -1)
        self.scans.mkdir(exist_ok=True)
        np.save(self.scans / f"{name}.npy", np.rec.fromarrays(list(columns.values()), names=list(columns))[order])
        return self

    def fit(self, *extra, resume=None, **described):
        dataset = {"class_path": "Custom", "init_args": {"classes": self.classes, **described}}
        short = ("--model.backbone=MinkNet", "--query.every_n_epochs=1", "--query.rounds=1", "--trainer.max_epochs=2")
        again = [LAST] * (self.run.exists() if resume is None else resume)
        return fit(
            self.scans, self.run, HUMAN, *short, *again, *extra, preset=json.dumps({"data": {"dataset": dataset}})
        )

    def export(self, name, *extra):
        assert command("export", self.run, "--output", self.folder / name, *extra) == 0
        return self.folder / name

    def take(self, path, *extra):
        return command("import", self.run, "--input", path, *extra)

    def answer_truly(self):
        folder = self.export(f"out{len(list(self.folder.iterdir()))}")
        assert self.take(fill(folder, lambda scan, point: CLASSES[downloads.cloud(scan)[1][point]])) == 0


def fill(folder, name_of):
    """Give each requested point of an export the class that `name_of(scan, point)` names, or leave it for None."""
    if (path := folder / "requests.csv").exists():
        write_rows(
            path, [row | {"label": name_of(row["scan"], int(row["point"])) or row["label"]} for row in rows(path)]
        )
        return folder
    if (folder / "frames.csv").exists():
        ids = labeler_ids(folder)
        for row in rows(folder / "frames.csv"):
            codes = np.fromfile(path := folder / "labels" / f"{int(row['frame']):06d}.label", "<u4")
            _set(codes, codes > 0, range(len(codes)), row["scan"], ids, name_of).tofile(path)
        return folder
    ids = {line.split(" ", 1)[1]: int(line.split()[0]) for line in (folder / "classes.txt").read_text().splitlines()}
    for path in folder.glob("*.ply"):
        cloud, comments = vertices(path), PlyData.read(path, mmap=False).comments
        _set(cloud["scalar_label"], cloud["scalar_round"] >= 0, cloud["scalar_point"], path.stem, ids, name_of)
        PlyData([PlyElement.describe(cloud, "vertex")], comments=comments).write(path)
    for path in folder.glob("*.las"):
        data = laspy.read(path)
        _set(data.classification, data["round"] >= 0, data["point"], path.stem, ids, name_of)
        data.write(path)
    return folder


def _set(codes, is_asked, points, scan, ids, name_of):
    for row in np.flatnonzero(is_asked):
        if name := name_of(scan, int(points[row])):
            codes[row] = ids["cannot tell" if name == "ignore" else name]
    return codes
