"""LAS and LAZ."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import laspy
import numpy as np
from numpy.typing import NDArray

from select_lightning.core.limits import require_few_enough
from select_lightning.formats.cloud import RGB, XYZ, Cloud

SUFFIXES = (".las", ".laz")
_FINEST_SCALE, _OUR_RECORDS = 1e-6, "selectlightning"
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
    cloud = Cloud.named(path, ((name, values) for name in names if (values := np.array(data[name])).ndim == 1))
    ours = [record.record_data.decode() for record in data.vlrs if record.user_id == _OUR_RECORDS]
    return replace(cloud, comments=tuple(ours))


def _require_room_for_records(path: Path) -> None:
    """laspy would go on reading as many empty records as a damaged header counts: billions."""
    with path.open("rb") as stream:
        header = stream.read(_EXTENDED_COUNT + 4)
    is_extended = header[24:26] >= bytes([1, 4])
    counts = [int.from_bytes(header[at : at + 4], "little") for at in (_COUNT, _EXTENDED_COUNT)[: 1 + is_extended]]
    if sum(counts) * _RECORD_HEADER > path.stat().st_size:
        raise ValueError("its header counts more records than it has room for")


def as_las(cloud: Cloud, rows: NDArray[Any] | slice = slice(None)) -> laspy.LasData:
    """A LAS file keeps all that it has. LAS has no NaN, so such a row is put on another point and withheld."""
    if cloud.path.suffix.lower() in SUFFIXES:
        data = laspy.read(cloud.path)
        data.points = data.points[rows]
        return data
    xyz = cloud.xyz(rows)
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
        data[name] = (65535 * cloud.brightness(name)[rows]).round().astype(np.uint16)
    return data


def with_extended_classes(data: laspy.LasData) -> laspy.LasData:
    """The point formats before 6 have five bits for the class."""
    return data if data.point_format.id >= 6 else laspy.convert(data, point_format_id=7, file_version="1.4")


def write_las(
    stream: BinaryIO,
    data: laspy.LasData,
    codes: NDArray[Any],
    fields: Mapping[str, NDArray[Any]],
    comments: Sequence[str],
) -> None:
    data = with_extended_classes(data) if codes.max() > 31 else data
    data.remove_extra_dims([name for name in data.point_format.extra_dimension_names if name in fields])
    data.add_extra_dims([laspy.ExtraBytesParams(name, values.dtype) for name, values in fields.items()])
    for name, values in {**fields, "classification": codes.astype(np.uint8)}.items():
        data[name] = values
    data.vlrs[:] = [record for record in data.vlrs if record.user_id != _OUR_RECORDS]
    data.vlrs.extend(laspy.VLR(_OUR_RECORDS, 1, "comment", comment.encode()) for comment in comments)
    data.write(stream, do_compress=False)
