"""A change that fails the layout test needs a new format version, and a migration from this one."""

import json

import numpy as np
import pytest
import torch
import yaml
from helpers import assert_same_run, fit, rows, weights

from select_lightning.cli.main import main
from select_lightning.core.described import flattened
from select_lightning.datasets import Custom
from select_lightning.training import checkpoints


def test_the_layout_of_format_3(finished):
    checkpoint = torch.load(finished / "checkpoints" / "last.ckpt", weights_only=True)
    ours, data, callbacks = checkpoint["select_lightning"], checkpoint["ActiveDataModule"], checkpoint["callbacks"]
    assert (ours["format_version"], set(ours)) == (
        3,
        {"format_version", "steps_per_epoch", "inputs", "config", "summary"},
    )
    assert ours["config"]["model"]["backbone"]["class_path"] == "select_lightning.models.SPVCNN"
    assert ours["config"]["data"]["dataset"]["class_path"] == "select_lightning.datasets.SemanticPOSS"
    assert set(data) == {"seed", "classes", "calibration", "surveys", "labels", "pseudo_labels"}
    assert {name: column.dtype for name, column in data["labels"].items()} == dict.fromkeys(
        ("round", "scan", "point", "label"), torch.int32
    )
    assert {key for key, _ in flattened(data["surveys"])} == {
        f"{split}.{key}" for split in ("training", "validation") for key in ("scans", "checksums")
    }
    assert set(callbacks["ActiveQueryCallback"]) == {
        "history",
        "waiting",
        "epochs_done",
        "steps_done",
        "stopped_at_limit",
        "seconds",
    }
    first = callbacks["ActiveQueryCallback"]["history"][0]
    assert set(first) == {
        "number",
        "scans",
        "epoch",
        "voxels",
        "points",
        "total_points",
        "seconds",
        "loss",
        "scores",
        "mixed",
        "given",
        "unanswered",
        "purity",
    }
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


FORMAT_1_SETTINGS = {
    "data": "root dataset voxel_size batch_size num_workers train_split val_split augmentation",
    "model": "backbone engine lr lr_per_sample momentum weight_decay label_smoothing clip_norm",
    "query": "strategy voxel_size first_round per_scan every_n_epochs rounds budget round_budget oracle",
}


def as_format_2(run):
    checkpoint = torch.load(path := run / "checkpoints" / "last.ckpt")
    ours, data, callbacks = checkpoint["select_lightning"], checkpoint["ActiveDataModule"], checkpoint["callbacks"]
    config, query = ours["config"], callbacks["ActiveQueryCallback"]
    del config["query"]["labels_from_files"], data["classes"], data["calibration"]
    checkpoint["select_lightning"] = {"format_version": 2, "devices": 1, "inputs": ours["inputs"], "config": config}
    for survey in data["surveys"].values():
        survey["checksums"] = survey["checksums"][:, :2].clone()
    del query["stopped_at_limit"], config["optimizer"], config["lr_scheduler"]
    callbacks["Recorder"] = {
        "seconds": query.pop("seconds"),
        "epochs": query.pop("epochs_done"),
        "steps": query.pop("steps_done"),
        "finished": False,
    }
    query["finished"] = False
    for entry in query["history"]:
        del entry["given"], entry["unanswered"], entry["purity"]
    torch.save(checkpoint, path)
    (run / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))


def as_format_1(run):
    """Take out all that later formats added."""
    checkpoint = torch.load(path := run / "checkpoints" / "last.ckpt")
    config = checkpoint["select_lightning"]["config"]
    for section, keys in FORMAT_1_SETTINGS.items():
        config[section] = {key: config[section][key] for key in keys.split()}
    kept = ["classes", *FORMAT_1_SETTINGS["model"].split()[1:]]
    checkpoint["hyper_parameters"] = {key: checkpoint["hyper_parameters"][key] for key in kept}
    checkpoint["select_lightning"] = {"format_version": 1, "devices": 1, "config": config}
    del checkpoint["ActiveDataModule"]["pseudo_labels"]
    query = checkpoint["callbacks"]["ActiveQueryCallback"]
    del query["waiting"], query["finished"]
    for entry in query["history"]:
        del entry["mixed"]
    torch.save(checkpoint, path)
    (run / "config.yaml").write_text(yaml.safe_dump(config))


@pytest.mark.parametrize("version", [1, 2, 3])
def test_an_interrupted_run_validates_to_its_score_and_resumes_with_its_labels(
    root, finished, tmp_path, monkeypatch, capsys, version
):
    def interrupt(self, trainer, module):
        if trainer.current_epoch == 3:
            raise OSError("interrupted")

    with monkeypatch.context() as patch:
        patch.setattr("select_lightning.runs.terminal.Narrator.on_train_epoch_start", interrupt)
        assert fit(root, tmp_path) == 2
    for earlier in [as_format_2, as_format_1][: 3 - version]:
        earlier(tmp_path)
    inputs = checkpoints.read(tmp_path / "checkpoints" / "last.ckpt")["select_lightning"]["inputs"]
    assert inputs == {"x": 1, "y": 1, "z": 1, "intensity": 255}
    picks, summary = rows(tmp_path / "picks.csv"), json.loads((tmp_path / "summary.json").read_text())
    capsys.readouterr()

    assert main(["validate", f"--ckpt_path={tmp_path / 'checkpoints' / 'last.ckpt'}", "--trainer.accelerator=cpu"]) == 0
    assert summary["miou"] > 0 and f"mIoU {summary['miou']:.1f} by" in capsys.readouterr().out

    assert main(["fit", "--config", str(tmp_path / "config.yaml"), "--ckpt_path", "last"]) == 0
    resumed = rows(tmp_path / "picks.csv")
    assert resumed[: len(picks)] == picks and len(resumed) > len(picks)
    assert_same_run(tmp_path, finished)


def test_own_scans_reach_a_network_of_format_2_as_they_did(tmp_path):
    """Kept in the sensor's frame or shifted by whole metres, stretched scan by scan, and with rows of zeros."""
    xyz, shade = np.array([[0, 0, 0], [1, 2, 3], [2, 4, 9]]), [10, 20, 30]
    for name, offset in {"near": 0, "far": 1000.25}.items():
        np.savetxt(tmp_path / f"{name}.txt", np.column_stack([xyz + offset, shade]))
    reader = Custom(["a", "b"]).open(tmp_path).as_format_2()
    assert reader.scan("near").xyz.tolist() == xyz.tolist() and reader.scan("far").origin == (1001, 1002, 1000)
    assert reader.scan("far").attributes[:, 0].tolist() == [0, 0.5, 1]
