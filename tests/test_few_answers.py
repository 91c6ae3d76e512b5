"""Shape features, segments, a budget in answers, and the quick model."""

import json
import shutil
from dataclasses import replace

import downloads
import numpy as np
import pytest
import torch
import yaml
from helpers import assert_same_run, fit, predict, rows, sequence, summary, vertices
from people import HUMAN, LAST, answer_csv, command

from select_lightning import SegmentationModule
from select_lightning.core.scan import Batch, Scan
from select_lightning.data.crops import cropped
from select_lightning.data.source import Tiler
from select_lightning.datasets import Custom, SemanticPOSS
from select_lightning.extras import quick
from select_lightning.geometry import Segment
from select_lightning.geometry.shape import cells_of, feature_count

AUTO = (
    *("--config=auto.yaml", "--model.backbone.width=0.07", "--data.steps_per_epoch=2", "--trainer.max_epochs=2"),
    *("--query.rounds=2", "--query.answers=31"),
)


@pytest.fixture(scope="module", autouse=True)
def short_quick_model():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quick, "STEPS", 40)
        yield


@pytest.fixture(scope="module")
def run(root, tmp_path_factory, short_quick_model):
    folder = tmp_path_factory.mktemp("auto")
    assert fit(root, folder, *AUTO) == 0
    return folder


def room(points=20_000):
    xyz, part = downloads.cloud("room", points)
    return torch.from_numpy(xyz).float() + 3e-4, torch.from_numpy(part)


def test_features_do_not_depend_on_the_frame_and_tiles_leave_no_seam():
    xyz, part = room()
    shade = part[:, None] / 2
    cells, moved = (cells_of(xyz + torch.tensor(shift), shade, 0.25) for shift in ([0.0, 0, 0], [30.0, -60, 30]))
    assert cells.features.shape[1] == feature_count(1) and torch.equal(cells.of_point, moved.of_point)
    assert ((cells.features - moved.features).abs() < 0.05).float().mean() > 0.99
    tiles = list(Tiler(Custom(["a", "b"]), 0.02, 3000, shape_cell=0.25).tiles_of(Scan("a", xyz, shade)))
    assert len(tiles) > 2
    for tile in tiles:
        assert torch.equal(tile.cells.features[tile.cells.of_point], cells.features[cells.of_point[tile.rows]])


def test_segments_are_small_and_keep_to_one_surface():
    xyz, part = room()
    segment = Segment(0.1).partition(xyz, torch.zeros(len(xyz), 0))
    votes = torch.zeros(int(segment.max()) + 1, 3).index_put_((segment, part), torch.ones(len(part)), accumulate=True)
    assert votes.amax(dim=1).sum() / len(part) > 0.97 and len(votes) < len(part) / 10
    assert max(float(np.ptp(xyz[segment == number].numpy(), axis=0).max()) for number in segment.unique()) < 2.5


def test_the_budget_is_in_answers_and_each_gives_a_segment_its_commonest_class(root, run):
    table = rows(run / "rounds.csv")
    assert [(row["voxels"], row["total_answers"]) for row in table] == [("11", "11"), ("10", "21"), ("10", "31")]
    assert (
        summary(run)["total_answers"] == 31 and all(row["miou"] for row in table) and min(summary(run)["purity"]) > 0.5
    )
    data, reader = (
        SegmentationModule.load_from_checkpoint(run / "checkpoints/last.ckpt").tiler,
        SemanticPOSS().open(root),
    )
    for name in {row["scan"] for row in rows(run / "picks.csv")}:
        scan, truth = reader.scan(name), reader.truth(name)
        segment = Segment(data.shape_cell).partition(scan.xyz, scan.attributes)
        given = {int(row["point"]): row["label"] for row in rows(run / "picks.csv") if row["scan"] == name}
        for members in ((segment == number).nonzero()[:, 0] for number in segment[list(given)].unique()):
            known = truth[members][truth[members] >= 0]
            commonest = reader.dataset.classes[known.bincount().argmax()] if len(known) else "ignore"
            assert len(members) >= 5 and {given[point] for point in members.tolist()} == {commonest}


def test_labels_outside_the_answered_segments_change_nothing(own_root, run, tmp_path):
    for name in SemanticPOSS.train_split:
        labels = np.fromfile(path := sequence(own_root, name) / "labels/000000.label", "<u4")
        answered = [int(row["point"]) for row in rows(run / "picks.csv") if row["scan"].startswith(name)]
        hidden = np.setdiff1d(range(len(labels)), answered).astype(int)
        labels[hidden] = np.random.default_rng(0).permutation(labels[hidden])
        labels.tofile(path)
    assert fit(own_root, tmp_path / "run", *AUTO) == 0
    assert_same_run(tmp_path / "run", run)


