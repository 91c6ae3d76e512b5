"""What goes wrong in the middle of a run, and input past the limits."""

import errno
import io
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import laspy
import numpy as np
import pytest
import torch
import wandb
from helpers import assert_same_run, error_of, fit, predict, sequence, summary, vertices

from select_lightning import SegmentationModule
from select_lightning.cli.main import main
from select_lightning.core.errors import InputError
from select_lightning.io.reading import read_cloud
from select_lightning.models import SPVCNN
from select_lightning.runs.terminal import Narrator

LAST = "--ckpt_path=last"


def from_epoch_4(patch, fault):
    patch.setattr(
        Narrator, "on_train_epoch_start", lambda self, trainer, module: trainer.current_epoch == 3 and fault()
    )


def test_a_full_disk_and_a_vanished_scan_leave_the_checkpoint_and_labels_whole(own_root, finished, tmp_path, capsys):
    class Full(io.FileIO):
        def write(self, content):
            if self.tell() + len(content) > 50_000:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(content)

    run, scan, real_open = tmp_path / "run", sequence(own_root, "02") / "velodyne" / "000000.bin", Path.open

    def open_full(path, mode="r", *rest, **more):
        return Full(path, mode) if mode == "w+b" else real_open(path, mode, *rest, **more)

    with pytest.MonkeyPatch.context() as patch:
        from_epoch_4(patch, lambda: patch.setattr(Path, "open", open_full))
        message = error_of(fit(own_root, run), capsys)
    assert "last.ckpt" in message and "Free some space" in message
    assert summary(run)["epochs"] == 3 and [path.name for path in (run / "checkpoints").iterdir()] == ["last.ckpt"]

    with pytest.MonkeyPatch.context() as patch:
        from_epoch_4(patch, lambda: scan.rename(tmp_path / "away"))
        assert f"{scan} is missing" in error_of(fit(own_root, run, LAST), capsys)
    (tmp_path / "away").rename(scan)
    assert fit(own_root, run, LAST) == 0
    assert_same_run(run, finished)


@pytest.mark.parametrize("place", ["init", "Run.log"])
def test_training_goes_on_when_wandb_fails(root, finished, tmp_path, monkeypatch, capsys, place):
    def fail(*args, **kwargs):
        raise BrokenPipeError("the service is gone")

    if place == "init":
        monkeypatch.setattr(wandb, "init", fail)
    else:
        from_epoch_4(monkeypatch, lambda: monkeypatch.setattr(wandb.Run, "log", fail))
    assert fit(root, tmp_path, "--wandb.mode=offline") == 0
    assert capsys.readouterr().err.count("W&B failed") == 1
    assert_same_run(tmp_path, finished)


@pytest.mark.parametrize(
    "plant",
    [
        lambda config: config["data"].update(dataset="planted.Thing"),
        lambda config: config["data"].update(augmentation={"class_path": "planted.Thing"}),
        lambda config: config["model"].update(class_path="planted.Thing"),
        lambda config: config["model"]["backbone"].update(dict_kwargs={"a": {"class_path": "planted.Thing"}}),
        lambda config: config["query"].update(strategy={"class_path": "planted.Thing"}),
        lambda config: config["trainer"].update(callbacks=[{"class_path": "planted.Thing"}]),
    ],
)
def test_no_part_of_a_stored_config_is_imported(root, finished, tmp_path, monkeypatch, plant):
    (tmp_path / "planted.py").write_text("class Thing: pass")
    monkeypatch.syspath_prepend(tmp_path)
    checkpoint = torch.load(finished / "checkpoints" / "last.ckpt")
    plant(checkpoint["select_lightning"]["config"])
    checkpoint["hyper_parameters"]["_instantiator"] = "planted.Thing"
    torch.save(checkpoint, path := tmp_path / "foreign.ckpt")
    assert main(["validate", f"--ckpt_path={path}", "--trainer.accelerator=cpu"]) in (0, 2)
    with suppress(ValueError, AttributeError):
        SegmentationModule.load_from_checkpoint(path, backbone=SPVCNN(0.07))
    assert "planted" not in sys.modules


def test_a_stray_point_far_away_changes_no_other_prediction_much_and_training_runs(own_root, finished, tmp_path):
    points = np.fromfile(path := sequence(own_root, "01") / "velodyne" / "000000.bin", "<f4").reshape(-1, 4)
    fine = ("--data.voxel_size=0.05",)
    points[:-1].tofile(tmp_path / "clean.bin")
    points[-1, :3] = 30_000, 2, 0
    points.tofile(path)
    for source in (tmp_path / "clean.bin", path):
        assert predict(finished, source, tmp_path / "out", *fine) == 0
    assert np.array_equal(
        vertices(tmp_path / "out" / "000000.ply")["label"][:-1], vertices(tmp_path / "out" / "clean.ply")["label"]
    )
    assert (
        fit(
            own_root,
            tmp_path / "run",
            *fine,
            "--query.strategy=Hpal",
            "--trainer.max_epochs=3",
            "--data.train_split=[1]",
        )
        == 0
    )


def test_too_many_points_are_refused_before_they_are_read(tmp_path):
    with (tmp_path / "a.bin").open("wb") as stream:
        stream.truncate(16 * 100_000_001)  # a sparse file
    (tmp_path / "a.pcd").write_text(
        "FIELDS x\nSIZE 4\nTYPE F\nCOUNT 1\nWIDTH 100000001\nPOINTS 100000001\nDATA binary\n"
    )
    laspy.create(point_format=1).write(tmp_path / "a.las")
    with (tmp_path / "a.las").open("r+b") as stream:
        stream.seek(107)
        stream.write((100_000_001).to_bytes(4, "little"))
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="over the limit of 100,000,000"):
            read_cloud(path)


@pytest.mark.parametrize("words", ["--help", "predict --help", "export", "simulate --frames x", "status RUN", "report"])
def test_light_commands_import_nothing_heavy(finished, words):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "select_lightning",
        *words.replace("RUN", str(finished)).split(),
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == (0 if words.endswith(("help", "RUN")) else 2)
    assert "argparse" in result.stderr and "torch" not in result.stderr and "scipy" not in result.stderr
