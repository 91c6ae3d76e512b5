"""Runs that earlier releases wrote. A new format version adds a folder to tests/stored; none is ever changed."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import rows

from select_lightning.cli.main import main
from select_lightning.training.checkpoints import FORMAT_VERSION


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_an_interrupted_run_validates_to_its_score_and_resumes_with_its_labels(version, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "stored" / f"format-{version}", tmp_path / "copy"))
    picks, summary = rows(Path("run/picks.csv")), json.loads(Path("run/summary.json").read_text())

    assert main(["validate", "--ckpt_path", "run/checkpoints/last.ckpt", "--trainer.accelerator", "cpu"]) == 0
    assert f"mIoU {summary['miou']:.1f} by" in capsys.readouterr().out

    assert main(["fit", "--config", "run/config.yaml", "--ckpt_path", "last"]) == 0
    resumed = rows(Path("run/picks.csv"))
    assert resumed[: len(picks)] == picks and len(resumed) > len(picks)
