"""PCL's format, in all its versions and encodings."""

import io
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from pypcd4.pypcd4 import Encoding, MetaData, PointCloud

from select_lightning.core.limits import require_few_enough
from select_lightning.io.cloud import RGB, Cloud
from select_lightning.io.delimited import filled
from select_lightning.io.text import parse_declared

_HEADER_LINES, _MAX_FIELDS, _LZF_RATIO = 100, 10_000, 100
_ENTRIES = ("VERSION", "FIELDS", "SIZE", "TYPE", "COUNT", "WIDTH", "HEIGHT", "VIEWPOINT", "POINTS", "DATA")


def read_pcd(path: Path) -> Cloud:
    with path.open("rb") as stream:
        lines, length = _header(stream)
        header = MetaData.parse_header(lines)
        require_few_enough(header.points, path)
        if sum(header.count) > _MAX_FIELDS:
            raise ValueError(f"it has over {_MAX_FIELDS:,} values a point")
        fields, room = header.build_dtype(), path.stat().st_size - stream.tell()
        if not header.points:
            return Cloud(path, {})
        if header.data is Encoding.ASCII:
            cloud = parse_declared(filled(io.TextIOWrapper(stream, "latin-1"), length + 1), path, fields, header.points)
        elif header.points * fields.itemsize > room * (1 if header.data is Encoding.BINARY else _LZF_RATIO):
            raise ValueError(f"its header promises {header.points:,} points, and it ends before them")
        else:
            whole: Any = io.BytesIO("\n".join([*lines, ""]).encode() + stream.read())
            cloud = Cloud.of_records(path, PointCloud.from_fileobj(whole).pc_data)
    for bits in [_bits(cloud.columns.pop(name)) for name in ("rgb", "rgba") if name in cloud]:
        cloud.columns.update(
            {name: (bits >> shift).astype(np.uint8) for name, shift in zip(RGB, (16, 8, 0), strict=True)}
        )
    return cloud


def _header(stream: BinaryIO) -> tuple[list[str], int]:
    """As version 0.7 has it, with PCL's defaults for what earlier ones leave out; and its length in lines."""
    given, length = dict[str, list[str]](), 0
    while "DATA" not in given and (length := length + 1) <= _HEADER_LINES:
        key, *values = stream.readline(1 << 16).decode("latin-1").split() or [""]
        given[key.upper().replace("COLUMNS", "FIELDS")] = values
    if not {"FIELDS", "DATA"} <= given.keys() or not {"POINTS", "WIDTH"} & given.keys():
        raise ValueError("it has no header with FIELDS, POINTS and DATA")
    points = given.get("POINTS") or [str(int(given["WIDTH"][0]) * int(given.get("HEIGHT", "1")[0]))]
    defaults = {key: [value] * len(given["FIELDS"]) for key, value in {"SIZE": "4", "TYPE": "F", "COUNT": "1"}.items()}
    fixed = {"VERSION": ["0.7"], "WIDTH": points, "HEIGHT": ["1"], "VIEWPOINT": list("0001000"), "POINTS": points}
    return [" ".join([key, *(defaults | given | fixed)[key]]) for key in _ENTRIES], length


def _bits(packed: NDArray[Any]) -> NDArray[np.uint32]:
    """The bits are the colour, also in a float. Text may have them as the whole number instead."""
    if packed.itemsize == 4:
        return np.ascontiguousarray(packed).view(np.uint32)
    is_whole = (packed % 1 == 0) & (packed >= -(2**31)) & (packed < 2**32)
    whole = np.where(is_whole, packed, 0).astype(np.int64).astype(np.uint32)
    return np.where(is_whole, whole, packed.astype(np.float32).view(np.uint32))
