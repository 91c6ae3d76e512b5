import numpy as np
import pytest
from helpers import sequence

from select_lightning import ActiveDataModule
from select_lightning.core.errors import InputError
from select_lightning.datasets import SemanticKITTI, SemanticPOSS
from select_lightning.datasets.simulator import simulate
from select_lightning.datasets.simulator.lidar import HEIGHT, sweep
from select_lightning.datasets.simulator.shapes import Box, Cylinder, Ellipsoid


def write_scan(root, name, frame, raw_ids, folder="velodyne"):
    for part in (folder, "labels"):
        (sequence(root, name) / part).mkdir(parents=True, exist_ok=True)
    np.arange(4 * len(raw_ids), dtype="<f4").tofile(sequence(root, name) / folder / f"{frame}.bin")
    np.array(raw_ids, "<u4").tofile(sequence(root, name) / "labels" / f"{frame}.label")


def names(dataset, root, raw_ids):
    write_scan(root, "00", "000000", raw_ids)
    return [[*dataset.classes, "ignore"][label] for label in dataset.open(root).truth("00/000000")]


def test_kitti_ids_with_instances_and_ids_above_a_byte(tmp_path):
    found = names(SemanticKITTI(), tmp_path, [10 | 7 << 16, 252, 255, 258, 259, 60, 81, 0, 1, 52, 99])
    assert found == ["car", "car", "motorcyclist", "truck", "other-vehicle", "road", "traffic-sign", *["ignore"] * 4]


def test_every_poss_id(tmp_path):
    assert " ".join(names(SemanticPOSS(), tmp_path, range(23))) == (
        "ignore ignore ignore ignore person person rider car trunk plants traffic-sign traffic-sign traffic-sign "
        "pole garbage-can building cone-stone fence ignore ignore ignore bike ground"
    )


@pytest.mark.parametrize("below", ["", "dataset", "dataset/sequences"])
def test_any_sensible_root_and_a_subset_of_frames_among_other_files(tmp_path, below):
    for frame in ("000104", "000002"):
        write_scan(tmp_path, "08", frame, [10, 40])
    write_scan(tmp_path, "08", "000000", [10], folder="voxels")
    (sequence(tmp_path, "08") / "velodyne" / "._000002.bin").write_bytes(b"resource fork")
    reader = SemanticKITTI().open(tmp_path / below)

    assert reader.index(SemanticKITTI().parts([8, "08", " 8"]), "split") == ["08/000002", "08/000104"]
    scan = reader.scan("08/000104")
    assert (scan.xyz.tolist(), scan.attributes.tolist()) == ([[0, 1, 2], [4, 5, 6]], [[3], [7]])
    assert not reader.simulated


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_simulator_is_seeded_and_never_writes_over_data(root, tmp_path):
    for seed in (0, 1):
        simulate(tmp_path / str(seed), frames=1, column_step=40, seed=seed)
    assert contents(root) == contents(tmp_path / "0") != contents(tmp_path / "1")
    with pytest.raises(InputError, match="not an empty folder"):
        simulate(root)


def test_the_default_data_are_simulated_with_rare_classes_and_density_that_falls_with_range(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = ActiveDataModule()
    data.prepare_data()
    data.setup("fit")
    labels = np.concatenate([data.reader.truth(scan) for scan in data.train_scans])
    shares = np.bincount(labels + 1) / len(labels)
    ranges = data.reader.scan("00/000000").xyz[:, :2].norm(dim=1)
    tag = np.fromfile(sequence(data.root, "00") / "tag" / "000000.tag", bool)

    assert data.reader.simulated
    assert len(shares) == 14 and 0 < shares.min() < 0.005 and shares.max() > 0.25
    assert (ranges < 15).sum() / 15**2 > 3 * ((ranges > 15) & (ranges < 30)).sum() / (30**2 - 15**2)
    assert (len(tag), tag.sum()) == (40 * 1800, len(ranges))


@pytest.mark.parametrize(("shape", "corner_ray_hits"), [(Box, True), (Cylinder, True), (Ellipsoid, False)])
def test_rays_meet_shapes_where_geometry_says(shape, corner_ray_hits):
    solid = shape("car", foot=(10, 0, -1), size=(2, 4, 2), yaw=np.pi / 2)
    rays = np.array([[1.0, 0, 0], [-1, 0, 0], [0, 1, 0], [1, 0, 0.12]])
    distance = solid.distance(np.zeros(3), rays)
    assert distance[:3].tolist() == pytest.approx([8, np.inf, np.inf])
    assert np.isfinite(distance[3]) == corner_ray_hits


def test_a_wall_hides_what_is_behind_it():
    car, wall = Box("car", (20, 0, 0), (4, 2, 1.5)), Box("building", (10, 0, 0), (1, 8, 6))

    def seen(*shapes):
        return set(sweep(list(shapes), np.array([0, 0, HEIGHT]), 0, 4, np.random.default_rng(0)).raw_ids)

    assert seen(car) == {7}
    assert seen(car, wall) == seen(wall, car) == {15}
