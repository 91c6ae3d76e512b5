"""What every strategy that queries must keep to, with its overlay on."""

import shutil
from collections import Counter

import numpy as np
import pytest
import torch
from helpers import error_of, fit, fit_arguments, rows, sequence, summary
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint

from select_lightning import strategies
from select_lightning.cli.experiment import Experiment
from select_lightning.core.described import flattened
from select_lightning.extras import generator

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NAMES = sorted(set(strategies.__all__) - {"Need", "Pool", "QueryStrategy", "Scorer", "View", "Full", "Replay"})
VARIATIONS = {name: [f"--query.strategy={name}"] for name in NAMES} | {
    "recommended": ["--config=recommended.yaml"],
    "points": ["--query.strategy=Hpal", "--query.unit=point"],
    "groups": ["--query.strategy=Badge", "--query.strategy.group=2"],
    "gmm": ["--query.strategy.subset_by=gmm", "--query.strategy.subset=10"],
}
PER_SCAN, BUDGET = 2, 60
SETTINGS = (
    *("--data.train_split=[0,1]", "--data.val_split=[]", "--data.batch_size=3", "--data.voxel_size=1.5"),
    *("--model.backbone=MinkNet", "--trainer.max_epochs=3", "--query.every_n_epochs=1"),
    *(f"--query.per_scan={PER_SCAN}", f"--query.budget={BUDGET}"),
)


@pytest.fixture(scope="module")
def pool(root, tmp_path_factory):
    """Three frames of one place. Then a scan that round 0 labels whole, and one that the first query finishes."""
    folder = shutil.copytree(root, tmp_path_factory.mktemp("pool") / "scans")
    points = np.fromfile(sequence(root, "00") / "velodyne/000000.bin", "<f4").reshape(-1, 4)
    labels = np.fromfile(sequence(root, "00") / "labels/000000.label", "<u4")
    for name, frames in {
        "00": [slice(0, None, 2), slice(0, None, 3), slice(0, None, 4)],
        "01": [[5], [9, 400, 900]],
    }.items():
        for number, kept in enumerate(frames):
            points[kept].tofile(sequence(folder, name) / f"velodyne/{number:06d}.bin")
            labels[kept].tofile(sequence(folder, name) / f"labels/{number:06d}.label")
        (sequence(folder, name) / "poses.txt").write_text("1 0 0 0 0 1 0 0 0 0 1 0\n" * len(frames))
    return folder


def run(root, variation, *callbacks, resume=None):
    parts = Experiment("fit", fit_arguments(root, "unused", *SETTINGS, *variation)[1:])
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    callbacks = [parts.query, *callbacks]
    trainer = Trainer(
        max_epochs=3, accelerator="cpu", callbacks=callbacks, enable_checkpointing=len(callbacks) > 1, **quiet
    )
    trainer.fit(parts.model, datamodule=parts.datamodule, ckpt_path=resume)
    return parts


def outcome(parts):
    data = parts.datamodule
    return {**parts.model.state_dict(), "bought": data.labels.state_dict(), "guessed": data.pseudo_labels.state_dict()}


@pytest.mark.parametrize("name", VARIATIONS)
def test_the_contract(pool, tmp_path, monkeypatch, name):
    monkeypatch.setattr(generator, "FIT_STEPS", 3)
    first = run(
        pool, VARIATIONS[name], ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1, save_on_train_epoch_end=True)
    )
    bought, reader = list(first.datamodule.labels.rows()), first.datamodule.reader

    assert len({row[1:3] for row in bought}) == len(bought)
    assert all(label == reader.truth(scan)[point] for _, scan, point, label in bought)
    spent = Counter(row[0] for row in bought)
    assert 0 < spent[1] <= BUDGET / 2 and spent[2] > 0 and spent[1] + spent[2] <= BUDGET
    unit = (
        (lambda scan, point: point)
        if name == "points"
        else lambda scan, point: str(reader.scan(scan).xyz[point].floor())
    )
    picks = Counter(own[:2] for own in {(number, scan, unit(scan, point)) for number, scan, point, _ in bought})
    assert max(picks.values()) == PER_SCAN and picks[0, "01/000000"] == 1

    # The same seed, with every label that was not bought replaced.
    blind = shutil.copytree(pool, tmp_path / "blind")
    for scan in first.datamodule.train_scans:
        labels = np.fromfile(path := sequence(blind, scan[:2]) / f"labels/{scan[3:]}.label", "<u4")
        hidden = np.setdiff1d(range(len(labels)), [point for _, own, point, _ in bought if own == scan]).astype(int)
        labels[hidden] = np.random.default_rng(0).integers(0, 23, len(hidden))
        labels.tofile(path)
    torch.testing.assert_close(outcome(run(blind, VARIATIONS[name])), outcome(first), rtol=0, atol=0)

    resumed = run(pool, VARIATIONS[name], resume=tmp_path / "epoch=0.ckpt")
    torch.testing.assert_close(outcome(resumed), outcome(first), rtol=0, atol=0)
    assert bool(len(first.datamodule.pseudo_labels)) == (name == "Lidal")


