import shutil
from collections import Counter

import numpy as np
import pytest
import torch
from helpers import assert_same_run, fit, predict, rows, sequence, summary, vertices
from hypothesis import given
from hypothesis import strategies as st

from select_lightning import ActiveDataModule
from select_lightning.core.keys import MAX_CELLS_ACROSS
from select_lightning.core.scan import Batch, Pick, Scan
from select_lightning.data.augmentation import moved
from select_lightning.data.source import Tiler
from select_lightning.datasets import SemanticPOSS
from select_lightning.geometry import Voxel
from select_lightning.io import cache

TILED = ("--data.tile_sites=600", "--data.voxel_size=0.1", "--trainer.max_epochs=3", "--data.train_split=[0,1]")


@given(seed=st.integers(0, 999), sides=st.tuples(*[st.sampled_from([0, 3, 40, 30_000])] * 3), stray=st.booleans())
def test_tiles_share_out_points_and_whole_voxels_and_each_fits(seed, sides, stray):
    xyz = torch.rand(700, 3, generator=torch.Generator().manual_seed(seed)) * torch.tensor(sides)
    xyz[0, 0] -= 20_000 * stray
    xyz[-100:] = xyz[100:200] + 0.01
    parts = list(Tiler(SemanticPOSS(), 0.05, 100).tiles_of(Scan("a", xyz, torch.zeros(700, 0), declares_units=True)))
    owned, voxels = [], []
    for part in parts:
        batch = Batch.of([part], 0.05)
        own = ~batch.in_margin(batch.xyz)
        owned += part.rows[own].tolist()
        assert (part.xyz.amax(dim=0) - part.xyz.amin(dim=0)).norm() / 0.05 <= MAX_CELLS_ACROSS
        assert len((part.xyz[own].double() / 0.05).floor().unique(dim=0)) <= 150
        assert set(part.rows.tolist()) >= set(
            (torch.cdist(part.xyz[own].double(), xyz.double()) < 1.5).nonzero()[:, 1].tolist()
        )
        found = Voxel(0.75).divide(batch)
        voxels += [
            sorted(members.tolist()) for members in part.rows[found.points].split(found.sizes.tolist()) if len(members)
        ]
    cell = (xyz.double() / 0.75).floor().unique(dim=0, return_inverse=True)[1]
    assert sorted(owned) == list(range(700))
    assert sorted(voxels) == sorted((cell == number).nonzero()[:, 0].tolist() for number in cell.unique())


def test_the_network_sees_a_far_tile_near_the_origin():
    xyz = torch.rand(2000, 3, generator=torch.Generator().manual_seed(0)) * torch.tensor([4000, 20, 5])
    parts = list(Tiler(SemanticPOSS(), 0.05, 100).tiles_of(Scan("a", xyz, torch.zeros(2000, 0))))
    assert len(parts) == 20 and moved(Batch.of(parts, 0.05)).abs().max() < 300


def test_a_tiled_run_counts_by_scan_scores_each_point_once_and_needs_no_cache(root, finished, tmp_path, monkeypatch):
    monkeypatch.setenv(cache.VARIABLE, str(tmp_path / "cache"))
    assert fit(root, tmp_path / "run", *TILED) == 0
    assert [row["voxels"] for row in rows(tmp_path / "run" / "rounds.csv")] == ["6", "6"]
    dataset, scores = SemanticPOSS(), summary(tmp_path / "run")
    reader = dataset.open(root)
    assert scores["support"] == summary(finished)["support"] and scores["steps"] > 3 * 2
    assert scores["pool_points"] == sum(len(reader.truth(f"0{number}/000000")) for number in (0, 1))
    for row in rows(tmp_path / "run" / "picks.csv"):
        assert row["label"] == [*dataset.classes, "ignore"][reader.truth(row["scan"])[int(row["point"])]]

    assert predict(tmp_path / "run", sequence(root, "03"), tmp_path / "out") == 0
    labels, truth = vertices(tmp_path / "out" / "000000.ply")["label"], reader.truth("03/000000").numpy()
    labels, truth = labels[truth >= 0], truth[truth >= 0]
    ious = [((truth == c) & (labels == c)).sum() / max(((truth == c) | (labels == c)).sum(), 1) for c in range(13)]
    assert scores["miou"] == pytest.approx(100 * np.mean(ious))

    clear = "select_lightning.runs.terminal.Narrator.on_train_epoch_start"
    monkeypatch.setattr(clear, lambda *hook: shutil.rmtree(tmp_path / "cache"))
    monkeypatch.setattr("select_lightning.io.cache._in_memory", {})
    monkeypatch.setattr("select_lightning.io.cache.MEMORY_BYTES", 0)
    assert fit(root, tmp_path / "again", *TILED) == 0
    assert_same_run(tmp_path / "again", tmp_path / "run")


def test_every_step_of_a_tiled_scan_has_labels_and_its_own_motion(root):
    data = ActiveDataModule(root, voxel_size=0.05, batch_size=1, num_workers=0, train_split=[0], tile_sites=300)
    data.setup("fit")
    data.labels.add(0, [Pick("00/000000", torch.tensor([5]))], torch.tensor([2]))
    batches = list(data.train_dataloader())
    assert len({str(batch.motion) for batch in batches}) == len(batches) > 3
    assert all(torch.equal(batch.xyz[batch.labelled], data.reader.scan("00/000000").xyz[[5]]) for batch in batches)


def test_subsampling_thins_training_and_not_validation(root):
    data = ActiveDataModule(root, voxel_size=0.8, subsample=2.0)
    data.setup("fit")
    batch, xyz = data.read("00/000000"), data.reader.scan("00/000000").xyz
    assert torch.equal(batch.xyz, xyz[batch.raw_index])
    assert Counter(map(tuple, (batch.xyz / 2).floor().tolist())) == dict.fromkeys(
        map(tuple, (xyz / 2).floor().tolist()), 1
    )
    assert len(data.read("03/000000").xyz) == len(data.reader.truth("03/000000"))
