"""A user's folder, from its YAML to predictions."""

import downloads
import laspy
import numpy as np
import pytest
import torch
import yaml
from helpers import check, error_of, fit, predict, rows, summary, vertices, weights

from select_lightning import ActiveDataModule, SegmentationModule
from select_lightning.core.errors import InputError
from select_lightning.datasets import S3DIS, Custom, SemanticKITTI
from select_lightning.datasets.calibration import middle_of
from select_lightning.models import SPVCNN

UTM = np.array([512_345.0, 5_403_210.0, 310.0])
CLASSES = {"wall": 6, "ground": 2, "=box $x^$": [17, 18]}
BLANK = [0, 7, 100]


def survey_file(path, offset=UTM):
    xyz, part = downloads.cloud(path.stem)
    values = np.column_stack([xyz + offset, 3000 * part + 11, np.array([2, 6, 17])[part]])
    values[BLANK, :3] = np.nan
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, values, fmt="%.3f", delimiter=",", header="X,Y,Z,Intensity,Class", comments="")
    return values


def config(folder, val_split=("010",), **described):
    dataset = {"class_path": "Custom", "init_args": {"classes": CLASSES, **described}}
    text = yaml.safe_dump({"data": {"dataset": dataset, "val_split": list(val_split)}}, sort_keys=False)
    (folder / "own.yaml").write_text(text.replace("'010'", "010"))
    return folder / "own.yaml"


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    for name in ("day1/a.csv", "day1/b.csv", "-day2/a.csv", "010/c.csv"):
        survey_file(folder / "scans" / name)
    assert (
        fit(folder / "scans", folder / "run", "--trainer.max_epochs=3", preset=config(folder, label_field="class")) == 0
    )
    return folder


def test_picks_name_rows_of_the_raw_file_and_names_stay_text(own):
    picks = rows(own / "run" / "picks.csv")
    assert {row["scan"] for row in picks} == {"day1/a", "day1/b", "'-day2/a"}
    assert list(rows(own / "run" / "rounds.csv")[0])[-4:-1] == ["wall", "ground", "'=box $x^$"]
    cells = {}
    for row in picks:
        point, (xyz, part) = int(row["point"]), downloads.cloud(row["scan"][-1])
        assert point not in BLANK and row["label"] == ("ground", "wall", "'=box $x^$")[part[point]]
        cells.setdefault((row["scan"], *np.floor(xyz[point] - middle_of(np.delete(xyz, BLANK, axis=0)))), set()).add(
            row["round"]
        )
    assert len(cells) == 18 and all(len(rounds) == 1 for rounds in cells.values())


@pytest.mark.parametrize("kind", ["ply", "las"])
def test_predictions_keep_order_blank_rows_and_coordinates_and_match_validation(own, tmp_path, kind):
    values = survey_file(tmp_path / "in" / "c.csv")
    assert predict(own / "run", tmp_path / "in", tmp_path / "in" / "out", f"--format={kind}") == 0
    assert predict(own / "run", tmp_path / "in", tmp_path / "in" / "out", f"--format={kind}") == 0
    (path,) = (tmp_path / "in" / "out").iterdir()
    found = vertices(path) if kind == "ply" else laspy.read(path)
    xyz, labels = np.column_stack([found[axis] for axis in "xyz"]), np.asarray(found["label"])
    kept = np.isfinite(values[:, 0])
    np.testing.assert_allclose(xyz[kept], values[kept, :3], rtol=0, atol=1e-6)
    assert np.flatnonzero(labels == -1).tolist() == BLANK
    if kind == "las":
        assert np.array_equal(found.classification, np.array([6, 2, 17, 0])[labels]) and np.sum(found.withheld) == 3
    truth, labels = np.array([1, 0, 2])[downloads.cloud("c")[1]][kept], labels[kept]
    ious = [100 * ((truth == c) & (labels == c)).sum() / ((truth == c) | (labels == c)).sum() for c in range(3)]
    assert list(summary(own / "run")["iou"].values()) == pytest.approx(ious)


def test_a_las_file_keeps_its_other_fields(finished, tmp_path):
    data = laspy.create(point_format=1)
    data.header.offsets = UTM
    data.x, data.y, data.z = (downloads.cloud("a")[0] + UTM).T
    data.gps_time = np.arange(320.0)
    data.vlrs.append(laspy.VLR("survey", 7, record_data=b"datum"))
    data.write(tmp_path / "a.laz")
    assert predict(finished, tmp_path / "a.laz", tmp_path, "--format=las") == 0
    found = laspy.read(tmp_path / "a.las")
    assert all(np.array_equal(found[name], data[name]) for name in ("X", "Y", "Z", "gps_time"))
    assert found.vlrs[0].record_data == b"datum" and found.label.min() >= 0


