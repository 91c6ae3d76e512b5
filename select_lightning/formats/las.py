"""LAS and LAZ."""

import math
from pathlib import Path

import laspy
import numpy as np

from select_lightning.core.limits import require_few_enough
from select_lightning.formats.cloud import RGB, XYZ, Cloud

SUFFIXES = (".las", ".laz")
_FINEST_SCALE = 1e-6
_COUNT, _EXTENDED_COUNT, _RECORD_HEADER = 100, 243, 54
"""Where the header counts its two kinds of record, and the least that one takes, in bytes."""


def read_las(path: Path) -> Cloud:
    _require_room_for_records(path)
    with laspy.open(path) as reader:
        require_few_enough(promised := reader.header.point_count, path)
        data = reader.read()
    if len(data.points) != promised:
        raise ValueError(f"its header promises {promised:,} points, and it holds {len(data.points):,}")
    # X, Y and Z are the stored integers, and x, y and z the coordinates.
    names = [*XYZ, *(name for name in data.point_format.dimension_names if name not in ("X", "Y", "Z"))]
    return Cloud.named(path, ((name, values) for name in names if (values := np.array(data[name])).ndim == 1))


def _require_room_for_records(path: Path) -> None:
    """laspy would go on reading as many empty records as a damaged header counts: billions."""
    with path.open("rb") as stream:
        header = stream.read(_EXTENDED_COUNT + 4)
    is_extended = header[24:26] >= bytes([1, 4])
    counts = [int.from_bytes(header[at : at + 4], "little") for at in (_COUNT, _EXTENDED_COUNT)[: 1 + is_extended]]
    if sum(counts) * _RECORD_HEADER > path.stat().st_size:
        raise ValueError("its header counts more records than it has room for")


def as_las(cloud: Cloud) -> laspy.LasData:
    """A LAS file keeps all that it has. LAS has no NaN, so such a row is put on another point and withheld."""
    if cloud.path.suffix.lower() in SUFFIXES:
        return laspy.read(cloud.path)
    xyz = np.column_stack([cloud.numbers(axis) for axis in XYZ]).astype(float)
    finite = np.isfinite(xyz).all(axis=1)
    xyz[~finite] = xyz[finite.argmax()] if finite.any() else 0
    header = laspy.LasHeader(point_format=7, version="1.4")
    header.global_encoding.wkt = True
    header.offsets = np.floor(xyz.min(axis=0))
    reach = max(float((xyz.max(axis=0) - header.offsets).max()), 1)
    header.scales = np.full(3, max(10.0 ** math.ceil(math.log10(reach / (2**31 - 1))), _FINEST_SCALE))
    data = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(xyz), header=header))
    data.x, data.y, data.z = xyz.T
    data.withheld = ~finite
    data.return_number = data.number_of_returns = np.ones(len(xyz), np.uint8)
    for name in (name for name in ("intensity", *RGB) if name in cloud):
        data[name] = (65535 * cloud.brightness(name)).round().astype(np.uint16)
    return data
