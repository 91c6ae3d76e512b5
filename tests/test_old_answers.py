"""Format 1 of the answer store, and the exports of its time."""

import json
import sqlite3

import downloads
import numpy as np
import pytest
from helpers import rows
from people import command, stored, write_rows
from plyfile import PlyData, PlyElement
from project import CLASSES, Project

from select_lightning.datasets import Custom
from select_lightning.labels.answers.store import AnswerStore

FORMAT_1 = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE rounds (round INTEGER PRIMARY KEY);
CREATE TABLE scans (scan TEXT PRIMARY KEY, checksum INTEGER NOT NULL);
CREATE TABLE points (request INTEGER NOT NULL, round INTEGER NOT NULL, scan TEXT NOT NULL,
    point INTEGER NOT NULL, guess INTEGER, label INTEGER, exchanged INTEGER, UNIQUE (scan, point));
CREATE TABLE changes (time TEXT, scan TEXT, point INTEGER, before INTEGER, after INTEGER);
PRAGMA user_version = 1;
INSERT INTO rounds VALUES (0);
INSERT INTO points VALUES (1, 0, 'a', 9, NULL, 1, 1), (1, 0, 'a', 4, NULL, -1, NULL), (2, 0, 'a', 300, 2, NULL, NULL);
INSERT INTO changes VALUES ('', 'a', 9, NULL, 0), ('', 'a', 9, 0, 1), ('', 'a', 4, NULL, -1);
"""
ANSWERS = {("a", 9): "wall", ("a", 4): "ignore"}


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path).add_scan("a")
    assert project.fit() == 0
    (path := project.run / "answers.sqlite").unlink()
    with sqlite3.connect(path) as raw:
        raw.executescript(FORMAT_1)
        raw.executemany(
            "INSERT INTO facts VALUES (?, ?)",
            [("classes", json.dumps(CLASSES)), ("root", json.dumps(str(project.scans)))],
        )
        raw.execute(
            "INSERT INTO scans VALUES ('a', ?)",
            (Custom(CLASSES).open(project.scans).as_format_2().scan("a").checksum(),),
        )
    return project


def test_reading_leaves_it_as_it_is_and_a_resume_keeps_all_of_it(project):
    before, other = (project.run / "answers.sqlite").read_bytes(), Project(project.folder, name="other")
    assert command("status", project.run) == other.fit(f"--query.answers_from={project.run}", attributes=[]) == 0
    assert (
        stored(project.run) == stored(other.run) == ANSWERS and (project.run / "answers.sqlite").read_bytes() == before
    )
    assert project.fit() == 0 and [row["label"] for row in rows(project.run / "picks.csv")] == ["wall", "ignore"]
    assert AnswerStore.of_run(project.run).request(2).guesses.tolist() == [2]
    with sqlite3.connect(project.run / "answers.sqlite") as raw:
        assert raw.execute("SELECT count(*) FROM changes").fetchone() == (3,)


def test_a_changed_scan_is_still_noticed(project):
    assert project.add_scan("a", order=slice(None, None, -1)).fit() == 2


@pytest.mark.parametrize("kind", ["csv", "ply", "lone ply", "point_labeler"])
def test_its_exports_import_by_the_classes_of_their_time(project, kind):
    project.classes = ["pole", *CLASSES]
    assert project.fit() == 0
    (out := project.folder / "out").mkdir()
    names, codes = ["no answer", *CLASSES, "cannot tell", "to label"], {9: 1, 300: 4}  # 9 was corrected since
    if kind == "csv":
        write_rows(
            out / "requests.csv",
            [{"round": 0, "scan": "a", "point": point, "label": names[code]} for point, code in codes.items()],
        )
    elif kind == "point_labeler":
        downloads.write(
            out / "labels" / "000000.label",
            np.array([codes.get(point, 5 * (point == 4)) for point in range(320)], "<u4").tobytes(),
        )
        downloads.write(out / "frames.csv", "frame,scan\n0,a\n")
        listed = "".join(f"<label><id>{code}</id><name>{name}</name></label>" for code, name in enumerate(names))
        downloads.write(out / "labels.xml", f"<config>{listed}</config>")
    else:
        fields = [
            (name, "f4") for name in ("x", "y", "z", "scalar_round", "scalar_label", "scalar_block", "scalar_point")
        ]
        cloud = np.array([(0, 0, 0, 0, code, 0, point) for point, code in codes.items()], fields)
        PlyData([PlyElement.describe(cloud, "vertex")]).write(out / "a.ply")
        if kind == "ply":
            (out / "classes.txt").write_text("".join(f"{code} {name}\n" for code, name in enumerate(names[:-1])))
    assert project.take(out) == 0 and stored(project.run) == ANSWERS | {("a", 300): "ignore"}