def test_predict_replaces_nobodys_cloud_and_goes_on_past_a_bad_file(own, tmp_path, capsys):
    survey_file(tmp_path / "in" / "a.csv")
    np.save(tmp_path / "in" / "a.npy", np.full((4, 3), np.nan))
    (tmp_path / "in" / "0.pcd").write_text("junk")
    assert "0.pcd is damaged" in error_of(predict(own / "run", tmp_path / "in", tmp_path / "out"), capsys)
    assert len(vertices(tmp_path / "out" / "a.csv.ply")) == 320
    assert vertices(tmp_path / "out" / "a.npy.ply")["label"].tolist() == [-1] * 4

    (mine := tmp_path / "a.ply").write_text("ply with my labels")
    assert "would be replaced" in error_of(predict(own / "run", tmp_path / "in" / "a.csv", tmp_path), capsys)
    assert mine.read_text() == "ply with my labels"


def test_scans_without_labels_can_be_checked_but_not_fitted(own, tmp_path, capsys):
    preset = config(tmp_path, val_split=[])
    assert check(own / "scans", tmp_path / "run", preset=preset) == 0
    assert "4 with rows that are no point" in capsys.readouterr().out
    assert "label_field" in error_of(fit(own / "scans", tmp_path / "run", preset=preset), capsys)


def test_a_resume_follows_classes_by_name_and_refuses_other_ids(own, tmp_path, capsys):
    settings = "--trainer.max_epochs=3", f"--ckpt_path={own / 'run' / 'checkpoints' / 'last.ckpt'}"
    preset = config(tmp_path, label_field="class", classes=CLASSES | {"wall": 2, "ground": 6})
    assert "changed labels" in error_of(fit(own / "scans", tmp_path / "run", *settings, preset=preset), capsys)
    preset = config(tmp_path, label_field="class", classes=dict(reversed(CLASSES.items())))
    assert fit(own / "scans", tmp_path / "run", *settings, preset=preset) == 0
    assert rows(tmp_path / "run" / "picks.csv") == rows(own / "run" / "picks.csv")
    assert summary(tmp_path / "run")["iou"] == summary(own / "run")["iou"]


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("../gt/{stem}.label", lambda path: np.array([1 | 5 << 16, 0, 9], "<u4").tofile(path)),
        ("{stem}_gt.npy", lambda path: np.save(path, [[1.0], [0.0], [np.nan]])),
        ("{stem}.txt", lambda path: path.write_bytes(b"Label\r\n TREE\r\n0\r\n\r\n-1\r\n")),
    ],
)
def test_label_files(tmp_path, name, write):
    for folder in ("scans", "gt"):
        (tmp_path / folder).mkdir()
    np.save(tmp_path / "scans" / "a.npy", np.eye(3))
    write(tmp_path / "scans" / name.format(stem="a"))
    reader = Custom(["ground", "tree"], label_file=name, ignore=[9]).open(tmp_path)
    assert reader.index(["*"], "") == ["scans/a"] and reader.truth("scans/a").tolist() == [1, 0, -1]


@pytest.mark.parametrize(
    ("labels", "cause"), [([0, 1], "3 rows, but its labels have 2"), ([0, 1, 2], "class id 2"), ([0, 1, 0.5], "id 0.5")]
)
def test_labels_that_do_not_fit(tmp_path, labels, cause):
    np.save(tmp_path / "a.npy", np.eye(3))
    np.save(tmp_path / "a_gt.npy", labels)
    data = ActiveDataModule(tmp_path, Custom(["ground", "tree"], label_file="{stem}_gt.npy"))
    data.setup("fit")
    with pytest.raises(InputError, match=cause):
        data.train_dataloader()


@pytest.mark.parametrize(
    ("described", "cause"),
    [
        ({"classes": ["Tree", "tree"]}, "used once"),
        ({"classes": ["tree", "ignore"]}, "'ignore'"),
        ({"classes": {"a": 1, "b": [1, 2]}}, "An id"),
        ({"label_field": "Class", "attributes": ["scalar_class"]}, "none of the network's inputs"),
        ({"label_field": "i"}, "none of the network's inputs"),
        ({"label_file": "labels.txt"}, "{stem}"),
    ],
)
def test_a_description_that_is_ambiguous_or_leaks_is_refused(described, cause):
    with pytest.raises(InputError) as caught:
        Custom(**{"classes": ["a", "b"], **described})
    assert cause in str(caught.value)


