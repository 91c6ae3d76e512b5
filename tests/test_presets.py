"""Each preset through check, fit, test and predict, on files in the official layout."""

import json
import zipfile

import downloads
import numpy as np
import pytest
from helpers import check, error_of, fit, predict, rows, sequence, summary, vertices

from select_lightning.cli.main import main
from select_lightning.datasets import S3DIS, NuScenes, ScanNet, SemanticKITTI, SemanticPOSS

SHORT = (
    "--trainer.max_epochs=2",
    "--query.every_n_epochs=1",
    "--data.batch_size=4",
    "--data.voxel_size=0.4",
    "--data.steps_per_epoch=2",
)
DATASETS = {"poss": SemanticPOSS, "kitti": SemanticKITTI, "nuscenes": NuScenes, "s3dis": S3DIS, "scannet": ScanNet}
SUBMISSIONS = {
    "poss": ("sequences/03/predictions/000001.label", "<u4"),
    "kitti": ("sequences/08/predictions/000004.label", "<u4"),
    "nuscenes": ("lidarseg/mini_val/*_lidarseg.bin", "u1"),
    "s3dis": ("hallway_6.txt", None),
    "scannet": ("scene0011_00.txt", None),
}


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", DATASETS)
def test_check_fit_test_and_predict(tmp_path, capsys, name):
    root, run, dataset = getattr(downloads, name)(tmp_path / "data"), tmp_path / "run", DATASETS[name]()
    before = files_in(root)
    assert check(root, run, *SHORT, preset=name) == 0
    assert "No problem found" in capsys.readouterr().out and (run / "check.png").exists()
    assert fit(root, run, *SHORT, preset=name) == 0
    scores, reader = summary(run), dataset.open(root)
    for row in rows(run / "picks.csv"):
        assert row["label"] == [*dataset.classes, "ignore"][reader.truth(row["scan"])[int(row["point"])]]
    capsys.readouterr()
    assert main(["test", f"--ckpt_path={run / 'checkpoints' / 'last.ckpt'}", "--trainer.accelerator=cpu"]) == 0
    assert f"mIoU {scores['miou']:.1f} by" in capsys.readouterr().out

    # The whole download: every scan, and none of the files beside them.
    assert predict(run, root, tmp_path / "ply") == 0
    clouds = [vertices(path) for path in (tmp_path / "ply").rglob("*.ply")]
    assert [len(cloud) for cloud in clouds] == [320] * {
        "poss": 6,
        "kitti": 12,
        "nuscenes": 10,
        "s3dis": 6,
        "scannet": 5,
    }[name]

    assert predict(run, root, tmp_path / "sub", "--format=benchmark", "--split", "val") == 0
    pattern, kind = SUBMISSIONS[name]
    found = [
        np.fromfile(path, kind) if kind else np.loadtxt(path, int) for path in sorted((tmp_path / "sub").glob(pattern))
    ]
    scans = sorted(reader.index(dataset.parts(["val"]), ""), key=lambda scan: scan.split("/")[-1])
    truth = np.concatenate([reader.truth(scan) for scan in scans])
    predicted = np.array([dataset.submitted_ids.index(value) for value in np.concatenate(found)])
    if name == "s3dis":  # the room's own file has another order than its object files
        truth = np.array([1, 2, 12])[downloads.cloud("room 5")[1]]
    assert len(predicted) == len(truth)
    if name != "s3dis":
        truth, predicted = truth[truth >= 0], predicted[truth >= 0]
        unions = [((truth == c) | (predicted == c)).sum() for c in range(len(dataset.classes))]
        ious = [100 * ((truth == c) & (predicted == c)).sum() / union for c, union in enumerate(unions) if union]
        assert scores["miou"] == pytest.approx(sum(ious) / (len(unions) if name in ("poss", "kitti") else len(ious)))

    archive = zipfile.ZipFile(tmp_path / "sub" / "submission.zip")
    if name == "kitti":
        assert archive.namelist() == ["sequences/", "sequences/08/", "sequences/08/predictions/", pattern]
    if name == "nuscenes":
        assert json.loads(archive.read("mini_val/submission.json"))["meta"]["use_lidar"] is True
    assert files_in(root) == before


def test_check_names_every_broken_file_and_what_was_expected(tmp_path, capsys):
    root = downloads.kitti(tmp_path / "data")
    broken = [sequence(root, "01") / "velodyne/000004.bin", sequence(root, "08") / "labels/000004.label"]
    for path in broken:
        path.write_bytes(path.read_bytes()[:-3])
    (missing := sequence(root, "09") / "labels/000004.label").unlink()
    assert check(root, tmp_path / "run", preset="kitti") == 2
    out, err = capsys.readouterr()
    assert all(f"Broken: {path}" in out for path in [*broken, missing]) and "3 scans are broken" in err
    assert "10 scans of the 19,130 that the whole download has, 2 of them broken; 2,560 points" in out
    road = sum((downloads.cloud(f"{number} 4")[1][5:] == 0).sum() for number in (0, 2, 3, 4, 5, 6, 7, 10))
    assert f"{road} {road / 2560:8.2%}" in out


def test_nuscenes_test_scenes_get_a_submission(tmp_path, capsys):
    root = downloads.nuscenes(downloads.nuscenes(tmp_path / "data", "v1.0-trainval", (1, 3)), "v1.0-test", (77,))
    assert fit(root, tmp_path / "run", *SHORT, preset="nuscenes") == 0
    assert predict(tmp_path / "run", root, tmp_path / "sub", "--format=benchmark", "--split=test") == 0
    assert len(list((tmp_path / "sub").glob("lidarseg/test/*_lidarseg.bin"))) == 1
    assert (tmp_path / "sub" / "test" / "submission.json").exists()
    sweep = next(root.glob("sweeps/LIDAR_TOP/*"))
    assert "no key frame" in error_of(predict(tmp_path / "run", sweep, tmp_path / "sub", "--format=benchmark"), capsys)
