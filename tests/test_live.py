"""`label` with its trainer: from a folder of scans to classified files."""

import os
import signal
import subprocess

import downloads
import laspy
import numpy as np
import pytest
from helpers import error_of, fit, rows, summary, vertices
from labeller import Labeller, served, until
from people import HUMAN, LAST, command, stored
from scipy.stats import binomtest

from select_lightning.datasets import SemanticPOSS
from select_lightning.io.cloud import Cloud
from select_lightning.io.live_files import LiveFiles
from select_lightning.labelling import display
from select_lightning.labelling.scans import Shown
from select_lightning.labelling.selection import Drawing
from select_lightning.labels.answers.accuracy import accuracy_curve
from select_lightning.labels.answers.store import AnswerStore, Request

CLASSES = ("floor", "wall", "box")
SHORT = ("--model.backbone.width=0.07", "--data.steps_per_epoch=2", "--trainer.max_epochs=1", "--query.spot_checks=0.4")


def test_from_a_folder_to_classified_files_across_kills(tmp_path, capsys):
    (scans := tmp_path / "scans").mkdir()
    truth, run = {}, tmp_path / "run"
    for name in "ab":
        xyz, truth[name] = downloads.cloud(name, 12_000)
        tile = laspy.create(point_format=6)
        tile.header.scales = [0.001] * 3
        tile.x, tile.y, tile.z = (xyz + 5000).T
        tile.write(scans / f"{name}.laz")
    start = (scans, f"--run_dir={run}", "--classes", *CLASSES)
    with served(*start, *SHORT) as (address, server):
        (person := Labeller(address, run, truth.get)).answer(30)
        trainer = subprocess.check_output(["ps", "-o", "pid=", "--ppid", str(server.pid)])
        os.kill(int(trainer), signal.SIGKILL)
        person.answer(30)
        assert "labelled already" in error_of(command("label", run, "--port=0"), capsys)
    before = stored(run)

    with served(*start) as (again, _):
        assert again.split("?")[1] == address.split("?")[1]
        person = Labeller(again, run, truth.get)
        assert person.state()["answered"] == 60 and stored(run) == before
        person.answer(1)
        predicted = until(
            lambda: person.state() and (found := LiveFiles(run).load("predicted", person.scan)) is not None and [found]
        )[0]
        assert (predicted["label"] == truth[person.scan]).mean() > 0.9
        assert person.state()["accuracy"][-1]["accuracy"] > 0.7
        assert person.finish() == str(run / "classified")
    for name in "ab":
        assert (laspy.read(run / "classified" / f"{name}.laz").label == truth[name]).mean() > 0.9
    assert (summary(run)["status"], summary(run)["total_answers"]) == ("finished", 61)
    assert command("status", run) == 0 and "95% interval" in capsys.readouterr().out
    assert command("fit", "--config", run / "config.yaml", LAST) == 0 and summary(run)["total_answers"] == 61


def test_a_run_with_training_between_its_rounds_goes_on_by_itself(root, tmp_path):
    run = tmp_path / "run"
    assert fit(root, run, HUMAN) == 0
    with served(run) as (address, _):
        (person := Labeller(address, run, SemanticPOSS().open(root).truth)).answer(15 + 4)
        person.finish()
    assert [row["total_answers"] for row in rows(run / "rounds.csv")] == ["15", "19"]
    assert summary(run)["status"] == "finished"
    assert [len(vertices(path)) > 0 for path in (run / "classified").rglob("*.ply")] == [True] * 5


def test_what_cannot_start_is_refused(finished, tmp_path, capsys):
    (tmp_path / "empty").mkdir()
    start = ("label", tmp_path / "empty", "--port=0", "--run_dir", tmp_path / "run")
    assert "--classes" in error_of(command(*start), capsys)
    assert "used once" in error_of(command(*start, "--classes", "a", "A"), capsys)
    assert "empty" in error_of(command(*start, "--classes", "a,", "b"), capsys)
    assert not (tmp_path / "run" / "config.yaml").exists()
    assert "query.oracle human" in error_of(command("label", finished), capsys)


def test_the_estimate_is_wilsons_on_the_recent_spot_checks_alone(tmp_path):
    (store := AnswerStore(tmp_path / "answers.sqlite")).describe(["a", "b"], {"s": 1}, tmp_path)
    nothing, guess = np.array([-2]), np.array([0])
    store.ask(0, (Request(0, 0, "s", np.array([point]), nothing, guess, point < 51) for point in range(60)))
    for number, label in enumerate([1] * 20 + [0] * 30 + [-1] + [1] * 9, 1):
        store.answer(number, nothing, np.array([label]), "A")
    last = accuracy_curve(store)[-1]
    assert last[:3] == (50, 40, 0.75)
    assert last[3:] == pytest.approx(binomtest(30, 40).proportion_ci(method="wilson"), abs=1e-4)


def test_blocks_hold_each_point_once_and_their_first_points_are_an_even_sample(monkeypatch, tmp_path):
    monkeypatch.setattr(display, "BLOCK_POINTS", 2000)
    xyz = np.random.default_rng(0).uniform(0, 50, (20_000, 3)).astype(np.float32)
    xyz = np.r_[xyz[xyz[:, 0].argsort()], np.ones((5000, 3), np.float32)]
    cloud = Cloud.named(tmp_path, zip("xyz", xyz.T, strict=True))
    shown = display.Display.of(Shown("s", cloud, np.arange(len(xyz)), xyz, (0, 0, 0)))
    assert np.array_equal(shown.points["xyz"][shown.places], xyz) and max(np.diff(shown.starts)) <= 2000
    for block in range(len(shown.starts) - 1):
        first, whole = (shown.points["xyz"][shown.part(block, count)] for count in (200, 2000))
        assert np.abs(first.mean(0) - whole.mean(0)).max() < 4


def test_a_lasso_goes_through_and_a_brush_and_a_click_take_what_is_in_front():
    xyz = np.array([[10, 10, 1], [50, 50, 5], [14, 10, 1], [90, 10, 1], [-10, -10, -1]], np.float32)
    matrix, everything = [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0], np.ones(5, bool)
    assert Drawing("lasso", matrix, [[0, 0], [40, 0], [0, 40]]).points(xyz, everything).tolist() == [0, 1, 2]
    assert Drawing("brush", matrix, [[0, 11], [30, 11]], 3).points(xyz, everything).tolist() == [0, 2]
    assert Drawing("click", matrix, [[13, 10]], 9).points(xyz, everything).tolist() == [2]
    assert Drawing("click", matrix, [[10, 10]], 2).points(xyz, np.arange(5) > 0).tolist() == [1]
