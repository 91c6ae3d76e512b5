"""PCL's format, in all three encodings."""

from pathlib import Path

import numpy as np
from pypcd4.pypcd4 import Encoding, MetaData, PointCloud

from select_lightning.core.limits import require_few_enough
from select_lightning.formats.cloud import RGB, Cloud

_HEADER_LINES, _MAX_FIELDS = 100, 10_000


def read_pcd(path: Path) -> Cloud:
    with path.open("rb") as stream:
        lines: list[str] = []
        while len(lines) < _HEADER_LINES and not "".join(lines[-1:]).startswith("DATA"):
            lines.append(stream.readline(1 << 16).decode().strip())
        header = MetaData.parse_header(lines)
        require_few_enough(header.points, path)
        if sum(header.count) > _MAX_FIELDS:
            raise ValueError(f"it has over {_MAX_FIELDS:,} values a point")
        if header.data is Encoding.ASCII:  # pypcd4 takes only single spaces, and other writers end rows with one
            records = np.loadtxt(stream, header.build_dtype(), ndmin=1) if header.points else np.empty(0)
        else:
            stream.seek(0)
            records = PointCloud.from_fileobj(stream).pc_data
    if len(records) != header.points:
        raise ValueError(f"its header promises {header.points:,} points, and it holds {len(records):,}")
    cloud = Cloud.of_records(path, records)
    for packed in (cloud.columns.pop(name) for name in ("rgb", "rgba") if name in cloud):
        # The bits are the colour, also where the field is typed as a float.
        bits = np.ascontiguousarray(packed).view(np.uint32) if packed.itemsize == 4 else packed.astype(np.uint32)
        cloud.columns.update(
            {name: (bits >> shift).astype(np.uint8) for name, shift in zip(RGB, (16, 8, 0), strict=True)}
        )
    return cloud
