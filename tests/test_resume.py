import json
import shutil

import numpy as np
import pytest
from helpers import assert_same_run, error_of, fit, fit_arguments, rows, sequence
from killed_fit import status_of

from select_lightning.runs.folder import RunFolder

STEP = "select_lightning.training.module.segmentation_loss"
LAST = "--ckpt_path=last"


def killed(root, run_dir, place, call, *extra, signal="SIGKILL"):
    return status_of(place, call, signal, *fit_arguments(root, run_dir, *extra))


def saved_epochs(run_dir):
    return json.loads((run_dir / "summary.json").read_text())["epochs"]


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def own_run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def test_a_run_killed_again_and_again_ends_as_an_unbroken_one(root, finished, tmp_path):
    kills = [
        (STEP, 2, 0),  # before the first checkpoint
        ("select_lightning.strategies.select.class_balance", 4, 1),  # in the first query
        ("torch.save", 1, 1),  # while saving that query
        ("select_lightning.runs.tables.picks_csv", 2, 1),  # after that checkpoint, before its tables
        (STEP, 5, 3),  # in the middle of an epoch
        ("select_lightning.runs.tables.rounds_csv", 3, 4),  # after the very last checkpoint
    ]
    for index, (place, call, epochs) in enumerate(kills):
        assert killed(root, tmp_path, place, call, "--data.num_workers=2", *[LAST] * (index > 0)) == -9
        assert saved_epochs(tmp_path) == epochs
    assert fit(root, tmp_path, LAST) == 0
    assert_same_run(tmp_path, finished)
    assert json.loads((tmp_path / "summary.json").read_text())["status"] == "finished"
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["last.ckpt"]


def test_sigterm_exits_with_143_and_a_copy_of_the_checkpoint_resumes_elsewhere(root, own_root, finished, tmp_path):
    assert killed(root, tmp_path / "first", STEP, 8, signal="SIGTERM") == 143
    copy = shutil.copy(tmp_path / "first" / "checkpoints" / "last.ckpt", tmp_path / "copy.ckpt")
    assert fit(own_root, tmp_path / "second", "--ckpt_path", copy) == 0
    assert_same_run(tmp_path / "second", finished)


def test_a_time_limit_in_the_middle_of_an_epoch_loses_only_that_epoch(root, finished, tmp_path, capsys):
    assert fit(root, tmp_path, "--trainer.max_time=00:00:00:00") == 0
    assert json.loads((tmp_path / "summary.json").read_text())["status"] == "running"
    assert fit(root, tmp_path, LAST) == 0
    assert "starts at epoch 0" in capsys.readouterr().out
    assert_same_run(tmp_path, finished)


def test_going_back_to_an_earlier_checkpoint_keeps_the_later_one(root, own_run, finished, tmp_path):
    assert killed(root, tmp_path / "earlier", STEP, 5) == -9
    assert fit(root, own_run, "--ckpt_path", tmp_path / "earlier" / "checkpoints" / "last.ckpt") == 0
    assert_same_run(own_run, finished)
    kept, original = own_run / "checkpoints" / "replaced-1.ckpt", finished / "checkpoints" / "last.ckpt"
    assert kept.read_bytes() == original.read_bytes()


def test_a_fresh_start_in_a_used_folder_is_refused(root, own_run, capsys):
    before = snapshot(own_run)
    assert "--ckpt_path last" in error_of(fit(root, own_run), capsys)
    assert snapshot(own_run) == before


def test_there_must_be_a_run_to_resume(root, tmp_path, capsys):
    assert "no run to resume" in error_of(fit(root, tmp_path / "typo", LAST), capsys)
    assert not (tmp_path / "typo").exists()


def test_a_lost_checkpoint_does_not_cost_the_labels(root, own_run, finished, capsys):
    (own_run / "checkpoints" / "last.ckpt").unlink()
    assert "last.ckpt is missing" in error_of(fit(root, own_run, LAST), capsys)
    assert rows(own_run / "picks.csv") == rows(finished / "picks.csv")


def test_two_commands_cannot_share_a_folder(root, own_run, capsys):
    with RunFolder(own_run).claim():
        assert "Another fit or label is running" in error_of(fit(root, own_run, LAST), capsys)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("--model.lr=0.5", "model.lr was 0.01 and is now 0.5"),
        ("--model.backbone=MinkNet", "model.backbone was SPVCNN and is now MinkNet"),
        ("--query.strategy=Random", "query.strategy was Select and is now Random"),
        ("--query.strategy.subset=9", "query.strategy.subset was 200 and is now 9"),
        ("--query.budget=50", "query.budget was 6000 and is now 50"),
        ("--data.train_split=[0,1]", "missing training scan 02/000000"),
        ("--seed_everything=4", "seed_everything was 0 and is now 4"),
        ("--trainer.max_epochs=4", "trainer.max_epochs was 5 and is now 4"),
    ],
)
def test_a_resume_with_other_settings_is_refused_by_name(root, own_run, tmp_path, capsys, change, named):
    before = snapshot(own_run)
    assert named in error_of(fit(root, own_run, LAST, change), capsys)
    elsewhere = fit(root, tmp_path / "new", "--ckpt_path", own_run / "checkpoints" / "last.ckpt", change)
    assert named in error_of(elsewhere, capsys)
    assert snapshot(own_run) == before and not (tmp_path / "new").exists()


def test_a_split_in_another_spelling_is_the_same_setting(root, own_run, finished):
    assert fit(root, own_run, LAST, "--data.train_split=[5,4,2,01,00]") == 0
    assert_same_run(own_run, finished)


def change_value(path, dtype):
    values = np.fromfile(path, dtype)
    values[8] = 7 if values[8] != 7 else 9
    values.tofile(path)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda root: change_value(sequence(root, "02") / "velodyne/000000.bin", "<f4"), "points in training scan 02/"),
        (
            lambda root: change_value(sequence(root, "03") / "labels/000000.label", "<u4"),
            "labels in validation scan 03/",
        ),
    ],
)
def test_a_resume_on_other_data_is_refused_by_name(own_root, own_run, capsys, change, named):
    change(own_root)
    before = snapshot(own_run)
    assert named in error_of(fit(own_root, own_run, LAST), capsys)
    assert snapshot(own_run) == before
