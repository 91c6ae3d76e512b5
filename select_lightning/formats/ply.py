"""The vertices of PLY files."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from plyfile import PlyData, PlyElement, PlyElementParseError

from select_lightning.core.limits import require_few_enough
from select_lightning.formats.cloud import Cloud


def read_ply(path: Path) -> Cloud:
    try:
        # Faces of a known length are mapped and never read. Otherwise they are parsed one by one.
        data = PlyData.read(path, known_list_len={"face": {"vertex_indices": 3}})
    except PlyElementParseError:
        data = PlyData.read(path)
    require_few_enough(data["vertex"].count, path)
    comments = tuple(comment.encode().decode("unicode_escape", "replace") for comment in data.comments)
    return replace(Cloud.of_records(path, np.array(data["vertex"].data)), comments=comments)


def write_ply(stream: BinaryIO, columns: Mapping[str, NDArray[Any]], comments: Sequence[str]) -> None:
    vertices = np.rec.fromarrays(
        list(columns.values()), formats=[own.dtype for own in columns.values()], names=list(columns)
    )
    one_line_each = [comment.encode("unicode_escape").decode() for comment in comments]
    PlyData([PlyElement.describe(vertices, "vertex")], byte_order="<", comments=one_line_each).write(stream)
