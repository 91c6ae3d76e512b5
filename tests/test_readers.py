"""The quirks of the downloads, poses, and what is read when."""

import builtins
import json
import shutil
from collections import Counter

import downloads
import numpy as np
import pytest
from helpers import fit, sequence

from select_lightning import ActiveDataModule
from select_lightning.core.errors import InputError
from select_lightning.datasets import S3DIS, NuScenes, ScanNet, SemanticKITTI, SemanticPOSS, nuscenes_tables, s3dis
from select_lightning.io import cache


def splits(root, dataset, **settings):
    data = ActiveDataModule(root, dataset, **settings)
    data.setup("fit")
    return data.train_scans, data.val_scans


def test_kitti_poses_are_the_lidars_and_go_by_frame_number(tmp_path):
    reader = SemanticKITTI().open(downloads.kitti(tmp_path, frames=(2, 4)))
    np.testing.assert_allclose(
        reader.poses(["00/000004", "01/000002"]), [downloads.pose(4), downloads.pose(2)], atol=1e-9
    )
    with pytest.raises(InputError, match=r"08/calib\.txt has no 'Tr:' line"):
        reader.poses(["08/000002"])


def test_poses_of_a_sequence_numbered_from_one(tmp_path):
    reader = SemanticPOSS().open(downloads.kitti(tmp_path, labelled=1, unlabelled=0, frames=range(1, 7)))
    np.testing.assert_allclose(
        reader.poses(["00/000001", "00/000006"]), [downloads.pose(0), downloads.pose(5)], atol=1e-9
    )
    (sequence(tmp_path, "00") / "velodyne" / "000003.bin").unlink()
    with pytest.raises(InputError, match="none for frame 000006"):
        reader.poses(["00/000001"])


def test_nuscenes_columns_order_and_poses(tmp_path):
    reader = NuScenes().open(downloads.nuscenes(tmp_path, frames=3))
    scans = reader.index(["scene-0061"], "")
    xyz, part = downloads.cloud("sample61n2")
    np.testing.assert_allclose(reader.scan(scans[2]).xyz, xyz - 0.5, atol=1e-6)
    assert reader.scan(scans[2]).attributes[:, 0].tolist() == (80 * part + 20).tolist()
    assert {[*NuScenes().classes, "ego"][label] for label in reader.truth(scans[2])} == {
        "driveable_surface",
        "manmade",
        "car",
        "ego",
    }
    # The sensor faces backwards, 1 m ahead of a car that faces along y.
    ahead = reader.poses(scans).numpy() @ [5, 0, 0, 1]
    np.testing.assert_allclose(ahead, [[600 + frame, 1596, 2, 1] for frame in range(3)], atol=1e-9)


def test_nuscenes_splits_differ_between_mini_and_trainval(tmp_path):
    downloads.nuscenes(downloads.nuscenes(tmp_path), "v1.0-trainval", (1, 553, 1073, 1074))
    scenes = [
        [[scan[6:10] for scan in side] for side in splits(tmp_path, NuScenes(version))]
        for version in ("auto", "v1.0-mini")
    ]
    assert scenes[0] == [["0001", "1074"], ["0553", "1073"]]
    assert "0553" in scenes[1][0] and scenes[1][1] == ["0103", "0916"]


def test_nuscenes_tables_are_parsed_once_for_their_content(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.VARIABLE, str(tmp_path / "cache"))
    root, joins, join = downloads.nuscenes(tmp_path / "a"), [], nuscenes_tables._join
    monkeypatch.setattr(nuscenes_tables, "_join", lambda tables: joins.append(tables) or join(tables))
    first = splits(root, NuScenes())
    assert splits(shutil.copytree(root, tmp_path / "b"), NuScenes()) == first and len(joins) == 1

    (entry,) = (tmp_path / "cache").rglob("*.npz")
    entry.write_bytes(entry.read_bytes().replace("scene".encode("utf-32-le"), "stene".encode("utf-32-le")))
    assert splits(root, NuScenes()) == first and len(joins) == 2

    table = root / "v1.0-mini" / "scene.json"
    table.write_text(table.read_text().replace("0061", "0062"))
    assert splits(root, NuScenes())[0][0].startswith("scene-0062")


