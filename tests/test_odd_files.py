"""Files as real tools save them."""

import multiprocessing
import struct
import tracemalloc

import downloads
import laspy
import numpy as np
import pye57
import pytest
from plyfile import PlyData, PlyElement
from pyproj import CRS, Transformer
from surveys import geo_keys, las_file

from select_lightning.core.errors import InputError
from select_lightning.datasets import Custom
from select_lightning.io import reading
from select_lightning.io.finding import find_clouds
from select_lightning.io.reading import read_cloud

XYZ, PART = downloads.cloud("odd", 600)
UTM, SHADE = np.array([290_000, 4_321_000, 170]), 10 + 50 * PART
COLOUR = np.random.default_rng(0).integers(0, 256, (600, 3))
US_FOOT = 1200 / 3937


def text(*columns):
    return "".join(" ".join(f"{value:.10g}" for value in row) + "\n" for row in np.column_stack(columns))


def ply(element="vertex", start="ply\n", before=""):
    fields = "".join(f"property float {name}\n" for name in "xyz")
    return f"{start}format ascii 1.0\n{before}element {element} 600\n{fields}end_header\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.pcd", "VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 600\nHEIGHT 1\nDATA ascii\n{}"),
        ("a.pcd", "# .PCD v.5\nVERSION .5\nCOLUMNS x y z\nPOINTS 600\nDATA ascii\n{}"),
        ("a.ply", ply() + "{}"),
        ("a.ply", ply("testing", "ply \r\n", "comment 3 M\u00e4rz\nobj_info a\n") + "{}"),
        ("a.ply", ply(before="element camera 1\nproperty list uchar int a\n") + "2 7 8\n{}"),
        ("a.txt", "//X Y Z\n600\n{}"),
        ("a.pts", "600\n{}"),
    ],
)
def test_text_keeps_every_digit_under_any_header(tmp_path, name, content):
    (path := tmp_path / name).write_text(content.format(text(XYZ + UTM)))
    np.testing.assert_allclose(read_cloud(path).xyz(), XYZ + UTM, rtol=0, atol=1e-6)


@pytest.mark.parametrize("encoding", [{"text": True}, {"byte_order": "<"}])
def test_a_ply_with_lists_before_and_among_its_points(tmp_path, encoding):
    points = np.array(
        [(x, np.arange(row % 3), y, z) for row, (x, y, z) in enumerate(XYZ)],
        [("x", "f8"), ("seen", "O"), ("y", "f8"), ("z", "f8")],
    )
    faces = np.array([(np.arange(size),) for size in (3, 4)], [("vertex_indices", "O")])
    elements = [PlyElement.describe(faces, "face"), PlyElement.describe(points, "vertex")]
    PlyData(elements, **encoding).write(tmp_path / "a.ply")
    np.testing.assert_allclose(read_cloud(tmp_path / "a.ply").xyz(), XYZ)


def test_a_pts_file_of_two_scans_with_signed_intensity(tmp_path):
    (path := tmp_path / "a.pts").write_text(2 * f"600\n{text(XYZ, SHADE - 1500, COLOUR)}")
    assert np.array_equal(read_cloud(path).numbers("intensity"), np.tile(SHADE - 1500, 2))


GREY = np.random.default_rng(0).integers(0, 200, (600, 1)) + COLOUR // 5


@pytest.mark.parametrize(
    "columns",
    [
        (XYZ, COLOUR, PART),
        (XYZ, GREY, COLOUR[:, 0]),
        (XYZ, COLOUR, 9 * COLOUR[:, 0]),
        (XYZ, COLOUR[:, 0], PART, PART),
        (np.arange(600), XYZ + 9),
        (np.random.default_rng(0).permutation(600), XYZ + 9),
    ],
)
def test_columns_that_are_not_the_usual_ones_are_asked_about(tmp_path, columns):
    (path := tmp_path / "a.txt").write_text(text(*columns))
    with pytest.raises(InputError, match="columns"):
        read_cloud(path)
    path.write_text(text(XYZ, SHADE, GREY))
    assert np.array_equal(read_cloud(path).numbers("red"), GREY[:, 0])


@pytest.mark.parametrize("extra", [0, 2, 3, 4])
def test_a_bin_file_of_another_width_without_a_negative_value(tmp_path, extra):
    np.column_stack([XYZ + 1, *[SHADE, *COLOUR.T][:extra]]).astype("<f4").tofile(path := tmp_path / "a.bin")
    with pytest.raises(InputError, match="columns"):
        read_cloud(path)


def test_colour_as_cloudcompare_names_it_or_all_zeros(tmp_path):
    dataset, path = Custom(["a", "b"], attributes=["rgb"]), tmp_path / "a.txt"
    for colour, seen in (
        (COLOUR / 255, COLOUR / 255),
        (0 * COLOUR, 0.5),
        (np.r_[[[256] * 3], COLOUR[1:]], COLOUR / 255),
    ):
        path.write_text("//X Y Z Rf Gf Bf\n" + text(XYZ, colour))
        np.testing.assert_allclose(
            dataset.to_scan("a", read_cloud(path)).attributes[1:], (seen + 0 * COLOUR)[1:], atol=1e-6
        )


