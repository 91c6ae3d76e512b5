"""A run that people label, through files."""

import shutil
import sqlite3

import numpy as np
import people
import pytest
from helpers import assert_same_run, error_of, fit, rows, sequence, summary
from people import HUMAN, LAST, command, write_rows

from select_lightning.datasets import SemanticPOSS
from select_lightning.extras import generator
from select_lightning.labels.answers.store import AnswerStore


@pytest.fixture(scope="module")
def unlabelled(root, tmp_path_factory):
    """Only the validation sequence has labels."""
    folder = shutil.copytree(root, tmp_path_factory.mktemp("unlabelled") / "scans")
    for name in SemanticPOSS.train_split:
        shutil.rmtree(sequence(folder, name) / "labels")
    return folder


@pytest.fixture(scope="module")
def asked(unlabelled, tmp_path_factory):
    folder = tmp_path_factory.mktemp("asked")
    assert fit(unlabelled, folder, HUMAN) == 0
    return folder


@pytest.fixture
def run(asked, tmp_path):
    run = shutil.copytree(asked, tmp_path / "run")
    assert command("export", run, "--output", tmp_path / "out") == 0
    return run


def answer(run, root, folder, kind="csv"):
    assert summary(run)["status"] == "waiting_for_labels"
    assert command("export", run, "--output", folder, "--format", kind) == 0
    getattr(people, f"answer_{kind}")(folder, SemanticPOSS().open(root))
    assert command("import", run, "--input", folder) == 0


def labels(run):
    return [
        None if label == -2 else label for own in AnswerStore.of_run(run).requests() for label in own.labels.tolist()
    ]


def test_people_who_know_the_truth_end_where_the_simulated_oracle_does(root, unlabelled, finished, run, tmp_path):
    for kind in ("csv", "ply", "point_labeler"):
        before = (run / "picks.csv").read_text()
        assert fit(unlabelled, run, HUMAN, LAST) == 0 and (run / "picks.csv").read_text() == before  # still waiting
        if kind == "ply":
            shutil.copy(run / "checkpoints" / "last.ckpt", tmp_path / "older.ckpt")
        answer(run, root, tmp_path / kind, kind)
        assert fit(unlabelled, run, HUMAN, LAST) == 0
    assert_same_run(run, finished)
    assert summary(run)["status"] == "finished" and summary(run)["mixed_voxels"] == summary(finished)["mixed_voxels"]
    assert {own.guesses is None for own in AnswerStore.of_run(run).requests() if own.round} == {False}

    # An older checkpoint, or none, finds its requests answered and asks nobody again.
    answers = labels(run)
    assert fit(unlabelled, run, HUMAN, f"--ckpt_path={tmp_path / 'older.ckpt'}") == 0
    assert_same_run(run, finished)
    shutil.rmtree(run / "checkpoints")
    assert fit(unlabelled, run, HUMAN, LAST) == 0
    assert_same_run(run, finished)
    assert labels(run) == answers


def test_a_method_that_learns_after_the_answers_ends_the_same_too(root, tmp_path, monkeypatch):
    monkeypatch.setattr(generator, "FIT_STEPS", 2)
    settings = ("--query.strategy=Bgadl", "--model.mean_teacher=true", "--query.max_scans=2", "--trainer.max_epochs=3")
    assert fit(root, tmp_path / "whole", *settings) == fit(root, tmp_path / "run", *settings, HUMAN) == 0
    for _ in range(2):
        answer(tmp_path / "run", root, tmp_path / "same folder")
        assert fit(root, tmp_path / "run", *settings, HUMAN, LAST) == 0
    assert_same_run(tmp_path / "run", tmp_path / "whole")
    assert [row["voxels"] for row in rows(tmp_path / "run" / "rounds.csv")] == ["6", "6"]


