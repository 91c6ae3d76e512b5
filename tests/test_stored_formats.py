"""Format 1 as released. A change that fails the layout test needs a new version, and a migration from this one."""

import json

import torch
from helpers import fit, rows, weights

from select_lightning.cli.main import main
from select_lightning.runs.settings import flattened


def test_the_layout_of_format_1(finished):
    checkpoint = torch.load(finished / "checkpoints" / "last.ckpt", weights_only=True)
    ours, data, callbacks = checkpoint["select_lightning"], checkpoint["ActiveDataModule"], checkpoint["callbacks"]
    assert (ours["format_version"], set(ours)) == (1, {"format_version", "devices", "config"})
    assert ours["config"]["model"]["backbone"]["class_path"] == "select_lightning.models.SPVCNN"
    assert ours["config"]["data"]["dataset"]["class_path"] == "select_lightning.datasets.SemanticPOSS"
    assert set(data) == {"seed", "surveys", "labels"}
    assert {name: column.dtype for name, column in data["labels"].items()} == dict.fromkeys(
        ("round", "scan", "point", "label"), torch.int32
    )
    assert {key for key, _ in flattened(data["surveys"])} == {
        f"{split}.{key}" for split in ("training", "validation") for key in ("scans", "checksums")
    }
    assert set(callbacks["Recorder"]) == {"seconds", "epochs", "steps", "finished"}
    first = callbacks["ActiveQueryCallback"]["history"][0]
    assert set(first) == {"number", "epoch", "voxels", "points", "total_points", "seconds", "loss", "scores"}
    assert set(first["scores"]) == {"miou", "miou_present", "miou_commonest_class", "iou", "support"}
    shapes = {
        "backbone.stem.0.weight": (27, 4, 2),
        "backbone.encoder.3.step.weight": (8, 8, 8),
        "backbone.decoder.0.blocks.0.skip.weight": (1, 25, 17),
        "backbone.decoder.3.blocks.1.second.norm.running_var": (6,),
        "backbone.point_branch.0.bias": (17,),
        "classifier.weight": (13, 31),
    }
    saved = weights(finished)
    assert {name: saved[name].shape for name in shapes} == shapes


def test_an_interrupted_run_validates_to_its_score_and_resumes_with_its_labels(root, tmp_path, monkeypatch, capsys):
    def interrupt(self, trainer, module):
        if trainer.current_epoch == 3:
            raise OSError("interrupted")

    with monkeypatch.context() as patch:
        patch.setattr("select_lightning.runs.terminal.Narrator.on_train_epoch_start", interrupt)
        assert fit(root, tmp_path) == 2
    picks, summary = rows(tmp_path / "picks.csv"), json.loads((tmp_path / "summary.json").read_text())
    capsys.readouterr()

    assert main(["validate", f"--ckpt_path={tmp_path / 'checkpoints' / 'last.ckpt'}", "--trainer.accelerator=cpu"]) == 0
    assert summary["miou"] > 0 and f"mIoU {summary['miou']:.1f} by" in capsys.readouterr().out

    assert main(["fit", "--config", str(tmp_path / "config.yaml"), "--ckpt_path", "last"]) == 0
    resumed = rows(tmp_path / "picks.csv")
    assert resumed[: len(picks)] == picks and len(resumed) > len(picks)
