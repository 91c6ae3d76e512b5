"""What only a GPU would otherwise show."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import torch
from dense import random_cells, sites_of_cells
from helpers import fit, fit_arguments, sequence, summary
from test_contract import VARIATIONS

from select_lightning import SegmentationModule
from select_lightning.models import MinkNet
from select_lightning.sparse import create_engine
from select_lightning.training.inference import predicting

SHORT = (
    *("--data.train_split=[0]", "--data.voxel_size=6", "--data.batch_size=1", "--model.backbone.width=0.04"),
    *("--trainer.max_epochs=2", "--trainer.check_val_every_n_epoch=2", "--query.every_n_epochs=1"),
)


def on_pretend_device(*commands, **options):
    script = Path(__file__).with_name("pretend_device.py")
    return subprocess.run(
        [sys.executable, script, json.dumps(commands)], env=os.environ | {"PYTHONPATH": "."}, **options
    )


def test_no_strategy_mixes_devices_or_breaks_determinism(root, tmp_path):
    shutil.copytree(root, scans := tmp_path / "scans")
    (sequence(scans, "00") / "poses.txt").write_text("1 0 0 0 0 1 0 0 0 0 1 0\n")
    variations = {
        **VARIATIONS,
        "full": ["--query.strategy=Full", "--model.class_weights=inverse"],
        "tiles": ["--data.voxel_size=1.5", "--data.tile_sites=300", "--data.steps_per_epoch=1"],
    }
    shallow, run = "--model.backbone=engines.Shallow", tmp_path / "whole"
    commands = [
        *(fit_arguments(scans, tmp_path / name, *SHORT, shallow, *words) for name, words in variations.items()),
        fit_arguments(scans, run, *SHORT),
        fit_arguments(
            scans, run / "auto", "--config=auto.yaml", *SHORT, "--data.steps_per_epoch=1", "--query.rounds=1"
        ),
        fit_arguments(scans, run / "2", *SHORT, shallow, "--query.strategy=Replay", f"--query.strategy.picks={run}"),
        ["predict", f"--ckpt_path={run}/checkpoints/last.ckpt", f"--input={sequence(scans, '01')}", f"--output={run}"],
    ]
    on_pretend_device(*commands, check=True)
    assert {(summary(tmp_path / name)["device"], summary(tmp_path / name)["status"]) for name in variations} == {
        ("pretend", "finished")
    }


def test_the_pretend_device_catches_a_tensor_left_on_the_host(root, tmp_path):
    (tmp_path / "careless.py").write_text(
        "import torch\nfrom select_lightning.strategies import Scorer\n"
        "class Careless(Scorer):\n    def score(self, view): return view.voxels.sizes * torch.rand(len(view.voxels))"
    )
    words = fit_arguments(root, tmp_path / "run", *SHORT, "--query.strategy=careless.Careless")
    assert "tensors from two devices" in on_pretend_device(words, capture_output=True, text=True, cwd=tmp_path).stderr


def test_predicting_makes_the_models_gpu_the_current_one(monkeypatch):
    current, model = [], SegmentationModule(list("ab"), MinkNet(0.05))
    monkeypatch.setattr(model, "_device", torch.device("cuda", 1))
    monkeypatch.setattr(torch.random, "fork_rng", nullcontext)
    monkeypatch.setattr(torch.cuda, "device", lambda device: nullcontext(current.append(device)))
    with predicting(model):
        assert current == [torch.device("cuda", 1)]


def test_half_precision_does_not_round_the_coordinates():
    """In bfloat16, every x from 63.9 to 64.2 is 64."""
    torch.manual_seed(0)
    network, sites, first = MinkNet(0.25), sites_of_cells(random_cells(0, 8, 0.3)), []
    network.stem[0].weight.data[torch.arange(27) != 13] = 0
    network.stem[0].register_forward_hook(lambda layer, inputs, output: first.append(output.detach().float()))
    sites.inputs.uniform_(63.9, 64.2)
    for enabled in (True, False):
        with torch.autocast("cpu", torch.bfloat16, enabled):
            create_engine("torch").encode(network, sites)
    torch.testing.assert_close(*first, rtol=0, atol=0.02)


def test_the_summary_names_the_engine_that_ran(root, finished, tmp_path):
    assert fit(root, tmp_path, *SHORT, "--model.engine=torch") == 0
    assert (summary(finished)["engine"], summary(tmp_path)["engine"]) == ("numba", "torch")
