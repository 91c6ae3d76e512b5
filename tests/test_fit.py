"""Whole runs through the command line."""

import json
from collections import Counter

import numpy as np
import pytest
import torch
import yaml
from helpers import assert_same_run, error_of, fit, rows, sequence, weights
from matplotlib.image import imread

from select_lightning.cli.experiment import Experiment
from select_lightning.cli.main import main
from select_lightning.datasets import SemanticKITTI, SemanticPOSS


def file_of(root, scan, folder, suffix):
    name, frame = scan.split("/")
    return sequence(root, name) / folder / (frame + suffix)


def test_picks_are_whole_voxels_with_their_true_labels(root, finished):
    picks = rows(finished / "picks.csv")
    name_of = {raw: name for name, ids in SemanticPOSS.raw_ids.items() for raw in ids}
    assert list(picks[0]) == ["round", "scan", "point", "label"]
    assert len({pick["scan"] for pick in picks}) == 5
    for scan, number in {(pick["scan"], pick["round"]) for pick in picks}:
        own = {int(p["point"]): p["label"] for p in picks if (p["scan"], p["round"]) == (scan, number)}
        cells = list(
            map(tuple, np.floor(np.fromfile(file_of(root, scan, "velodyne", ".bin"), "<f4").reshape(-1, 4)[:, :3]))
        )
        raw = np.fromfile(file_of(root, scan, "labels", ".label"), "<u4")
        bought = {cells[point] for point in own}
        assert len(bought) == 3
        assert own == {point: name_of.get(raw[point], "ignore") for point, cell in enumerate(cells) if cell in bought}


def test_the_run_folder_tells_one_story(finished):
    rounds, summary = rows(finished / "rounds.csv"), json.loads((finished / "summary.json").read_text())
    bought = Counter(pick["round"] for pick in rows(finished / "picks.csv"))
    assert list(rounds[0]) == [
        "round",
        "epoch",
        "voxels",
        "points",
        "total_points",
        "miou",
        *SemanticPOSS().classes,
        "total_answers",
    ]
    assert [(row["round"], row["epoch"], row["voxels"]) for row in rounds] == [
        (str(r), str(2 * r), "15") for r in range(3)
    ]
    assert {row["round"]: int(row["points"]) for row in rounds} == bought
    assert int(rounds[-1]["total_points"]) == summary["total_points"] == bought.total()
    assert (summary["status"], summary["format_version"], summary["simulated"]) == ("finished", 1, True)
    assert summary["miou"] == pytest.approx(float(rounds[-1]["miou"]), abs=1e-4)
    assert summary["miou"] == pytest.approx(sum(iou or 0 for iou in summary["iou"].values()) / 13)
    assert [iou is None for iou in summary["iou"].values()] == [count == 0 for count in summary["support"].values()]
    assert imread(finished / "picture.png").std() > 0.05


def test_the_saved_config_repeats_the_run_and_the_terminal_follows_it(finished, tmp_path, capsys):
    assert main(["fit", "--config", str(finished / "config.yaml"), "--run_dir", str(tmp_path)]) == 0
    assert_same_run(tmp_path, finished)
    shown, rounds = capsys.readouterr().out, rows(finished / "rounds.csv")
    for text in ("5 to train on", "after epochs 2, 4", "6,000 points in all", "numba on cpu", "traffic-sign"):
        assert text in shown
    assert "Epoch 2: loss" in shown and f"Round 1 after epoch 2, at mIoU {float(rounds[0]['miou']):.1f}:" in shown


def test_workers_and_the_validation_interval_change_nothing_but_the_seed_does(root, finished, tmp_path):
    assert fit(root, tmp_path / "same", "--data.num_workers=2", "--trainer.check_val_every_n_epoch=7") == 0
    assert_same_run(tmp_path / "same", finished)
    assert fit(root, tmp_path / "other", "--seed_everything=1", "--trainer.max_epochs=1") == 0
    assert rows(tmp_path / "other" / "picks.csv")[:9] != rows(finished / "picks.csv")[:9]


