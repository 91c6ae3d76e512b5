"""A backbone, a loss and a unit from outside the package, and what Lightning's users expect."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import SMALL, error_of, fit, fit_arguments, predict, rows, sequence, summary, vertices, weights
from lightning.pytorch import Trainer, seed_everything
from lightning.pytorch.loggers import CSVLogger
from people import LAST, command
from wandb_files import records_in

from select_lightning import ActiveDataModule, ActiveQueryCallback, SegmentationModule, strategies
from select_lightning.core.errors import InputError
from select_lightning.extras import generator
from select_lightning.models import MinkNet, SqnNet

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
GUIDE = (Path(__file__).parents[1] / "docs" / "python.md").read_text()
SHORT = ("--trainer.max_epochs=3", "--query.every_n_epochs=1")


def checkpoint(run):
    return run / "checkpoints" / "last.ckpt"


def test_the_guides_backbone_loss_and_unit_fit_validate_and_predict(root, tmp_path, monkeypatch, capsys):
    for name, code in re.findall(r"```python\n# (\w+\.py)\n(.*?)```", GUIDE, re.DOTALL):
        (tmp_path / name).write_text(code)
    (tmp_path / "mine.yaml").write_text(re.search(r"```yaml\n(.*?)```", GUIDE, re.DOTALL)[1])
    monkeypatch.syspath_prepend(tmp_path)
    small = [f"--{key}={value}" for key, value in SMALL.items() if "backbone" not in key]
    settings = "--config=poss.yaml", f"--config={tmp_path / 'mine.yaml'}", *small, f"--data.root={root}"
    assert command("fit", *settings, f"--run_dir={tmp_path / 'run'}") == 0
    assert command("fit", *settings, f"--run_dir={tmp_path / 'plain'}", "--model.extras=[]") == 0
    trained = weights(tmp_path / "run")
    assert sum(map(torch.numel, trained.values())) < 3000 and trained["classifier.weight"].shape == (13, 24)
    assert not torch.equal(trained["classifier.weight"], weights(tmp_path / "plain")["classifier.weight"])

    first = [row for row in rows(tmp_path / "run" / "picks.csv") if (row["round"], row["scan"]) == ("0", "00/000000")]
    column = np.floor(np.fromfile(sequence(root, "00") / "velodyne/000000.bin", "<f4").reshape(-1, 4)[:, :2] / 2) @ [
        1,
        1000,
    ]
    points = [int(row["point"]) for row in first]
    assert len(set(column[points])) == 3 and np.isin(column, column[points]).sum() == len(points)

    capsys.readouterr()
    validate, named = (
        ("validate", f"--ckpt_path={checkpoint(tmp_path / 'run')}"),
        "--model.backbone=attention.Attention",
    )
    assert "pass --model.backbone attention.Attention" in error_of(command(*validate), capsys)
    assert (
        command(*validate, named) == 0 and f"mIoU {summary(tmp_path / 'run')['miou']:.1f} by" in capsys.readouterr().out
    )
    assert predict(tmp_path / "run", sequence(root, "03"), tmp_path / "out", named) == 0
    points = np.fromfile(sequence(root, "03") / "velodyne/000000.bin", "<f4").reshape(-1, 4)
    probabilities = SegmentationModule.load_from_checkpoint(checkpoint(tmp_path / "run")).segment(points)
    assert np.array_equal(probabilities.argmax(axis=1), vertices(tmp_path / "out" / "000000.ply")["label"])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize(
    "change",
    [
        {"backbone": {"class_path": "planted.Net"}},
        {"backbone": "planted.Net"},
        {"class_path": "planted.Net"},
        {"lr": "planted.Net"},
    ],
)
def test_no_code_runs_from_a_checkpoint(finished, tmp_path, monkeypatch, capsys, change):
    (tmp_path / "planted.py").write_text("raise SystemExit('it ran')")
    monkeypatch.syspath_prepend(tmp_path)
    stored = torch.load(checkpoint(finished))
    stored["select_lightning"]["config"]["model"] |= change
    stored["hyper_parameters"]["_instantiator"] = "planted.make"
    torch.save(stored, path := tmp_path / "a.ckpt")
    assert "planted.Net" in error_of(command("validate", f"--ckpt_path={path}"), capsys)
    with pytest.raises((InputError, TypeError, AttributeError)):
        SegmentationModule.load_from_checkpoint(path)


def from_python(root, strategy, backbone=MinkNet, **trainer):
    seed_everything(0, verbose=False)
    data = ActiveDataModule(root, voxel_size=0.8, batch_size=2, num_workers=0)
    model = SegmentationModule(data.classes, backbone(0.07, 0.2))
    query = ActiveQueryCallback(strategy, voxel_size=1.0, per_scan=3, every_n_epochs=1, rounds=2)
    trainer = Trainer(
        **{"logger": False, "enable_checkpointing": False, **trainer},
        max_epochs=3,
        callbacks=[query],
        accelerator="cpu",
        enable_progress_bar=False,
    )
    trainer.fit(model, datamodule=data)
    return trainer, model, data


@pytest.mark.parametrize("name", ["Basal", "Bgadl", "Hpal", "Milan", "Sqn", "Select"])
def test_a_method_is_the_same_from_python(root, tmp_path, monkeypatch, name):
    monkeypatch.setattr(generator, "FIT_STEPS", 3)
    assert fit(root, tmp_path, *SHORT, "--model.backbone=MinkNet", f"--query.strategy={name}") == 0
    _, model, data = from_python(root, getattr(strategies, name)(), SqnNet if name == "Sqn" else MinkNet)
    assert [row[:3] for row in data.labels.rows()] == [
        (int(row["round"]), row["scan"], int(row["point"])) for row in rows(tmp_path / "picks.csv")
    ]
    torch.testing.assert_close(model.state_dict(), weights(tmp_path), rtol=0, atol=0)


def test_a_strategy_chooses_only_what_was_left_open(root):
    data, query = ActiveDataModule(root), ActiveQueryCallback(strategies.Sqn())
    data.setup("fit")
    for settings, expected in (
        ({}, (SqnNet, "inverse_sqrt")),
        ({"backbone": MinkNet(0.1), "class_weights": "none"}, (MinkNet, "none")),
    ):
        query.adapt(model := SegmentationModule(data.classes, **settings), data)
        assert (type(model.backbone), model.hparams["class_weights"]) == expected


def test_a_run_from_python_logs_its_rounds_and_can_be_predicted_and_reported(root, tmp_path, capsys):
    logger = CSVLogger(tmp_path)
    trainer, model, data = from_python(root, strategies.Hpal(), logger=logger, enable_checkpointing=True)
    logged = rows(Path(logger.log_dir, "metrics.csv"))
    assert [row["round"] for row in logged if row["round"]] == ["0", "1", "2"]
    assert int([row for row in logged if row["labelled_points"]][-1]["labelled_points"]) == len(data.labels)
    assert {"query.strategy: Hpal", "model.backbone.width: 0.07"} <= set(
        Path(logger.log_dir, "hparams.yaml").read_text().splitlines()
    )

    (prediction,), path = trainer.predict(model, datamodule=data), trainer.checkpoint_callback.best_model_path
    assert torch.equal(prediction.labels, model.eval()(data.read("03/000000")))
    assert command("predict", f"--ckpt_path={path}", f"--input={prediction.path}", f"--output={tmp_path / 'out'}") == 0
    assert vertices(tmp_path / "out" / "000000.ply")["label"].tolist() == prediction.labels.tolist()
    assert command("report", tmp_path) == 0 and f"mIoU {model.scores.miou:.1f}" in capsys.readouterr().out


def test_predict_spreads_files_over_processes(root, finished, tmp_path):
    words = [
        "predict",
        f"--ckpt_path={checkpoint(finished)}",
        f"--input={root}",
        "--format=benchmark",
        "--trainer.accelerator=cpu",
    ]
    assert command(*words, f"--output={tmp_path / 'one'}") == 0
    subprocess.run(
        [sys.executable, "-m", "select_lightning", *words, f"--output={tmp_path / 'two'}", "--trainer.devices=2"],
        check=True,
    )
    one, two = (
        {path.parts[-3]: path.read_bytes() for path in (tmp_path / name).rglob("*.label")} for name in ("one", "two")
    )
    assert len(one) == 6 and one == two


def test_an_optimizer_a_scheduler_and_a_subclass_from_the_command_line(root, tmp_path, monkeypatch):
    (tmp_path / "halved.py").write_text(
        "from select_lightning import SegmentationModule\n"
        "class Scaled(SegmentationModule):\n"
        "    def __init__(self, factor: float = 1, **settings):\n"
        "        super().__init__(**settings)\n"
        "        self.factor = factor\n"
        "    def training_step(self, batch): return self.factor * super().training_step(batch)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    chosen = (
        "--optimizer=RMSprop",
        "--optimizer.lr=0.008",
        "--lr_scheduler=StepLR",
        "--lr_scheduler.step_size=1",
        "--lr_scheduler.gamma=0.5",
    )
    assert fit(root, tmp_path / "run", *SHORT, *chosen, "--model=halved.Scaled", "--model.factor=0") == 0
    assert command("fit", "--config", tmp_path / "run" / "config.yaml", LAST, "--trainer.max_epochs=4") == 0
    (state,) = torch.load(checkpoint(tmp_path / "run"))["optimizer_states"]
    assert state["param_groups"][0]["lr"] == 0.008 / 16 and not any(
        values["square_avg"].any() for values in state["state"].values()
    )
    assert SegmentationModule.load_from_checkpoint(checkpoint(tmp_path / "run")).factor == 0


def test_early_stopping_finishes_the_run(root, tmp_path, capsys):
    stop = "--trainer.callbacks=" + json.dumps(
        [{"class_path": "EarlyStopping", "init_args": {"monitor": "val/miou", "patience": 1, "min_delta": 100}}]
    )
    assert fit(root, tmp_path, stop) == fit(root, tmp_path, stop, LAST) == command("report", tmp_path) == 0
    assert (summary(tmp_path)["status"], summary(tmp_path)["epochs"]) == ("finished", 2)
    assert f"mIoU {summary(tmp_path)['miou']:.1f} " in capsys.readouterr().out.splitlines()[-2]


def test_each_trial_of_a_sweep_has_its_own_folder_and_the_agents_id(root, tmp_path):
    for trial in ("abc", "def"):
        words = fit_arguments(root, tmp_path, "--trainer.max_epochs=1", "--wandb.mode=offline")
        subprocess.run(
            [sys.executable, "-m", "select_lightning", *words],
            check=True,
            env=os.environ | {"WANDB_SWEEP_ID": "s", "WANDB_RUN_ID": trial},
        )
        assert {record.run.run_id for record in records_in(tmp_path / trial) if record.HasField("run")} == {trial}


def test_an_offline_run_may_be_resumed(root, tmp_path, monkeypatch):
    monkeypatch.setattr("wandb.init", lambda **settings: sys.exit(settings["resume"]))
    with pytest.raises(SystemExit, match="allow"):
        fit(root, tmp_path, "--wandb.mode=offline")
