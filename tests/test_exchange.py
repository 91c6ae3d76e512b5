"""Answers keep their meaning, whichever file, run or class list they pass through."""

import os
import shutil
import subprocess

import downloads
import laspy
import numpy as np
import pytest
from helpers import error_of, predict, rows, summary, vertices
from people import command, stored, write_rows
from plyfile import PlyData, PlyElement
from project import CLASSES, OFFSET, Project, fill

from select_lightning.labelling import cloud_exchange
from select_lightning.labels.answers.merging import Labels
from select_lightning.labels.answers.store import AnswerStore

FORMATS = ["csv", "ply", "las", "point_labeler"]


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path).add_scan("a").add_scan("b")
    assert project.fit() == 0
    return project


def asked(project):
    return [(own.scan, point) for own in AnswerStore.of_run(project.run).requests() for point in own.points.tolist()]


def mixed(scan, point):
    return ["ignore", "box", "ground", None][point % 4]


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("classes", [[*CLASSES, "pole"], [*CLASSES, "pole", "car"], CLASSES[::-1]])
def test_another_class_list_takes_an_export_by_name(project, kind, classes):
    other, out = Project(project.folder, classes, "other"), project.export("out", "--format", kind)
    assert other.fit() == other.take(out) == 0 and not stored(other.run)
    assert other.take(fill(out, mixed)) == project.take(out) == 0
    assert stored(other.run) == stored(project.run) == {key: mixed(*key) for key in asked(project) if mixed(*key)}


@pytest.mark.parametrize("kind", FORMATS)
def test_another_run_refuses_a_class_that_it_lacks_and_a_scan_in_another_order(project, kind, capsys):
    out = fill(project.export("out", "--format", kind), mixed)
    assert (other := Project(project.folder, ["ground", "wall"], "other")).fit() == 0
    assert "'box'" in error_of(other.take(out), capsys)
    assert (other := Project(project.folder, name="sorted")).add_scan("a", order=slice(None, None, -1)).fit() == 0
    assert "these scans" in error_of(other.take(out), capsys) and not stored(other.run)


@pytest.mark.parametrize("kind", FORMATS)
def test_an_old_file_undoes_no_correction_and_a_new_export_can(project, kind):
    monday = project.export("monday", "--format", kind)
    tuesday = fill(shutil.copytree(monday, project.folder / "tuesday"), lambda *_: "wall")
    for folder in (fill(monday, lambda *_: "box"), tuesday, monday):
        assert project.take(folder) == 0
    assert set(stored(project.run).values()) == {"wall"}

    store, review = AnswerStore.of_run(project.run), project.export("review", "--all", "--format", kind)
    assert store.answer(1, store.request(1).labels, 0 * store.request(1).labels, "A")
    for folder in (review, tuesday, monday):
        assert project.take(folder) == 0 and set(store.request(1).labels) == {0}
    assert project.take(fill(review, lambda *_: "box")) == 0 and set(stored(project.run).values()) == {"box"}


def test_tables_without_an_export_number_undo_no_correction(project, capsys):
    for name in ("box", "wall", "box"):
        table = [{"scan": scan, "point": point, "label": name} for scan, point in asked(project)]
        write_rows(path := project.folder / "typed.csv", table)
        assert project.take(path) == 0
    assert set(stored(project.run).values()) == {"wall"} and "the later ones stand" in capsys.readouterr().out


def test_point_labeler_shows_every_point_and_its_stock_ids_are_refused(project, capsys):
    out = project.export("out", "--format", "point_labeler")
    settings = dict(line.split(": ") for line in (out / "settings.cfg").read_text().splitlines())
    reach = max(
        np.linalg.norm(np.fromfile(path, "<f4").reshape(-1, 4)[:, :3], axis=1).max() for path in out.glob("*/*.bin")
    )
    assert (settings["min range"], settings["add car points"]) == ("0", "true") and float(settings["max range"]) > reach
    codes = np.fromfile(path := out / "labels" / "000000.label", "<u4")
    np.where(codes > 0, 1, 0).astype("<u4").tofile(path)  # "outlier" in the tool's own list
    assert "start the tool in the exported folder" in error_of(project.take(out), capsys)


def test_requests_carry_the_coordinates_of_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(cloud_exchange, "WHOLE_UP_TO", 10)
    project, xyz = Project(tmp_path).add_scan("a"), downloads.cloud("a")[0] + OFFSET
    assert project.fit("--query.voxel_size=0.1", metres_per_unit=0.3048) == 0
    table = rows(project.export("out") / "requests.csv")
    cloud = vertices(project.export("out", "--format=ply") / "a.ply")
    data = laspy.read(project.export("out", "--format=las") / "a.las")
    for found, points in (
        ([[float(row[axis]) for axis in "xyz"] for row in table], [int(row["point"]) for row in table]),
        (np.column_stack([cloud[axis] for axis in "xyz"]), cloud["scalar_point"].astype(int)),
        (data.xyz, data["point"]),
    ):
        np.testing.assert_allclose(found, xyz[points], rtol=0, atol=1e-5)
    assert len(cloud) > len(table) == np.sum(data.key_point)


