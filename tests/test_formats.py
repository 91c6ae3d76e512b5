"""Clouds as tools and people save them."""

from pathlib import Path

import laspy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plyfile import PlyData, PlyElement
from pypcd4 import Encoding, PointCloud

from select_lightning.core.errors import InputError
from select_lightning.io import delimited, text
from select_lightning.io.finding import find_clouds
from select_lightning.io.reading import read_cached, read_cloud

NAMES = ("x", "y", "z", "intensity")
VALUES = np.array([[1.5, -2.25, 0.5, 7], [1203.125, 2.5, -0.75, 200], [3, 4, 5, 0]])
CSV = "x,y,z,intensity\n1.5,-2.25,0.5,7\n1203.125,2.5,-0.75,200\n3,4,5,0\n"
BODY = CSV.partition("\n")[2]


def table(cloud):
    return np.column_stack([cloud.numbers(name) for name in NAMES])


def write_las(path):
    data = laspy.create(point_format=3)
    data.header.scales = [0.001] * 3
    data.x, data.y, data.z, data.intensity = *VALUES.T[:3], VALUES[:, 3].astype(int)
    data.write(path)


def ply(**options):
    return lambda path: PlyData(
        [PlyElement.describe(np.rec.fromarrays(VALUES.T, names=NAMES), "vertex")], **options
    ).write(path)


def pcd(encoding):
    return lambda path: PointCloud.from_xyzi_points(VALUES).save(path, encoding)


WRITERS = {
    "a.bin": lambda path: VALUES.astype("<f4").tofile(path),
    "a.pcd.bin": lambda path: np.column_stack([VALUES, [0, 1, 2]]).astype("<f4").tofile(path),
    "a.npy": lambda path: np.save(path, VALUES),
    "organised.npy": lambda path: np.save(path, VALUES[None]),
    "records.npy": lambda path: np.save(path, np.rec.fromarrays(VALUES.T[::-1], names="I,Z,Y,X")),
    "ascii.pcd": pcd(Encoding.ASCII),
    "binary.pcd": pcd(Encoding.BINARY),
    "compressed.PCD": pcd(Encoding.BINARY_COMPRESSED),
    "ascii.ply": ply(text=True),
    "big.ply": ply(byte_order=">"),
    "a.las": write_las,
    "a.laz": write_las,
    "a.csv": lambda path: path.write_text(CSV),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_points_and_names_a_cut_file(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    for read in (read_cloud, read_cached, read_cached):
        np.testing.assert_allclose(table(read(path)), VALUES)
    whole = path.read_bytes()
    for kept in (0, len(whole) - {"binary.pcd": 16, "a.las": 34, "a.csv": 5}.get(name, 30)):
        path.write_bytes(whole[:kept])
        with pytest.raises(InputError, match=name):
            table(read_cached(path))


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r").strip(),
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", "\t"),
        CSV.replace(",", "  ").replace(".", ","),
        CSV.replace(",", ", ").replace("\n", ",\n") + ",,,,\n\n",
        CSV.replace("-", "\N{MINUS SIGN}"),
        "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CSV.split()),
        "Site 12, north wing\n\nsep=,\nX (m),Y (m),Z (m),Scalar_Intensity\nm,m,m,-\n" + BODY.replace("\n", "\n  \n"),
        "//X,Y,Z,Intensity\n" + BODY,
        "# x y z intensity\n" + BODY.replace(",", " ") + "# the end\n",
        "3\n" + BODY.replace(",", " "),
        "name,Reflectance,Elevation,Northing,Easting\n" + "".join(f"p,{i},{z},{y},{x}\n" for x, y, z, i in VALUES),
        BODY,
    ],
)
def test_text_saved_in_other_ways(tmp_path, content):
    (path := tmp_path / "a.TXT").write_bytes(content.encode())
    np.testing.assert_array_equal(table(read_cloud(path)), VALUES)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CSV.replace("1203.125", '"1,203.125"'), "line 3: x is '1,203.125'"),
        (CSV.replace("1203.125", "1,203.125"), "line 3 does not have the 4 values"),
        (CSV.replace(",", ";").replace(".", ",").replace("1203,125", "1.203"), "line 2: x is '1,5'"),
        (CSV.replace("1.5", "#REF!"), "line 2: x is '#REF!'"),
        (BODY.replace("1.5,-2.25", "about 1.5,?"), "line 1 is neither"),
        (CSV.replace("-2.25", "(2.25)"), "line 2: y is"),
        (CSV.replace("x,y,z", "lon,lat,alt"), "names no x, y and z"),
        (CSV.replace("x,y,z", "lon,lat,alt").replace(",", " "), "names no x, y and z"),
        (CSV.replace("intensity", "X"), "two columns named x"),
        (CSV.replace(",intensity", ""), "4 values under 3 column names"),
        ("1 2 3 4 5\n", "5 columns without names"),
        ("1 2 3 0.1 -0.9 0.2\n", "is not x, y, z, red, green, blue"),
        ("x,y,z\n", "holds no points"),
    ],
)
def test_ambiguous_text_is_refused_with_its_line(tmp_path, content, cause):
    (path := tmp_path / "a.csv").write_text(content)
    with pytest.raises(InputError) as caught:
        table(read_cloud(path))
    assert str(path) in str(caught.value) and cause in str(caught.value)