def test_nuscenes_category_table_from_the_wrong_archive(tmp_path):
    (downloads.nuscenes(tmp_path) / "v1.0-mini" / "category.json").write_text(json.dumps([{"name": "animal"}]))
    with pytest.raises(InputError, match=r"category\.json has no 'index'.*last"):
        splits(tmp_path, NuScenes())


def test_s3dis_order_stairs_and_control_bytes(tmp_path):
    reader = S3DIS().open(downloads.s3dis(tmp_path))
    xyz, part = downloads.cloud("room 5")
    by_name = np.argsort(np.array([0, 2, 1])[part], kind="stable")  # floor, stairs, wall
    scan = reader.scan("Area_5/hallway_6")
    np.testing.assert_allclose(scan.xyz, (xyz - xyz.min(axis=0))[by_name], atol=1e-5)
    np.testing.assert_allclose(255 * scan.attributes, [[71 + 50 * own] * 2 + [103] for own in part[by_name]], atol=1e-3)
    assert [S3DIS().classes[label] for label in reader.truth(scan.id)] == [
        ("floor", "wall", "clutter")[own] for own in part[by_name]
    ]


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("1 2 3 4\x005 6", "1 2 3 4 5 6"),
        ("1 2 3 103.0\x1000 5 6", "1 2 3 103.0000 5 6"),
        ("1 2 3 4 \x11 6", "1 2 3 4 0 6"),
    ],
)
def test_a_control_byte_never_splits_or_drops_a_number(line, values):
    assert s3dis._mended(line).split() == values.split()


@pytest.mark.parametrize("fold", [3, "area 3", "Area_3"])
def test_s3dis_folds(tmp_path, fold):
    train, val = splits(downloads.s3dis(tmp_path), S3DIS(), val_split=[fold])
    assert ([scan[5] for scan in train], val) == (list("12456"), ["Area_3/hallway_6"])


def test_scannet_takes_colour_from_the_plain_mesh_and_labels_by_either_route(tmp_path):
    dataset, scan = ScanNet(), "scene0011_00"
    reader, part = dataset.open(downloads.scannet(tmp_path)), downloads.cloud(scan)[1]
    np.testing.assert_allclose(255 * reader.scan(scan).attributes[:, 0], 60 + 70 * part, atol=1e-3)
    expected = [-1] * 20 + [dataset.classes.index(("floor", "wall", "shower curtain")[own]) for own in part[20:]]
    assert reader.truth(scan).tolist() == expected
    labels = tmp_path / "scans" / scan / f"{scan}_vh_clean_2.labels.ply"
    with pytest.raises(InputError, match="give them away"):
        dataset.read_cloud(labels)
    labels.unlink()
    assert reader.truth(scan).tolist() == expected


def test_scannet_keeps_rescans_of_a_place_on_one_side(tmp_path):
    root = downloads.scannet(tmp_path)
    assert splits(root, ScanNet()) == (["scene0000_00", "scene0000_01", "scene0002_00"], ["scene0011_00"])
    with pytest.raises(InputError, match="place scene0000 is in both"):
        splits(root, ScanNet(), train_split=["scene0000_00"], val_split=["scene0000_01"])


def test_indexing_reads_only_a_few_scans_and_round_0_reads_each_once(root, tmp_path, monkeypatch):
    monkeypatch.setattr("select_lightning.datasets.dataset.CALIBRATION_SCANS", 1)
    reads, fromfile = Counter(), np.fromfile
    monkeypatch.setattr(
        np, "fromfile", lambda path, *rest, **more: reads.update([path]) or fromfile(path, *rest, **more)
    )
    with monkeypatch.context() as patch:
        patch.setattr(builtins, "open", None)
        splits(root, SemanticPOSS())
    assert len(reads) == 1

    def stop(*hook):
        raise OSError("round 0 is over")

    monkeypatch.setattr("select_lightning.runs.terminal.Narrator.on_train_start", stop)
    monkeypatch.setattr("select_lightning.data.loader.ScanLoader.__iter__", lambda loader: iter([None]))
    assert fit(root, tmp_path, "--data.num_workers=2") == 2 and (tmp_path / "picks.csv").exists()
    assert [count for path, count in reads.items() if path.suffix == ".bin"] == [3, 1, 1, 1, 1, 1]
