"""Two CPU processes under Lightning's DDP."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import assert_same_run, fit_arguments, rows, weights
from lightning.pytorch import Callback, Trainer, seed_everything

from select_lightning import ActiveDataModule, ActiveQueryCallback, SegmentationModule
from select_lightning.cli.main import main
from select_lightning.models import SPVCNN
from select_lightning.training.ranks import Ranks

STEP = "select_lightning.training.module.segmentation_loss"


def launch(root, run_dir, *extra, stop_at_step=0):
    command = [sys.executable, Path(__file__).with_name("killed_fit.py"), STEP, str(stop_at_step), "SIGTERM"]
    arguments = fit_arguments(root, run_dir, "--trainer.devices=2", *extra)
    return subprocess.run([*command, *arguments], stdout=subprocess.PIPE, text=True, timeout=240)


def test_shares():
    assert [Ranks(own, 3).share([1, 2, 3, 4]) for own in range(3)] == [[1, 4], [2], [3]]
    assert [Ranks(own, 3).equal_share([1, 2, 3, 4]) for own in range(3)] == [[1, 4], [2, 1], [3, 2]]
    assert [Ranks(own, 3).equal_share([1]) for own in range(3)] == [[1]] * 3


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_two_processes_pick_and_score_as_one_does_and_resume_exactly(root, tmp_path, capsys):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    unbroken = launch(root, whole)
    assert unbroken.returncode == 0 and unbroken.stdout.count("Round 1 after") == 1

    # Stopped in epoch 3, the checkpoint holds the weights that made the first query.
    assert launch(root, broken, stop_at_step=5).returncode != 0
    queried_with = weights(broken)
    assert launch(root, broken, "--ckpt_path=last").returncode == 0
    assert_same_run(broken, whole)

    class SetWeights(Callback):
        def on_train_epoch_end(self, trainer, module):
            module.load_state_dict(queried_with)

    seed_everything(0, verbose=False)
    data = ActiveDataModule(root, voxel_size=0.8, batch_size=2, num_workers=0)
    query = ActiveQueryCallback(voxel_size=1, per_scan=3, every_n_epochs=1, rounds=1)
    alone = Trainer(max_epochs=2, accelerator="cpu", callbacks=[SetWeights(), query], barebones=True)
    alone.fit(SegmentationModule(data.classes, SPVCNN(0.07)), data)
    picked = [(int(row["round"]), row["scan"], int(row["point"])) for row in rows(whole / "picks.csv")]
    assert [row[:3] for row in data.labels.rows()] == [row for row in picked if row[0] <= 1]

    summary = json.loads((whole / "summary.json").read_text())
    assert sum(summary["support"].values()) == (data.reader.truth("03/000000") >= 0).sum()
    assert main(["validate", f"--ckpt_path={whole / 'checkpoints' / 'last.ckpt'}", "--trainer.accelerator=cpu"]) == 0
    assert f"mIoU {summary['miou']:.1f} by" in capsys.readouterr().out