def degrees(xyz):
    lon, lat = Transformer.from_crs("+proj=aeqd +lat_0=60 +lon_0=10 +ellps=WGS84", 4326, always_xy=True).transform(
        *xyz.T[:2]
    )
    return np.column_stack([lon, lat, xyz[:, 2]])


@pytest.mark.parametrize(
    ("xyz", "declared"),
    [
        (XYZ / 0.3048, geo_keys({1024: 1, 3072: 2994})),
        (XYZ / 0.3048, geo_keys({1024: 1, 3072: 26910, 3076: 9002})),
        (XYZ / US_FOOT, geo_keys({1024: 1, 2048: 4269, 3072: 32767, 3076: 9003})),
        (XYZ / (US_FOOT, US_FOOT, 1), geo_keys({1024: 1, 3072: 2263, 4096: 5703})),
        (XYZ / (1, 1, 0.3048), geo_keys({1024: 1, 3072: 26910, 4099: 9002})),
        (XYZ / (1, 1, US_FOOT), laspy.vlrs.known.WktCoordinateSystemVlr(CRS("EPSG:26910+6360").to_wkt("WKT1_GDAL"))),
        (XYZ / 0.3048, geo_keys({1024: 1, 2048: 32767, 2050: 6269, 3074: 16010, 3076: 9002})),
        (
            np.column_stack(Transformer.from_crs(4979, 4978, always_xy=True).transform(*degrees(XYZ).T)),
            geo_keys({1024: 3, 2048: 4326}),
        ),
        (degrees(XYZ), geo_keys({1024: 2, 2048: 4326})),
    ],
)
def test_declared_units_become_metres(tmp_path, xyz, declared):
    las_file(xyz, declared, scale=1e-9 if np.ptp(xyz[:, 0]) < 1 else 1e-4).write(tmp_path / "a.laz")
    reader = Custom(["a", "b"], metres_per_unit=7).open(tmp_path)
    for _ in ("read", "from the cache"):
        found = reader.scan("a").xyz.numpy()
        np.testing.assert_allclose(found - found[0], XYZ - XYZ[0], atol=1e-3)


def test_e57_scans_are_brought_together_by_their_poses(tmp_path):
    with pye57.E57(str(path := tmp_path / "a.e57"), "w") as file:
        fields = dict(zip(("cartesianX", "cartesianY", "cartesianZ"), XYZ.T.copy(), strict=True)) | {
            "intensity": SHADE / 255
        }
        file.write_scan_raw(fields | {"cartesianInvalidState": 2 * (np.arange(600) == 5)})
        file.write_scan_raw(fields, rotation=np.array([0.5**0.5, 0, 0, 0.5**0.5]), translation=UTM.astype(float))
    expected = np.r_[XYZ, XYZ[:, [1, 0, 2]] * (-1, 1, 1) + UTM]
    expected[5] = np.nan
    np.testing.assert_allclose(read_cloud(path).xyz(), expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_a_header_that_promises_too_much_costs_no_memory(tmp_path, name):
    las_file(XYZ).write(path := tmp_path / name)
    struct.pack_into("<I", content := bytearray(path.read_bytes()), 107, 99_000_000)
    path.write_bytes(content)
    tracemalloc.start()
    with pytest.raises(InputError, match="promises 99,000,000 points"):
        read_cloud(path)
    peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    assert peak < 100e6


def test_a_panic_is_a_short_error(tmp_path, monkeypatch):
    def panic(path):
        raise type("PanicException", (BaseException,), {})("index out of bounds")

    monkeypatch.setitem(reading._WITH_NAMES, ".laz", panic)
    (tmp_path / "a.laz").touch()
    with pytest.raises(InputError, match="index out of bounds"):
        read_cloud(tmp_path / "a.laz")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_reads_laz_after_its_parent_has(tmp_path):
    las_file(np.tile(XYZ, (200, 1))).write(path := tmp_path / "a.laz")
    with multiprocessing.get_context("fork").Pool(len(read_cloud(path)) // 120_000) as pool:
        assert len(pool.apply_async(read_cloud, [path]).get(timeout=30)) == 120_000


def test_every_file_is_a_scan_or_is_named(tmp_path):
    scans = ["calibration_field.txt", "loose.bin", "ouster/b.bin", "times_square.csv", "velodyne/a.bin"]
    others = {
        "classes_9.txt": "ground 0\n",
        "street.txt": "wall 1\n",
        "a.dwg": "",
        "poses.txt": "1 0 0 0 0 1 0 0 0 0 1 0\n" * 30,
    }
    for name, content in {**dict.fromkeys(scans, "x,y,z\n1,2,3\n"), **others, "voxels/a.bin": ""}.items():
        downloads.write(tmp_path / name, content)
    found = find_clouds(tmp_path)
    assert [path.relative_to(tmp_path).as_posix() for path in found.clouds] == scans
    assert {note.split()[2].rstrip(":") for note in found.notes} == {*others, "voxels"}