@pytest.mark.parametrize("name", NAMES)
def test_tiles_count_as_one_scan_and_a_pool_may_run_out(pool, monkeypatch, name):
    monkeypatch.setattr(generator, "FIT_STEPS", 1)
    tiled = ("--data.tile_sites=200", "--data.voxel_size=0.05", "--data.train_split=[0]", "--data.batch_size=2")
    for settings, voxels in ((tiled, [6, 6]), (["--data.train_split=[1]"], [3, 1, 0])):
        parts = Experiment(
            "fit", fit_arguments(pool, "", *SETTINGS, *settings, "--query.budget=null", *VARIATIONS[name])[1:]
        )
        query = parts.query
        query.rounds = len(voxels) - 1
        parts.build_trainer([query]).fit(parts.model, datamodule=parts.datamodule)
        assert [entry.voxels for entry in query.history] == voxels


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("--query.strategy=Lidal", "Lidal, which needs poses"),
        ("--query.strategy=Milan --query.strategy.clusters=9", "data.propagate_over is 50"),
        ("--query.per_scan=null --query.share=0.01", "a number for Select"),
        ("--query.per_scan=null --query.strategy=Hpal", "query.share"),
        ("--query.strategy=Replay --query.strategy.picks=nowhere", "nowhere is not a file"),
        ("--query.strategy.stages=[4]", "query.strategy.stages"),
        ("--data.augmentation.indoor=true", "rgb"),
    ],
)
def test_what_a_strategy_lacks_is_named_before_training(own_root, tmp_path, capsys, arguments, said):
    (sequence(own_root, "04") / "poses.txt").unlink()
    assert said in error_of(fit(own_root, tmp_path / "run", *arguments.split()), capsys)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--query.strategy=SQN", {"model.backbone": "SqnNet", "model.backbone.width": 0.07}),
        ("--query.strategy Basal", {"query.first_round": "Basal"}),
        ("--query.strategy=Hpal --model.mean_teacher=false", {"model.mean_teacher": False}),
        ("--query.strategy=Milan --query.strategy=Random", {"data.propagate_over": None}),
        ("--query.strategy.passes=3 --query.strategy=Bgadl", {"query.strategy.passes": 20, "model.generator": True}),
        ("--query.strategy.passes=3 --query.strategy=Select", {"query.strategy.passes": 3}),
        ("--config=hpal/hmmu", {"model.mean_teacher": False, "query.strategy.suppress": False}),
    ],
)
def test_naming_a_method_brings_its_overlay_and_later_settings_win(root, arguments, expected):
    config = dict(flattened(Experiment("fit", fit_arguments(root, "", *arguments.split())[1:]).resolved_config()))
    assert {key: config[key] for key in expected} == expected


def test_full_trains_on_every_label_and_writes_no_picks(root, tmp_path):
    assert fit(root, tmp_path, "--query.strategy=Full", "--trainer.max_epochs=3") == 0
    assert fit(root, tmp_path, "--query.strategy=Full", "--trainer.max_epochs=3", "--ckpt_path=last") == 0
    assert summary(tmp_path)["total_points"] == summary(tmp_path)["pool_points"] and summary(tmp_path)["miou"] > 0
    assert len(rows(tmp_path / "rounds.csv")) == 1 and not (tmp_path / "picks.csv").exists()


def test_replay_repeats_a_run_from_its_picks_and_takes_their_labels(root, finished, tmp_path, capsys):
    replay = ("--query.strategy=Replay", "--query.budget=1", "--query.per_scan=1")
    assert fit(root, tmp_path / "same", *replay, f"--query.strategy.picks={finished}") == 0
    assert sorted(map(str, rows(tmp_path / "same" / "picks.csv"))) == sorted(map(str, rows(finished / "picks.csv")))
    assert [row["voxels"] for row in rows(tmp_path / "same" / "rounds.csv")] == ["15"] * 3

    (picks := tmp_path / "mine.csv").write_text(
        "Round;Scan;Point;Label\n0;00/000000;7,0E+00;Rider\n1;01/000000;3.0;pole\n"
    )
    other = (*replay, f"--query.strategy.picks={picks}", "--model.backbone=MinkNet")
    assert "round 1 would never come" in error_of(
        fit(root, tmp_path / "other", *other, "--trainer.max_epochs=2"), capsys
    )
    assert fit(root, tmp_path / "other", *other, "--trainer.max_epochs=3") == 0
    assert (tmp_path / "other" / "picks.csv").read_text().split()[1:] == ["0,00/000000,7,rider", "1,01/000000,3,pole"]
