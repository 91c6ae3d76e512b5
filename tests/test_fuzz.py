"""Damaged files give points or a short error: no other exception, and no point that the file does not hold."""

import os
import random
from contextlib import suppress

import downloads
import numpy as np
import pytest
from project import CLASSES, Project, fill
from test_formats import CSV, WRITERS

from select_lightning.cli.asked import open_project
from select_lightning.core.errors import InputError
from select_lightning.data.source import Tiler
from select_lightning.datasets import S3DIS, Custom, NuScenes, ScanNet, SemanticKITTI
from select_lightning.labelling.exchange import read_delivery

pytestmark = pytest.mark.filterwarnings("ignore")
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 60))
PIECES = [
    b"",
    b"\n",
    b",",
    b";",
    b" ",
    b'"',
    b"\x00",
    b"\xff",
    b"-",
    b".",
    b"9",
    b"999999",
    b"nan",
    b"e9",
    b"#",
    b"\t",
    b"0",
    b"[]",
]


def damaged(whole):
    rng = random.Random(0)
    for _ in range(ROUNDS):
        content = bytearray(whole)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(content) + 1)
            piece = rng.choice(PIECES)
            content[at : at + rng.choice([0, 1, len(piece), len(piece), 9])] = piece
        yield bytes(content)


@pytest.mark.parametrize("name", WRITERS)
def test_clouds(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    dataset, read = Custom(["a", "b"]), 0
    assert len(dataset.read_cloud(path)) == 3
    for content in damaged(path.read_bytes()):
        path.write_bytes(content)
        with suppress(InputError):
            scan = dataset.to_scan("a", cloud := dataset.read_cloud(path))
            assert len(scan.xyz) + scan.blank_rows == len(cloud) and scan.attributes.isfinite().all()
            assert not len(scan.xyz) or all(
                part.xyz.isfinite().all() for part in Tiler(dataset, 0.05, 100).tiles_of(scan)
            )
            read += 1
    assert read, "harmless damage, such as another digit, must still be read"


def test_damage_to_one_row_of_text_never_changes_or_shifts_the_others(tmp_path):
    header, *lines = CSV.encode().splitlines(keepends=True)
    dataset, path, read = Custom(["a", "b"]), tmp_path / "a.csv", 0
    for place in range(3):
        for line in damaged(lines[place][:-1]):
            if b"\n" in line or not line.strip(b' \t,;"') or line.startswith(b"# "):
                continue  # these add a row, or make one empty or a comment
            path.write_bytes(b"".join([header, *lines[:place], line, b"\n", *lines[place + 1 :]]))
            with suppress(InputError):
                x = dataset.read_cloud(path).numbers("x")
                assert np.delete(x, place).tolist() == np.delete([1.5, 1203.125, 3], place).tolist(), line
                read += 1
    assert read


@pytest.mark.parametrize(
    ("write", "dataset", "files"),
    [
        (downloads.kitti, SemanticKITTI, "**/00/*.txt"),
        (downloads.nuscenes, NuScenes, "v1.0-mini/[cels]*[ryega].json"),
        (downloads.s3dis, S3DIS, "**/Area_1/*/Annotations/wall_10.txt"),
        (downloads.scannet, ScanNet, "**/scene0000_00[._]*[sn].json"),
    ],
)
def test_downloads(tmp_path, write, dataset, files):
    root = write(tmp_path)
    for labels in root.rglob("*.labels.ply"):
        labels.unlink()
    paths = sorted(root.glob(files))
    assert paths
    for path in paths:
        whole = path.read_bytes()
        for content in [whole, *list(damaged(whole))[: ROUNDS // 4]]:
            path.write_bytes(content)
            with suppress(*[InputError] * (content != whole)):
                reader = dataset().open(root)
                scan = reader.index(dataset().parts(dataset.train_split), "")[0]
                assert reader.truth(scan).max() < len(reader.dataset.classes) and reader.scan(scan).xyz.shape[1] == 3
                assert dataset in (S3DIS, ScanNet) or reader.poses([scan]).shape == (1, 4, 4)
        path.write_bytes(whole)


def test_answers(tmp_path):
    project = Project(tmp_path).add_scan("a")
    assert project.fit() == 0
    out, scans, read = (
        fill(project.export("out"), lambda scan, point: CLASSES[point % 3]),
        open_project(project.run, None),
        0,
    )
    for content in damaged((out / "requests.csv").read_bytes()):
        (out / "requests.csv").write_bytes(content)
        with suppress(InputError):
            files = read_delivery(scans, out)
            assert all(np.array_equal(own.labels, own.points % 3) for own in files), content
            read += bool(files)
    assert read
