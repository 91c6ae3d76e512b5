"""The points of PLY files, in all three encodings. Faces are never read."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from select_lightning.core.limits import require_few_enough
from select_lightning.io.cloud import Cloud, plain
from select_lightning.io.delimited import filled
from select_lightning.io.text import parse_declared

_TYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
    "double": "f8",
}
_BYTE_ORDERS: dict[str, Any] = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_LONGEST_HEADER = 10_000


@dataclass
class _Element:
    name: str
    count: int
    properties: dict[str, list[np.dtype[Any]]] = field(default_factory=dict)
    """A list has two types: of its length, and of its items."""

    @property
    def scalars(self) -> np.dtype[Any]:
        return np.dtype([(name, types[0]) for name, types in self.properties.items() if len(types) == 1])

    @property
    def has_lists(self) -> bool:
        return any(len(types) > 1 for types in self.properties.values())


def read_ply(path: Path) -> Cloud:
    with path.open("rb") as stream:
        is_text, elements, comments, header_lines = _header(stream)
        having_x = (
            element for element in elements if element.name == "vertex" or "x" in map(plain, element.properties)
        )
        if (points := next(having_x, None)) is None:
            raise ValueError("it has no vertices")
        require_few_enough(points.count, path)
        before = elements[: elements.index(points)]
        if is_text and points.count:
            start, lines = (
                sum(element.count for element in before),
                filled(io.TextIOWrapper(stream, "latin-1"), header_lines + 1),
            )
            rows = islice(lines, start, start + points.count)
            scalars = ((number, _without_lists(line, points)) for number, line in rows) if points.has_lists else rows
            cloud = parse_declared(scalars, path, points.scalars, points.count)
        else:
            *_, records = (_records(stream, element, path.stat().st_size) for element in [*before, points])
            cloud = Cloud.of_records(path, records)
    return replace(cloud, comments=tuple(comments))


def write_ply(stream: BinaryIO, columns: Mapping[str, NDArray[Any]], comments: Sequence[str]) -> None:
    name_of = {np.dtype(code): name for name, code in _TYPES.items()}
    records = np.rec.fromarrays(
        list(columns.values()), [(name, values.dtype.newbyteorder("<")) for name, values in columns.items()]
    )
    header = [
        *("ply", "format binary_little_endian 1.0"),
        *(f"comment {comment.encode('unicode_escape').decode()}" for comment in comments),
        f"element vertex {len(records)}",
        *(f"property {name_of[values.dtype]} {name}" for name, values in columns.items()),
        "end_header\n",
    ]
    stream.write("\n".join(header).encode())
    stream.write(records.data)


def _header(stream: BinaryIO) -> tuple[bool, list[_Element], list[str], int]:
    if stream.readline(80).strip().lower() != b"ply":
        raise ValueError("it does not start with 'ply'")
    encoding, elements, comments = "", list[_Element](), list[str]()
    for number in range(2, _LONGEST_HEADER):
        match (line := stream.readline(1 << 16)).decode("latin-1").split():
            case ["end_header"]:
                return encoding == "ascii", elements, comments, number
            case ["comment", *_]:
                comments.append(line.strip()[len("comment ") :].decode("unicode_escape", "replace"))
            case ["format", encoding, _] if encoding in _BYTE_ORDERS:
                pass
            case ["element", name, count] if count.isdecimal():
                elements.append(_Element(name, int(count)))
            case ["property", *types, name] if elements and encoding and len(types) in (1, 3):
                named = (np.dtype(_TYPES.get(kind, kind)) for kind in types if kind != "list")
                elements[-1].properties[name] = [kind.newbyteorder(_BYTE_ORDERS[encoding]) for kind in named]
            case words if not line or words[:1] not in ([], ["obj_info"]):
                break
    raise ValueError(f"line {number} of its header is not understood")


def _records(stream: BinaryIO, element: _Element, file_size: int) -> NDArray[Any]:
    if element.count * max(element.scalars.itemsize, 1) > file_size - stream.tell():
        raise ValueError(f"its header promises {element.count:,} of '{element.name}', and it ends before them")
    if not element.has_lists:
        return np.fromfile(stream, element.scalars, element.count)
    scalars = bytearray()
    for _ in range(element.count):
        for kind, *items in element.properties.values():
            value = stream.read(kind.itemsize)
            if items:
                stream.seek(int(np.frombuffer(value, kind)[0]) * items[0].itemsize, io.SEEK_CUR)
            else:
                scalars += value
    return np.frombuffer(scalars, element.scalars, element.count) if scalars else np.empty(0)


def _without_lists(line: str, element: _Element) -> str:
    words, kept = iter(line.split()), []
    for types in element.properties.values():
        if len(types) == 1:
            kept.append(next(words, ""))
        else:
            list(islice(words, int(next(words, ""))))
    return " ".join(kept)
