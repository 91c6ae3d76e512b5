"""Marks that tell whether a prediction is still as it was written, and for which input."""

import hashlib
import json
import re
from pathlib import Path
from typing import BinaryIO

from select_lightning.io.files import PREDICTION_LIST

_BLANK, _HEADER_BYTES = "0" * 32, 1 << 20
_SEAL = re.compile(rb"input (\d+), content ([0-9a-f]{32})")


def blank_seal(source: int) -> str:
    """For the header of a cloud."""
    return f"input {source}, content {_BLANK}"


def seal(stream: BinaryIO) -> None:
    """Fills in the blank seal of a file that is complete."""
    found, digest = _read_seal(stream)
    assert found
    stream.seek(found.start(2))
    stream.write(digest.encode())


def is_sealed(path: Path, source: int) -> bool:
    with path.open("rb") as stream:
        found, digest = _read_seal(stream)
    return found is not None and (int(found[1]), found[2].decode()) == (source, digest)


def _read_seal(stream: BinaryIO) -> tuple[re.Match[bytes] | None, str]:
    stream.seek(0)
    found = _SEAL.search(head := stream.read(_HEADER_BYTES))
    digest = hashlib.sha256(head[: found.start(2)] + head[found.end(2) :] if found else head)
    while piece := stream.read(_HEADER_BYTES):
        digest.update(piece)
    return found, digest.hexdigest()[: len(_BLANK)]


class SealList:
    """For a benchmark's files, which have no header. It is a hidden file in their folder."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / PREDICTION_LIST
        self._seals = set(self._path.read_text().splitlines() if self._path.exists() else ())

    def holds(self, path: Path, source: int) -> bool:
        return self._line(path, source) in self._seals

    def add(self, path: Path, source: int) -> None:
        with self._path.open("a") as stream:
            stream.write(self._line(path, source) + "\n")

    def _line(self, path: Path, source: int) -> str:
        digest = hashlib.sha256(path.read_bytes()).hexdigest()[: len(_BLANK)]
        return json.dumps([path.relative_to(self._path.parent).as_posix(), source, digest])
