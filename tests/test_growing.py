"""A run gets more epochs, rounds, scans and classes, and may be copied or moved."""

import random
import shutil
from collections import Counter

import numpy as np
import pytest
import torch
from helpers import error_of, fit, rows, sequence, summary, weights
from people import LAST, command, stored
from project import Project, fill

from select_lightning.core.classes import match_classes
from select_lightning.core.errors import InputError
from select_lightning.labels.answers.merging import Labels
from select_lightning.labels.answers.store import AnswerStore

LONGER = ("--query.rounds=3", "--trainer.max_epochs=4")


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("done")).add_scan("b").add_scan("d")
    for _ in range(2):
        assert project.fit() == 0
        project.answer_truly()
    assert project.fit() == 0 and summary(project.run)["status"] == "finished"
    return project


@pytest.fixture
def project(done, tmp_path):
    return Project(shutil.copytree(done.folder, tmp_path / "project"))


def test_a_finished_run_takes_scans_classes_and_rounds(project, capsys):
    labels, history = stored(project.run), rows(project.run / "rounds.csv")
    project.add_scan("a").add_scan("c").classes = ["floor", "wall", "box", "pole"]
    assert project.fit(*LONGER) == 0
    said = capsys.readouterr().out
    for change in (
        "query.rounds was 1 and is now 3",
        "class ground is renamed floor",
        "class pole is new",
        "new training scan a and 1 more",
        "The learning rate was",
    ):
        assert change in said
    for _ in range(2):
        project.answer_truly()  # still by the old name
        assert project.fit(*LONGER) == 0
    picks = {(row["scan"], int(row["point"])): row["label"] for row in rows(project.run / "picks.csv")}
    assert picks.items() > {key: name.replace("ground", "floor") for key, name in labels.items()}.items()
    table = rows(project.run / "rounds.csv")
    assert [(row["epoch"], row["voxels"]) for row in table] == [("0", "6"), ("1", "6"), ("2", "12"), ("3", "12")]
    assert [row["total_points"] for row in table[:2]] == [row["total_points"] for row in history]
    assert summary(project.run)["status"] == "finished" and picks == stored(project.run)


def test_the_classifier_follows_its_classes_even_when_nothing_is_left_to_train(project, capsys):
    before, project.classes = weights(project.run)["classifier.weight"], ["pole", "box", "wall", "ground"]
    assert project.fit("--query.rounds=2") == 0 and "raise trainer.max_epochs to 3" in capsys.readouterr().out
    torch.testing.assert_close(
        weights(project.run)["classifier.weight"], torch.cat([before.mean(0)[None], before.flip(0)])
    )


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda project: project.add_scan("b", order=slice(None, None, -1)), "changed points in training scan b"),
        (lambda project: (project.scans / "d.npy").unlink(), "missing training scan d"),
        (lambda project: project.classes.remove("ground"), "'ground' has labels"),
    ],
)
def test_what_holds_labels_must_stay(project, capsys, change, said):
    before = stored(project.run)
    change(project)
    assert said in error_of(project.fit(*LONGER), capsys) and stored(project.run) == before


@pytest.mark.parametrize("extra", [(), ("--config=recommended.yaml", "--model.mean_teacher=true")])
def test_a_simulated_run_grows_into_one_curve(own_root, tmp_path, extra):
    run = tmp_path / "run"
    assert fit(own_root, run, *extra, "--trainer.max_epochs=3", "--query.rounds=1", "--query.budget=100") == 0
    picks, history = rows(run / "picks.csv"), rows(run / "rounds.csv")
    shutil.copytree(sequence(own_root, "01"), sequence(own_root, "06"))
    assert fit(own_root, run, *extra, LAST, "--data.train_split=[0,1,2,4,5,6]") == 0
    table = rows(run / "rounds.csv")
    assert (
        table[0] == history[0]
        and [row["epoch"] for row in table] == ["0", "2", "4"]
        and all(row["miou"] for row in table)
    )
    assert rows(run / "picks.csv")[: len(picks)] == picks and table[2]["voxels"] == "18"
    state = torch.load(run / "checkpoints" / "last.ckpt")["lr_schedulers"][0]
    assert state["last_epoch"] == 15 and state["_last_lr"][0] < 0.1 * state["base_lrs"][0]


