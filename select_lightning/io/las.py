"""Reading LAS and LAZ."""

import multiprocessing
from dataclasses import replace
from pathlib import Path

import laspy
import numpy as np

from select_lightning.core.limits import require_few_enough
from select_lightning.io.cloud import XYZ, Cloud
from select_lightning.io.las_crs import declared_units

SUFFIXES = (".las", ".laz")
OUR_RECORDS = "selectlightning"
_CHUNK = 1_000_000
_COUNT, _EXTENDED_COUNT, _RECORD_HEADER = 100, 243, 54
"""Where the header counts its two kinds of record, and the least that one takes, in bytes."""


def read_las(path: Path) -> Cloud:
    data = read_records(path)
    # X, Y and Z are the stored integers, and x, y and z the coordinates.
    names = [*XYZ, *(name for name in data.point_format.dimension_names if name not in ("X", "Y", "Z"))]
    cloud = Cloud.named(path, ((name, values) for name in names if (values := np.array(data[name])).ndim == 1))
    ours = [record.record_data.decode() for record in data.vlrs if record.user_id == OUR_RECORDS]
    return replace(cloud, comments=tuple(ours), units=declared_units(data.header))


def read_records(path: Path) -> laspy.LasData:
    """Piece by piece, so that a header which promises too much costs nothing."""
    _require_room_for_records(path)
    with laspy.open(path, laz_backend=laz_backend()) as reader:
        header, pieces = reader.header, []
        require_few_enough(header.point_count, path)
        if header.are_points_compressed and header.point_count:
            _require_sound_chunks(path, header)
        while len(piece := reader.read_points(_CHUNK)):
            pieces.append(piece.array)
    if (count := sum(map(len, pieces))) != header.point_count:
        raise ValueError(f"its header promises {header.point_count:,} points, and it holds {count:,}")
    records = np.concatenate(pieces or [np.empty(0, header.point_format.dtype())])
    return laspy.LasData(header, laspy.PackedPointRecord(records, header.point_format))


def laz_backend() -> laspy.LazBackend:
    """A forked process would wait for ever for its parent's threads."""
    return laspy.LazBackend.Lazrs if multiprocessing.parent_process() else laspy.LazBackend.LazrsParallel


def _require_room_for_records(path: Path) -> None:
    """laspy would go on reading as many empty records as a damaged header counts: billions."""
    with path.open("rb") as stream:
        header = stream.read(_EXTENDED_COUNT + 4)
    if header[:4] != b"LASF":
        raise ValueError("it does not start with 'LASF'")
    is_extended = header[24:26] >= bytes([1, 4])
    counts = [int.from_bytes(header[at : at + 4], "little") for at in (_COUNT, _EXTENDED_COUNT)[: 1 + is_extended]]
    if sum(counts) * _RECORD_HEADER > path.stat().st_size:
        raise ValueError("its header counts more records than it has room for")


def _require_sound_chunks(path: Path, header: laspy.LasHeader) -> None:
    """The decompressor takes memory for whatever its table claims, and ends the process if there is none."""
    settings, size = header.vlrs.get("LasZipVlr")[0].record_data, path.stat().st_size
    if int.from_bytes(settings[:2], "little") < 2:
        raise ValueError("it is compressed by LASzip 1, without chunks, which only LASzip reads")
    with path.open("rb") as stream:
        stream.seek(header.offset_to_point_data)
        if (table := int.from_bytes(stream.read(8), "little", signed=True)) == -1:  # it was written as a stream
            stream.seek(size - 8)
            table = int.from_bytes(stream.read(8), "little")
        stream.seek(min(max(table, 0) + 4, size))
        chunks, chunk_size = int.from_bytes(stream.read(4), "little"), int.from_bytes(settings[12:16], "little")
    is_fixed = chunk_size != 2**32 - 1
    if not 0 < table <= size - 8 or chunks > size or (is_fixed and chunk_size > max(header.point_count, 10 * _CHUNK)):
        raise ValueError("it is cut short, or its table of chunks is broken")
    if is_fixed and chunks * chunk_size < header.point_count:
        raise ValueError(f"its header promises {header.point_count:,} points, and it holds fewer")