def test_intensity_in_any_range_or_none(tmp_path):
    def seen(dataset, *intensity):
        np.savetxt(
            path := tmp_path / "a.txt",
            np.column_stack([np.ones((101, 3)), *intensity]),
            header="x y z" + " i" * len(intensity),
        )
        return dataset.to_scan("a", dataset.read_cloud(path)).attributes[:, 0].numpy()

    ramp, own = np.linspace(0, 1, 101), Custom(["a", "b"])
    for values in (ramp, 255 * ramp, 65535 * ramp, 4095 * ramp - 2048):
        np.testing.assert_allclose(seen(own, values), ((ramp - 0.01) / 0.98).clip(0, 1), atol=1e-6)
        np.testing.assert_allclose(seen(SemanticKITTI(), values), ramp, atol=0.011 if values.min() else 1e-6)
    np.testing.assert_allclose(seen(Custom(["a", "b"], intensity_range=(0, 200)), 100 * ramp), ramp / 2, atol=1e-6)
    assert not seen(own).any()


def test_poses_as_matrices_or_quaternions_in_natural_order(tmp_path):
    for name in ("a/2", "a/10", "b/1"):
        survey_file(tmp_path / f"{name}.csv")
    np.savetxt(tmp_path / "a" / "path.txt", [downloads.pose(frame).ravel() for frame in (0, 1)])
    (tmp_path / "b" / "path.txt").write_text(
        f"# t x y z qx qy qz qw\n0.5, 3, 2, 0, 0, 0, {np.sin(0.15)}, {np.cos(0.15)}\n"
    )
    reader = Custom(["a", "b"], poses="path.txt").open(tmp_path)
    np.testing.assert_allclose(
        reader.poses(reader.index(["*"], "")), [downloads.pose(frame) for frame in (0, 1, 3)], atol=1e-9
    )
    survey_file(tmp_path / "b" / "2.csv")
    with pytest.raises(InputError, match="1 poses for 2 scans"):
        Custom(["a", "b"], poses="path.txt").open(tmp_path).poses(["b/1"])


def test_a_warm_start_keeps_the_backbone_and_shared_classes_and_converts_units(root, finished, tmp_path):
    def started(data):
        source = str(finished / "checkpoints" / "last.ckpt")
        module = SegmentationModule(data.classes, SPVCNN(0.07, in_channels=data.in_channels), weights_from=source)
        module.initialise(data)
        return module.eval()

    poss, kitti = ActiveDataModule(root, voxel_size=0.8), ActiveDataModule(root, SemanticKITTI())
    poss.setup("validate")
    batch, before, after = poss.read("03/000000"), started(poss), started(kitti)
    torch.testing.assert_close(before.state_dict(), weights(finished), rtol=0, atol=0)
    features = before.encode(batch).features
    batch.attributes.div_(255)
    torch.testing.assert_close(after.encode(batch).features, features, rtol=1e-3, atol=1e-3)
    assert after.inherited_classes == ["car", "person", "building", "fence", "trunk", "pole", "traffic-sign"]
    assert torch.equal(
        after.classifier.weight[kitti.classes.index("pole")], before.classifier.weight[poss.classes.index("pole")]
    )

    stem = started(ActiveDataModule(root, S3DIS())).backbone.stem[0].weight
    assert torch.equal(stem[:, :3], before.backbone.stem[0].weight[:, :3]) and not stem[:, 3:].any()


def test_another_runs_model_can_pick_round_0_and_need_not_be_there_to_resume(own, finished, tmp_path, capsys):
    (source := tmp_path / "source.ckpt").write_bytes((finished / "checkpoints" / "last.ckpt").read_bytes())
    settings = [f"--model.weights_from={source}", "--query.first_round=Select", "--trainer.max_epochs=1"]
    preset = own / "own.yaml"
    assert "width" in error_of(
        fit(own / "scans", tmp_path / "run", *settings, "--model.backbone.width=0.1", preset=preset), capsys
    )
    assert fit(own / "scans", tmp_path / "run", *settings, preset=preset) == 0
    assert "its classifier for ground" in capsys.readouterr().out
    source.unlink()
    assert fit(own / "scans", tmp_path / "run", *settings, "--ckpt_path=last", preset=preset) == 0