@pytest.mark.parametrize("carry", [shutil.copytree, shutil.move])
def test_a_run_folders_config_means_that_folder(project, done, carry):
    assert project.fit(*LONGER) == 0
    project.answer_truly()
    copy = Project(project.folder, name="copy")
    carry(project.run, copy.run)
    assert copy.take(fill(copy.export("review", "--all"), lambda *_: "wall")) == 0
    assert command("fit", "--config", copy.run / "config.yaml", LAST) == 0
    assert summary(copy.run)["epochs"] == 3 and {row["label"] for row in rows(copy.run / "picks.csv")} == {"wall"}
    assert summary(project.run)["epochs"] == 2 if carry is shutil.copytree else not project.run.exists()


def test_a_renaming_is_told_from_a_move():
    assert match_classes(["a", "b", "c"], ["C", "a", "new", "b"]) == [1, 3, 0]
    assert match_classes(["a", "b", "c"], ["a", "x", "c", "y"], labelled=[1]) == [0, 1, 2]
    with pytest.raises(InputError, match="'b' has labels"):
        match_classes(["a", "b", "c"], ["c", "x", "a"], labelled=[1])


@pytest.mark.parametrize("seed", range(3))
def test_any_sequence_of_steps_agrees_with_a_dictionary(tmp_path, seed):
    rng, project, settings = (
        random.Random(seed),
        Project(tmp_path).add_scan("s"),
        ("--query.rounds=50", "--trainer.max_epochs=60"),
    )
    log, exports = [], []  # answers as (person, labels), and exports as (folder, the labels that they have held)

    def expected():
        return {key: name for _, labels in log for key, name in labels.items()}

    def resume():
        assert project.fit(*settings) == 0
        assert {(row["scan"], int(row["point"])): row["label"] for row in rows(project.run / "picks.csv")} == expected()

    def answer():
        request, label = rng.choice(store.requests()), rng.randrange(len(project.classes))
        assert store.answer(request.number, request.labels, np.full(len(request.points), label), person)
        changed = request.points[request.labels != label] if (request.labels != label).any() else request.points
        log.append((person, {(request.scan, point): project.classes[label] for point in changed.tolist()}))

    def paint():
        points, labels = rng.sample(range(320), 9), rng.choices(range(len(project.classes)), k=9)
        store.paint(Labels("s", np.array(points), np.array(labels)), person)
        log.append(
            (person, {("s", point): project.classes[label] for point, label in zip(points, labels, strict=True)})
        )

    def undo():
        own = [place for place, (who, _) in enumerate(log) if who == person]
        assert (store.undo(person) is None) == (not own)
        if own:
            del log[own[-1]]

    def export():
        folder = project.export(f"out{step}", "--all", "--format", rng.choice(["csv", "ply", "las"]))
        exports.append((folder, list(project.classes), set(expected().items()), {}))

    def take_in():
        if not exports:
            return export()
        folder, classes, held, edits = rng.choice(exports)

        def edit(*key):
            return edits.__setitem__(key, rng.choice(classes)) or edits[key] if rng.random() < 0.3 else None

        assert project.take(fill(folder, edit) if rng.random() < 0.6 else folder) == 0
        log.append(("importer", dict(edits.items() - held)))
        return held.update(edits.items())

    def add_class():
        project.classes.insert(rng.randrange(len(project.classes) + 1), f"class {step}")
        resume()

    def add_scan():
        project.add_scan(f"{rng.choice('az')}{step}")
        resume()

    def copy():
        project.name = shutil.copytree(project.run, tmp_path / f"copy{step}").name

    resume()
    for step in range(45):  # noqa: B007 - the steps read it
        store, person = AnswerStore.of_run(project.run), rng.choice("AB")
        rng.choice(
            [answer, answer, paint, undo, undo, export, take_in, take_in, take_in, add_class, add_scan, copy, resume]
        )()
        assert stored(project.run) == expected()
        totals, store = Counter(), AnswerStore.of_run(project.run)
        for (_, label), points in store.totals().items():
            totals[project.classes[label]] += points
        assert totals == Counter(expected().values())
