"""Predictions depend on no frame, unit or scale, and make files that a surveyor can hand over."""

import json
import shutil

import downloads
import laspy
import numpy as np
import pytest
from helpers import check, error_of, fit, predict, rows, sequence, vertices
from people import command, stored
from project import CLASSES, Project, fill
from surveys import geo_keys, las_file

from select_lightning.datasets import Custom, SemanticPOSS
from select_lightning.datasets.calibration import on_scale, percentiles
from select_lightning.io.asprs import standard_codes

UTM = np.array([512_345.678, 5_403_210.123, 310.5])
XYZ, PART = downloads.cloud("new", 2000)
SHADE = np.random.default_rng(0).integers(0, 60, 2000) + 60 * PART
IDS = {"ground": 2, "vegetation": [3, 4, 5], "box": 64}


def save(path, xyz=XYZ, shade=SHADE, **more):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, np.rec.fromarrays([*xyz.T, shade, *more.values()], names=[*"xyzi", *more]))


def train(folder, *extra, offset=0, run=fit):
    for name in "ab":
        xyz, part = downloads.cloud(name, 2000)
        save(
            folder / "scans" / f"{name}.npy",
            xyz + offset,
            SHADE - 60 * PART + 60 * part,
            kind=np.array([2, 5, 64])[part],
        )
    data = {"dataset": {"class_path": "Custom", "init_args": {"classes": IDS, "label_field": "kind"}}}
    settings = (
        "--config=recommended.yaml",
        "--model.backbone=MinkNet",
        "--query.per_scan=12",
        "--data.steps_per_epoch=8",
    )
    return run(
        folder / "scans", folder / "run", *settings, "--model.lr=0.02", *extra, preset=json.dumps({"data": data})
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    assert train(folder) == 0
    return folder / "run"


def labels_of(run, folder):
    assert predict(run, folder / "in", folder / "out") == 0
    return {path.stem: vertices(path)["label"] for path in (folder / "out").iterdir()}


def test_no_offset_unit_or_scale_changes_the_labels(run, tmp_path):
    zeros = np.zeros((3000, 3))
    cases = {
        "plain": (XYZ, SHADE),
        "utm": (XYZ + UTM, SHADE),
        "raised": (XYZ + np.array([0, 0, 10]), SHADE),
        "misses": (np.r_[XYZ + UTM, zeros], np.r_[SHADE, zeros[:, 0]]),
        "stray value": (XYZ, np.r_[SHADE[:-1], 256]),
        **{f"up to {full}": (XYZ, SHADE * full / 255) for full in (1, 100, 4095, 65535)},
    }
    for name, values in cases.items():
        save(tmp_path / "in" / f"{name}.npy", *values)
    las_file((XYZ + UTM) / 0.3048, geo_keys({1024: 1, 3072: 2994}), scale=1e-4, intensity=SHADE).write(
        tmp_path / "in" / "feet.las"
    )
    labels = labels_of(run, tmp_path)
    assert (labels["plain"] == PART).mean() > 0.6 and set(labels["misses"][2000:]) == {-1}
    assert {name for name, own in labels.items() if (own[:2000] == labels["plain"]).mean() < 0.999} == set()


def test_no_offset_changes_the_training(run, tmp_path):
    assert train(tmp_path, offset=UTM) == 0 and rows(tmp_path / "run" / "picks.csv") == rows(run / "picks.csv")


def test_dark_and_bright_tiles_of_a_survey_keep_their_values():
    for tile in (SHADE[PART == 0] // 4, SHADE[PART == 0], SHADE[PART == 2], np.full(9, 255)):
        assert np.array_equal(on_scale(tile, percentiles(SHADE)), tile)


def test_a_model_of_the_sensors_frame_gets_scans_brought_to_it(root, finished, tmp_path, capsys):
    points = np.fromfile(sequence(root, "03") / "velodyne" / "000000.bin", "<f4").reshape(-1, 4)
    for name, offset in {"plain": 0, "utm": UTM, "raised": (0, 0, 10)}.items():
        save(tmp_path / "in" / f"{name}.npy", points[:, :3] + np.array(offset, float), points[:, 3])
    labels = labels_of(finished, tmp_path)
    assert "2 of the files were not in their sensor's frame" in capsys.readouterr().out
    assert (labels["raised"] == labels["plain"]).mean() > 0.9
    dataset = (reader := SemanticPOSS().open(root)).dataset
    reader.calibrate(["00/000000", "01/000000"])
    seen = dataset.to_scan("a", dataset.read_cloud(tmp_path / "in" / "utm.npy")).xyz.numpy()
    assert (np.abs(seen - points[:, :3]).max(axis=0) < (2, 2, 0.1)).all()


@pytest.mark.parametrize(("factor", "said"), [(1000, "metres_per_unit"), ((1e-5, 1e-5, 1), "seem to be degrees")])
def test_a_grid_that_is_absurd_for_the_data_is_refused(run, tmp_path, capsys, factor, said):
    save(tmp_path / "scans" / "c.npy", XYZ * factor, kind=2 + 0 * PART)
    assert said in error_of(train(tmp_path, run=check), capsys)
    assert said in error_of(predict(run, tmp_path / "scans" / "c.npy", tmp_path / "out"), capsys)


def test_rays_without_a_return_are_never_asked_about(own_root, tmp_path):
    for path in own_root.rglob("*.bin"):
        points = np.fromfile(path, "<f4").reshape(-1, 4)
        points[::2] = 0
        points.tofile(path)
    assert fit(own_root, tmp_path / "run", "--query.per_scan=2000", "--query.rounds=0", "--trainer.max_epochs=1") == 0
    assert {int(row["point"]) % 2 for row in rows(tmp_path / "run" / "picks.csv")} == {1}


def test_held_out_scans_cannot_be_trained_on(run, tmp_path, capsys):
    xyz = downloads.cloud("a", 2000)[0]
    save(tmp_path / "scans" / "twin.npy", xyz[::-1] + UTM, kind=2 + 0 * PART)
    assert "hold the same points" in error_of(train(tmp_path, "--data.val_split=[twin]"), capsys)
    assert "data.test_split" in error_of(train(tmp_path, "--data.train_split=[a,b]", "--data.test_split=[b]"), capsys)
    shutil.copy(tmp_path / "scans" / "b.npy", tmp_path / "scans" / "again.npy")
    settings = f"--ckpt_path={run}/checkpoints/last.ckpt", f"--data.root={tmp_path}/scans", "--data.test_split=[again]"
    assert "was trained on, as b" in error_of(command("test", *settings), capsys)


@pytest.mark.parametrize("kind", ["ply", "laz", "benchmark"])
def test_predictions_are_neither_scans_nor_labels(run, tmp_path, kind):
    save(tmp_path / "c.npy")
    assert predict(run, tmp_path, tmp_path / "labelled", f"--format={kind}") == 0
    reader = Custom(IDS, label_file="labelled/{stem}.txt").open(tmp_path)
    assert reader.index(["*"], "") == ["c"]
    with pytest.raises(ValueError, match="a guess is no label" if kind == "benchmark" else "is missing"):
        reader.truth("c")


def test_names_take_the_standards_codes():
    assert standard_codes(["pole", "Ground", "high_vegetation", "buildings", "car", "building"]) == [
        64,
        2,
        5,
        6,
        65,
        66,
    ]


@pytest.mark.parametrize(("point_format", "version"), [(1, "1.0"), (3, "1.2"), (6, "1.4")])
def test_a_classified_file_is_valid_and_keeps_what_it_had(run, tmp_path, point_format, version):
    before, angles = np.array([1, 5, 1])[PART], 15 * (PART - 1)
    before[:3], withheld = (7, 18, 9), np.arange(2000) == 2
    fields = {"scan_angle_rank": angles} if point_format < 6 else {"scan_angle": angles * 1000 // 6}
    records = geo_keys({1024: 1, 3072: 26910, 4096: 5703}), laspy.VLR("copc", 1, "", bytes(160))
    data = las_file(
        XYZ + UTM,
        *records,
        point_format=point_format,
        version=max(version, "1.1"),
        intensity=SHADE,
        classification=before,
        withheld=withheld,
        **fields,
    )
    data.write(path := tmp_path / "a.las")
    path.write_bytes((content := path.read_bytes())[:25] + bytes([int(version[-1])]) + content[26:])
    assert predict(run, path, tmp_path / "out", "--format=laz") == 0
    found = laspy.read(tmp_path / "out" / "a.laz")
    assert (
        found.header.are_points_compressed and found.header.global_encoding.wkt and str(found.header.version) == "1.4"
    )
    assert [own.to_epsg() for own in found.header.parse_crs().sub_crs_list] == [26910, 5703]
    assert np.array_equal(found.X, data.X) and np.allclose(0.006 * found.scan_angle, angles, atol=0.01)
    codes, labels = np.asarray(found.classification), found.label[3:]
    assert codes[:3].tolist() == [7, 18, 9] and found.confidence[3:].min() >= 1 / 3 and found.confidence.max() <= 1
    assert np.array_equal(codes[3:], np.where((labels == 1) & (PART[3:] == 1), 5, np.array([2, 3, 64])[labels]))


def test_answers_stand_over_the_guess_even_those_given_after_training(tmp_path):
    project = Project(tmp_path).add_scan("a")
    assert project.fit() == 0
    project.answer_truly()
    assert (
        project.fit() == project.take(fill(project.export("review", "--all"), lambda _, point: CLASSES[point % 3])) == 0
    )
    shutil.copy(project.scans / "a.npy", tmp_path / "renamed.npy")
    assert predict(project.run, tmp_path / "renamed.npy", tmp_path / "out") == 0
    found = vertices(tmp_path / "out" / "renamed.ply")[points := [point for _, point in stored(project.run)]]
    assert found["label"].tolist() == [point % 3 for point in points] and set(found["confidence"]) == {1}


@pytest.mark.parametrize(("kind", "name"), [("ply", "a.ply"), ("las", "a.las"), ("benchmark", "a.txt")])
def test_only_an_unedited_prediction_of_the_same_scan_is_replaced(run, tmp_path, capsys, kind, name):
    save(tmp_path / "in" / "a.npy")
    save(tmp_path / "other" / "a.npy", XYZ[::-1])
    target, arguments = tmp_path / "out" / name, (tmp_path / "out", f"--format={kind}")
    assert predict(run, tmp_path / "in", *arguments) == predict(run, tmp_path / "in", *arguments) == 0
    assert "would be replaced" in error_of(predict(run, tmp_path / "other", *arguments), capsys)
    target.write_bytes(edited := target.read_bytes()[:-2] + b"7\n")
    save(tmp_path / "in" / "b.npy")
    assert "would be replaced" in error_of(predict(run, tmp_path / "in", *arguments), capsys)
    assert target.read_bytes() == edited and target.with_stem("b").exists()