def test_a_point_late_among_decimal_commas_is_refused(tmp_path):
    (path := tmp_path / "a.csv").write_text("x;y;z\n" + "1,5;2;3\n" * 300 + "1.203;2;3\n")
    with pytest.raises(InputError, match="line 302"):
        read_cloud(path).numbers("x")


@given(
    rows=st.lists(st.tuples(*[st.floats(width=32)] * 4), min_size=1, max_size=9),
    separator=st.sampled_from([",", ";", "\t", " ", " | "]),
    comma=st.booleans(),
)
def test_any_numbers_survive_any_separator_and_chunking(tmp_path_factory, rows, separator, comma):
    lines = [separator.join(map(str, row)) for row in [NAMES, *rows]]
    lines = [line.replace(".", ",") if comma and separator != "," else line for line in lines]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_CHUNK_LINES", 4)
        np.testing.assert_array_equal(table(text.parse_text(delimited.filled(lines), Path("a.txt"), None)), rows)


def test_five_columns_are_not_read_as_four(tmp_path):
    np.tile(np.column_stack([VALUES, [0, 1, 2]]), (4, 1)).astype("<f4").tofile(path := tmp_path / "a.bin")
    with pytest.raises(InputError, match="Name its columns"):
        read_cloud(path)
    np.testing.assert_array_equal(table(read_cloud(path, [*NAMES, "ring"]))[:3], VALUES)


@pytest.mark.parametrize(("kind", "value"), [("U", "4279246896"), ("F", "1.480915e-39")])
def test_packed_colour_in_a_pcd_whose_rows_end_in_a_space(tmp_path, kind, value):
    header = (
        f"VERSION .7\nFIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F {kind}\nCOUNT 1 1 1 1\nWIDTH 1\nPOINTS 1\nDATA ascii\n"
    )
    (path := tmp_path / "a.pcd").write_text(f"{header}1 2 3 {value} \n")
    assert [read_cloud(path).numbers(name)[0] for name in ("red", "green", "blue")] == [0x10, 0x20, 0x30]


def test_clouds_are_found_in_natural_order_past_a_loop_of_links(tmp_path):
    for name in (
        "10.pcd",
        "2.PCD",
        "README.txt",
        "poses.txt",
        ".2.pcd",
        "notes.docx",
        "labels/2.txt",
        "run/rounds.csv",
        "b/1.las",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b" / "up").symlink_to(tmp_path)
    assert [path.relative_to(tmp_path).as_posix() for path in find_clouds(tmp_path).clouds] == [
        "2.PCD",
        "10.pcd",
        "b/1.las",
    ]
