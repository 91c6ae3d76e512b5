"""Writing any cloud as LAS or LAZ."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import laspy
import numpy as np
from numpy.typing import NDArray

from select_lightning.io.cloud import RGB, Cloud, sample_of
from select_lightning.io.las import OUR_RECORDS, SUFFIXES, laz_backend, read_records
from select_lightning.io.las_crs import declare_as_wkt

_FINEST_SCALE, _DEGREES_A_STEP = 1e-6, 0.006
_EXTENDED = {0: 6, 1: 6, 2: 7, 3: 7, 4: 9, 5: 10}
"""The point format that has the same fields, and a whole byte for the class."""


def as_las(cloud: Cloud, highest_code: int, rows: NDArray[Any] | slice = slice(None)) -> laspy.LasData:
    """A LAS file keeps all that it has, and its point format if that has room for the class codes."""
    if cloud.path.suffix.lower() not in SUFFIXES:
        return _from_columns(cloud, rows)
    data = read_records(cloud.path)
    data.points = data.points[rows]
    for records in (data.header.vlrs, data.header.evlrs or []):  # an index of the compressed file would be wrong
        records[:] = [record for record in records if record.user_id not in ("copc", "LAStools", OUR_RECORDS)]
    if highest_code > 31 and data.point_format.id in _EXTENDED:
        angles = np.asarray(data.scan_angle_rank) / _DEGREES_A_STEP
        data = laspy.convert(data, point_format_id=_EXTENDED[data.point_format.id], file_version="1.4")
        data.scan_angle = angles.round().astype(np.int16)
    elif str(data.header.version) < (
        least := laspy.point.dims.preferred_file_version_for_point_format(data.point_format.id)
    ):
        data = laspy.convert(data, file_version=least)
    if data.point_format.id >= 6:
        declare_as_wkt(data.header)
    return data


def write_las(
    stream: BinaryIO, data: laspy.LasData, fields: Mapping[str, NDArray[Any]], comments: Sequence[str], compress: bool
) -> None:
    """`fields` may replace the file's own."""
    extra = {name: values for name, values in fields.items() if name not in data.point_format.standard_dimension_names}
    if replaced := [name for name in data.point_format.extra_dimension_names if name.casefold() in extra]:
        data.remove_extra_dims(replaced)
    data.add_extra_dims([laspy.ExtraBytesParams(name, values.dtype) for name, values in extra.items()])
    for name, values in fields.items():
        data[name] = values
    data.vlrs.extend(laspy.VLR(OUR_RECORDS, 1, "comment", comment.encode()) for comment in comments)
    with laspy.LasWriter(
        stream, data.header, compress, laz_backend(), closefd=False, encoding_errors="ignore"
    ) as writer:
        writer.write_points(data.points)
        if data.header.version.minor >= 4 and data.evlrs:
            writer.write_evlrs(data.evlrs)


def _from_columns(cloud: Cloud, rows: NDArray[Any] | slice) -> laspy.LasData:
    """LAS has no NaN, so a row without a point is put on another one and withheld."""
    xyz = cloud.xyz(rows)
    is_point = np.isfinite(xyz).all(axis=1) & xyz.any(axis=1)
    xyz[~is_point] = xyz[is_point.argmax()] if is_point.any() else 0
    header = laspy.LasHeader(point_format=7 if all(name in cloud for name in RGB) else 6, version="1.4")
    header.global_encoding.wkt = True
    header.offsets = np.floor(xyz.min(axis=0))
    reach = max(float((xyz.max(axis=0) - header.offsets).max()), 1)
    header.scales = np.full(3, max(10.0 ** math.ceil(math.log10(reach / (2**31 - 1))), _FINEST_SCALE))
    data = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(xyz), header=header))
    data.x, data.y, data.z = xyz.T
    data.withheld = ~is_point
    data.return_number = data.number_of_returns = np.ones(len(xyz), np.uint8)
    if "intensity" in cloud:
        values = cloud.finite("intensity")
        low, high = np.quantile(sample_of(values), (0.01, 0.99))
        whole = values[rows] + 2048 if low < 0 else values[rows] * (65535 if high < 1.5 else 1)
        data.intensity = whole.clip(0, 65535).round().astype(np.uint16)
    if header.point_format.id == 7:
        data.red, data.green, data.blue = (65535 * cloud.colour()[rows].T).round().astype(np.uint16)
    return data