def test_partial_deliveries_repeats_corrections_and_a_new_run(unlabelled, run, tmp_path, capsys):
    first, second, *rest = rows(path := tmp_path / "out" / "requests.csv")
    write_rows(path, [first | {"label": " Car"}, second | {"label": "Cannot tell"}, *rest])
    assert "not imported" in error_of(command("export", run, "--output", path.parent), capsys)
    assert command("import", run, "--input", path) == 0 and labels(run)[:3] == [0, -1, None]
    store = AnswerStore.of_run(run)
    seen = store.request(1).labels
    assert store.answer(1, seen, np.r_[9, seen[1:]], "A") and not store.answer(1, seen, np.r_[8, seen[1:]], "B")
    assert command("import", run, "--input", path) == 0 and labels(run)[0] == 9
    write_rows(path, [first | {"label": "fence"}])
    capsys.readouterr()
    assert (
        command("import", run, "--input", path) == 0 and "0 points answered and 1 corrected" in capsys.readouterr().out
    )

    assert fit(unlabelled, run, HUMAN, LAST) == 0
    assert rows(run / "picks.csv") == [
        {key: row[key] for key in ("round", "scan", "point")} | {"label": name}
        for row, name in ((first, "fence"), (second, "ignore"))
    ]
    capsys.readouterr()
    assert command("status", run) == 0
    shown = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert shown[0][1] == "waiting_for_labels," and shown[3][4:6] == [str(len(rest) + 2), str(len(rest))]
    assert shown[4][:4] == ["1", "15", "0", "15"] and ["fence", "1", "0", "1"] in shown

    new = ("--model.backbone=MinkNet", f"--query.answers_from={run}", "--query.rounds=0", "--trainer.max_epochs=1")
    assert fit(unlabelled, tmp_path / "new", HUMAN, *new) == 0 and summary(tmp_path / "new")["status"] == "finished"
    assert sorted(map(str, rows(tmp_path / "new" / "picks.csv"))) == sorted(map(str, rows(run / "picks.csv")))
    start = f"--ckpt_path={run / 'checkpoints' / 'last.ckpt'}"
    assert "answers.sqlite is missing" in error_of(fit(unlabelled, tmp_path / "elsewhere", HUMAN, start), capsys)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"label": "lorry"}, "'lorry' is an unknown class"),
        ({"round": "1"}, "says round 1"),
        ({"point": "999999"}, "is not in the scan"),
        ({"point": "1"}, "has other coordinates"),
        ({"point": "1.200"}, "point is '1.200'"),
        ({"point": "1.2E+03"}, "point is '1.2E+03'"),
        ({"scan": "03/000000"}, "'03/000000'"),
        (None, "a second, different class"),
    ],
)
def test_one_wrong_row_is_named_and_nothing_is_taken(run, tmp_path, capsys, change, said):
    path = tmp_path / "out" / "requests.csv"
    table = [row | {"label": "car"} for row in rows(path)]
    write_rows(path, [*table, table[0] | (change or {"label": "pole"})])
    message = error_of(command("import", run, "--input", path.parent), capsys)
    assert said in message and f"line {len(table) + 2}" in message and set(labels(run)) == {None}


def test_a_scan_that_changed_is_named(unlabelled, root, run, tmp_path, capsys):
    moved = shutil.copytree(unlabelled, tmp_path / "moved")
    points = np.fromfile(path := sequence(moved, "02") / "velodyne/000000.bin", "<f4").reshape(-1, 4)
    points[::-1].tofile(path)
    people.answer_csv(tmp_path / "out", SemanticPOSS().open(root))
    assert "02/000000 changed" in error_of(
        command("import", run, "--input", tmp_path / "out", "--data.root", moved), capsys
    )
    assert "02/000000 changed" in error_of(fit(moved, run, HUMAN, LAST), capsys)
    assert set(labels(run)) == {None}


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace(",", ";").replace("\n", "\r\n"),
        lambda text: "Batch 4\n\nsep=,\n" + text.upper().replace(",", ", ").replace("\n", ",\n") + ",,,,\n",
        lambda text: "\n".join(
            "\t".join(f'"{cell}"' for cell in ["note", *line.split(",")[::-1]]) for line in text.split()
        ),
    ],
)
def test_a_table_as_spreadsheets_save_it(root, run, tmp_path, save):
    reader, path = SemanticPOSS().open(root), tmp_path / "out" / "requests.csv"
    people.answer_csv(path.parent, reader)
    path.write_bytes(save(path.read_text()).encode())
    assert command("import", run, "--input", path.parent) == 0
    assert labels(run) == [
        label for own in AnswerStore.of_run(run).requests() for label in reader.truth(own.scan)[own.points]
    ]


def test_the_layout_of_the_answer_store(run):
    with sqlite3.connect(run / "answers.sqlite") as raw:
        tables = [name for (name,) in raw.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        layout = {name: " ".join(column[1] for column in raw.execute(f"PRAGMA table_info({name})")) for name in tables}
        assert raw.execute("PRAGMA user_version").fetchone() == (2,)
    assert layout == {
        "facts": "name value",
        "spot_checks": "request",
        "actions": "action answer",
        "rounds": "round",
        "scans": "scan checksum",
        "classes": "id name position",
        "former_names": "name id",
        "requests": "request round scan size open points guesses",
        "answers": "answer time person file counts",
        "parts": "scan group_ answer places labels",
        "totals": "scan group_ id points",
        "exports": "file codes",
    }
