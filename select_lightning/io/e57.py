"""E57. A file's scans are brought together by their poses, in the order stored."""

from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from select_lightning.core.errors import InputError
from select_lightning.core.limits import require_few_enough
from select_lightning.io.cloud import XYZ, Cloud
from select_lightning.io.units import Units

_FIELDS = {
    "intensity": "intensity",
    "colorRed": "red",
    "colorGreen": "green",
    "colorBlue": "blue",
    "classification": "classification",
}
_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_INVALID = ("cartesianInvalidState", "sphericalInvalidState")


def read_e57(path: Path) -> Cloud:
    if not find_spec("pye57"):
        raise InputError(f"{path} needs the E57 reader: pip install 'select-lightning[e57]'.")
    import pye57

    with pye57.E57(str(path)) as file:
        headers = [file.get_header(index) for index in range(file.scan_count)]
        require_few_enough(sum(header.point_count for header in headers), path)
        scans = [_scan(file, header) for header in headers if header.point_count]
    names = dict.fromkeys(name for scan in scans for name in scan)
    columns = {name: np.concatenate([scan.get(name, np.zeros(len(scan["x"]))) for scan in scans]) for name in names}
    return replace(Cloud.named(path, columns.items()), units=Units(1, 1))


def _scan(file: Any, header: Any) -> dict[str, NDArray[Any]]:
    from pye57 import libe57, utils

    # pye57's own buffers hold a colour in one byte, and the format allows more.
    wanted = {
        name
        for name in header.point_fields
        if name.rpartition(":")[2] in (*_CARTESIAN, *_SPHERICAL, *_INVALID, *_FIELDS)
    }
    stored, buffers = {name: np.empty(header.point_count) for name in wanted}, libe57.VectorSourceDestBuffer()
    for name, values in stored.items():
        buffers.append(libe57.SourceDestBuffer(file.image_file, name, values, len(values), True, True))
    reader = header.points.reader(buffers)
    count, _ = reader.read(), reader.close()
    if count != header.point_count:
        raise ValueError(f"a scan promises {header.point_count:,} points, and holds {count:,}")
    is_cartesian = _CARTESIAN[0] in stored
    xyz = np.column_stack([stored[name] for name in (_CARTESIAN if is_cartesian else _SPHERICAL)])
    xyz = xyz if is_cartesian else utils.convert_spherical_to_cartesian(xyz)
    # A miss is flagged, or stored at the scanner itself, where the pose would hide it.
    xyz[~xyz.any(axis=1) | (stored.get(_INVALID[not is_cartesian], 0) != 0)] = np.nan
    columns = dict(zip(XYZ, (xyz @ header.rotation_matrix.T + header.translation).T, strict=True))
    return columns | {
        _FIELDS[short]: values for name, values in stored.items() if (short := name.rpartition(":")[2]) in _FIELDS
    }