def test_a_run_that_is_stopped_in_a_round_and_in_an_epoch_resumes_exactly(root, run, tmp_path):
    def stop(*arguments):
        raise OSError("stopped")

    def stop_in_epoch_2(callback, trainer, module):
        return stop() if trainer.current_epoch else None

    places = {"strategies.curious._counts": stop, "runs.terminal.Narrator.on_train_epoch_start": stop_in_epoch_2}
    for again, (place, stand_in) in enumerate(places.items()):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(f"select_lightning.{place}", stand_in)
            assert fit(root, tmp_path, *AUTO, *[LAST] * again) == 2
    assert command("fit", "--config", tmp_path / "config.yaml", LAST) == 0
    assert_same_run(tmp_path, run)


@pytest.mark.parametrize("strategy", ["Select", "Random", "Hpal", "CoreSet", "Badge", "Ssdr", "Frugal"])
def test_other_strategies_pick_segments_too(root, tmp_path, strategy):
    settings = (
        "--query.unit=segment",
        "--query.answers=20",
        "--query.budget=null",
        "--trainer.max_epochs=3",
        "--query.rounds=1",
    )
    assert fit(root, tmp_path, *settings, f"--query.strategy={strategy}") == 0
    assert [row["voxels"] for row in rows(tmp_path / "rounds.csv")] == ["10", "10"]


@pytest.mark.parametrize("strategy", ["Bgadl", "Milan", "Hpal", "Sqn", "Full"])
def test_what_methods_add_to_training_works_on_shape_features(root, tmp_path, strategy):
    short = ("--query.rounds=1", "--query.every_n_epochs=1", "--trainer.max_epochs=2")
    assert fit(root, tmp_path, "--config=recommended.yaml", *short, f"--query.strategy={strategy}") == 0
    assert summary(tmp_path)["miou"] > 0


def test_a_crop_keeps_each_cells_label_or_else_its_pseudo_label():
    xyz, _ = room(3000)
    cells = cells_of(xyz, xyz[:, :0], 0.25)
    side = (cells.xyz[cells.of_point, 0] > xyz[:, 0].median()).long()
    labelled = (cells.of_point < 20).nonzero()[:, 0]
    batch = Batch.of([Scan("a", xyz, xyz[:, :0], cells=cells)], 0.5)
    crop = cropped(
        replace(batch, labelled=labelled, labels=side[labelled] + 2, guesses=side), 0.25, [torch.Generator()]
    )
    expected = (crop.xyz[:, 0] > xyz[:, 0].median()).long()
    assert torch.equal(crop.labels, expected[crop.labelled] + 2)
    assert torch.equal(crop.guesses, expected.masked_fill(crop.is_labelled(), -1))


def test_a_warm_start_takes_the_inputs_that_its_weights_read(root, finished, run, tmp_path):
    for source, cell in (
        (finished, None),
        (run, yaml.safe_load((run / "config.yaml").read_text())["data"]["shape_cell"]),
    ):
        backbone = ["--model.backbone=MinkNet"] * bool(cell)
        start = (f"--model.weights_from={source}/checkpoints/last.ckpt", *backbone, "--trainer.max_epochs=1")
        folder = tmp_path / str(cell)
        assert fit(root, folder, "--config=recommended.yaml", *start) == 0
        assert yaml.safe_load((folder / "config.yaml").read_text())["data"]["shape_cell"] == cell


def test_people_answer_the_quick_models_rounds_and_the_run_grows(root, tmp_path):
    run = tmp_path / "run"
    for more in ([], ["--query.answers=40", "--query.rounds=3", "--trainer.max_epochs=3"]):
        assert fit(root, run, *AUTO, HUMAN, *more, *[LAST] * bool(more)) == 0
        while summary(run)["status"] == "waiting_for_labels":
            assert command("export", run, "--output", tmp_path / "out") == 0
            answer_csv(tmp_path / "out", SemanticPOSS().open(root))
            assert command("import", run, "--input", tmp_path / "out") == fit(root, run, *AUTO, HUMAN, *more, LAST) == 0
        assert (summary(run)["status"], summary(run)["total_answers"]) == ("finished", 40 if more else 31)


def test_auto_says_what_it_chose_and_its_model_predicts(tmp_path, capsys):
    for name in "ab":
        xyz, part = downloads.cloud(name, 6000)
        (tmp_path / "scans").mkdir(exist_ok=True)
        columns = [*(xyz + 5000).T, 1 + part % 2, part]
        np.save(tmp_path / "scans" / name, np.rec.fromarrays(columns, names="x,y,z,return_number,kind"))
    data = {
        "dataset": {"class_path": "Custom", "init_args": {"classes": ["floor", "wall", "box"], "label_field": "kind"}}
    }
    assert fit(tmp_path / "scans", tmp_path / "run", *AUTO, preset=json.dumps({"data": data})) == 0
    assert "data.dataset.attributes ['return_number']" in capsys.readouterr().out
    shutil.copy(tmp_path / "scans" / "b.npy", tmp_path / "new.npy")
    assert predict(tmp_path / "run", tmp_path / "new.npy", tmp_path / "out") == 0
    assert (vertices(tmp_path / "out" / "new.ply")["label"] == part).mean() > 0.9