def test_hidden_labels_change_no_pick_and_no_weight(own_root, finished, tmp_path):
    picks, rng = rows(finished / "picks.csv"), np.random.default_rng(0)
    for scan in {pick["scan"] for pick in picks}:
        path = file_of(own_root, scan, "labels", ".label")
        raw, bought = np.fromfile(path, "<u4"), [int(pick["point"]) for pick in picks if pick["scan"] == scan]
        scrambled = rng.integers(0, 23, len(raw)).astype("<u4")
        scrambled[bought] = raw[bought]
        scrambled.tofile(path)
    assert fit(own_root, tmp_path / "run") == 0
    assert_same_run(tmp_path / "run", finished)


def test_validation_labels_change_no_pick_and_no_weight(own_root, finished, tmp_path):
    path = file_of(own_root, "03/000000", "labels", ".label")
    np.full_like(np.fromfile(path, "<u4"), 7).tofile(path)
    assert fit(own_root, tmp_path / "run") == 0
    assert rows(tmp_path / "run" / "picks.csv") == rows(finished / "picks.csv")
    torch.testing.assert_close(weights(tmp_path / "run"), weights(finished), rtol=0, atol=0)


@pytest.mark.parametrize("strategy", ["Select", "Random"])
@pytest.mark.parametrize(("budget", "round_budget"), [(17, "null"), (25, 20), ("null", 9)])
def test_no_budget_is_exceeded_and_no_point_is_bought_twice(root, tmp_path, strategy, budget, round_budget):
    caps = [f"--query.budget={budget}", f"--query.round_budget={round_budget}", "--query.per_scan=10"]
    assert fit(root, tmp_path, f"--query.strategy={strategy}", *caps) == 0
    picks = rows(tmp_path / "picks.csv")
    spent = Counter(pick["round"] for pick in picks if pick["round"] != "0")
    assert len({(pick["scan"], pick["point"]) for pick in picks}) == len(picks)
    assert spent["1"] > 0 and spent["1"] <= (9 if round_budget == "null" else round_budget)
    assert spent.total() <= (18 if budget == "null" else budget)


def test_a_run_needs_no_validation_split(root, tmp_path):
    assert fit(root, tmp_path, "--data.val_split=[]") == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["status"], summary["miou"]) == ("finished", None)


def test_poss_preset_holds_the_papers_settings_and_runs_on_simulated_files(root, tmp_path):
    shortened = ["--trainer.max_epochs=1", "--trainer.limit_train_batches=1", "--trainer.accelerator=cpu"]
    assert main(["fit", "--config", "poss.yaml", f"--data.root={root}", f"--run_dir={tmp_path}", *shortened]) == 0
    config = yaml.safe_load((tmp_path / "config.yaml").read_text())
    assert [config["data"][key] for key in ("voxel_size", "batch_size", "val_split")] == [0.05, 4, ["03"]]
    keys = ("voxel_size", "per_scan", "every_n_epochs", "rounds", "budget")
    assert [config["query"][key] for key in keys] == [0.25, 1, 3, 5, 6000]
    assert (config["model"]["lr"], config["model"]["backbone"]["init_args"]["width"]) == (0.01, 1)


@pytest.mark.parametrize(("preset", "dataset"), [("poss.yaml", SemanticPOSS), ("kitti", SemanticKITTI)])
def test_an_overlay_changes_only_what_it_is_about(preset, dataset):
    plain = Experiment("fit", ["--config", preset]).resolved_config()
    overlaid = Experiment("fit", ["--config", preset, "--config", "author_code.yaml"]).resolved_config()
    assert (plain["data"]["train_split"], plain["trainer"]["max_epochs"]) == (list(dataset.train_split), 60)
    plain["model"]["lr_per_sample"] = True
    plain["query"] |= {"budget": None, "round_budget": 6000}
    assert overlaid == plain


def test_validate_needs_only_the_checkpoint(finished, capsys):
    checkpoint = ["validate", "--ckpt_path", str(finished / "checkpoints" / "last.ckpt"), "--trainer.accelerator=cpu"]
    miou = json.loads((finished / "summary.json").read_text())["miou"]
    assert main(checkpoint) == 0
    assert f"mIoU {miou:.1f} by the official rule" in capsys.readouterr().out
    assert "width 0.07" in error_of(main([*checkpoint, "--model.backbone.width=0.2"]), capsys)


def test_simulate_writes_what_fit_reads(tmp_path):
    assert main(["simulate", str(tmp_path / "scans"), "--frames=2", "--column_step=60"]) == 0
    assert len(SemanticPOSS().open(tmp_path / "scans").index(SemanticPOSS.train_split, "split")) == 10