@pytest.mark.skipif(not shutil.which("CloudCompare"), reason="CloudCompare is not installed")
@pytest.mark.parametrize("encoding", ["BINARY_LE", "ASCII"])
def test_a_ply_that_cloudcompare_has_saved(project, encoding):
    out, back = fill(project.export("out", "--format=ply"), mixed), project.folder / "back"
    back.mkdir()
    words = [
        "-SILENT",
        "-O",
        "-GLOBAL_SHIFT",
        "AUTO",
        out / "a.ply",
        "-C_EXPORT_FMT",
        "PLY",
        "-PLY_EXPORT_FMT",
        encoding,
    ]
    environment = os.environ | {"QT_QPA_PLATFORM": "offscreen", "HOME": str(project.folder)}
    subprocess.run(
        ["CloudCompare", *words, "-SAVE_CLOUDS", "FILE", back / "a.ply"], env=environment, check=True, timeout=60
    )
    assert b"CloudCompare" in (back / "a.ply").read_bytes()[:1000] and project.take(back) == 0
    assert stored(project.run) == {key: mixed(*key) for key in asked(project) if key[0] == "a" and mixed(*key)}


def test_nothing_but_cannot_tell_is_no_finished_run(project, capsys):
    assert project.take(out := fill(project.export("out"), lambda scan, point: "ignore" if scan == "a" else None)) == 0
    assert project.fit() == 0 and summary(project.run)["epochs"] == 0  # it waits for the other scan's
    assert project.take(fill(out, lambda *_: "ignore")) == 0
    assert "nothing to learn from" in error_of(project.fit(), capsys) and summary(project.run)["status"] != "finished"


def test_answers_from_needs_the_same_points_and_no_other_setting(project, capsys):
    project.answer_truly()
    assert project.fit() == 0
    source, other = f"--query.answers_from={project.run}", Project(project.folder, CLASSES[::-1], "other")
    assert other.fit(source, intensity_range=[0, 99], attributes=[], metres_per_unit=0.5) == 0
    assert stored(other.run) == stored(project.run)

    waiting = Project(project.folder, name="waiting")
    assert waiting.fit("--seed_everything=1") == 0
    first = AnswerStore.of_run(waiting.run).request(1)
    assert waiting.fit("--seed_everything=1", source) == 0 and stored(waiting.run) == stored(project.run)
    assert np.array_equal(AnswerStore.of_run(waiting.run).request(1).points, first.points)

    capsys.readouterr()
    project.add_scan("a", order=slice(None, None, -1))
    lone = shutil.copy(project.run / "picks.csv", project.folder)
    for path, said in ((project.run / "picks.csv", "Scan a changed"), (lone, "still the same")):
        assert said in error_of(Project(project.folder, name="sorted").fit(f"--query.answers_from={path}"), capsys)


def test_labels_in_the_files_are_given_and_never_asked_for(tmp_path, capsys):
    project = Project(tmp_path).add_scan("a", labelled=True).add_scan("b", labelled=np.arange(320) < 300).add_scan("c")
    settings = {"label_field": "class"}
    hidden = Project(tmp_path, name="hidden")
    assert hidden.fit(**settings) == 0 and not stored(hidden.run)
    assert project.fit("--query.labels_from_files=true", **settings) == 0
    given = {
        (scan, point): CLASSES[downloads.cloud(scan)[1][point]]
        for scan, end in (("a", 320), ("b", 300))
        for point in range(end)
    }
    assert stored(project.run) == given and {scan for scan, _ in asked(project)} == {"b", "c"}

    AnswerStore.of_run(project.run).paint(Labels("a", np.array([0]), np.array([2])), "A")
    for _ in range(2):
        project.answer_truly()
        assert project.fit("--query.labels_from_files=true", **settings) == 0
    assert stored(project.run)["a", 0] == "box" and not given.keys() & set(asked(project))
    assert (summary(project.run)["given_points"], summary(project.run)["total_points"]) == (
        620,
        620 + len(asked(project)),
    )
    assert sum(int(row["points"]) for row in rows(project.run / "rounds.csv")) == len(asked(project))
    assert sum(row["round"] == "" for row in rows(project.run / "picks.csv")) == 620
    assert command("status", project.run) == 0 and "Given" in capsys.readouterr().out


@pytest.mark.parametrize("kind", ["ply", "las"])
def test_of_a_corrected_prediction_only_the_corrections_are_labels(project, kind):
    out = project.folder / "labelled"
    project.answer_truly()
    assert project.fit() == predict(project.run, project.scans, out, f"--format={kind}") == 0
    before, points = stored(project.run), [point for point in range(320) if ("a", point) not in asked(project)][:5]
    if kind == "ply":
        cloud, comments = vertices(out / "a.ply"), PlyData.read(out / "a.ply", mmap=False).comments
        cloud["scalar_label"][points] = labels = (cloud["label"][points] + 1) % 3
        PlyData([PlyElement.describe(cloud[::-1].copy(), "vertex")], comments=comments).write(out / "a.ply")
    else:
        data = laspy.read(out / "a.las")
        data.classification[points] = np.array([2, 64, 65])[labels := (data["label"][points] + 1) % 3]
        data.write(out / "a.las")
    assert project.take(out) == 0
    assert stored(project.run) == before | {
        ("a", point): CLASSES[label] for point, label in zip(points, labels, strict=True)
    }
    assert project.take(out / f"b.{kind}", "--all") == 0 and sum(scan == "b" for scan, _ in stored(project.run)) == 320


def test_people_undo_only_their_own_answers(project):
    store = AnswerStore.of_run(project.run)
    nothing = store.request(1).labels
    for person in "AAB":  # A's was sent twice
        assert store.answer(1, nothing, 0 * nothing, person, action=person)
    assert store.undo("B") == [1] and store.undo("B") is None and set(store.request(1).labels) == {0}
    assert store.undo("A") == [1] and not stored(project.run) and store.progress() == (6, 6)
