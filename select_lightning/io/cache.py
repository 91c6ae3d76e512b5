"""Arrays that are slow to make, kept outside the data under a name made of their sources' content and settings."""

import hashlib
import os
import zipfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

from select_lightning.core.errors import InputError
from select_lightning.io.files import replacing

Arrays: TypeAlias = dict[str, NDArray[Any]]
VARIABLE = "SELECT_LIGHTNING_CACHE"
LAYOUT = 2
"""Raise it when a reader's result changes, so that no stale entry is found."""
MEMORY_BYTES, DISK_BYTES = 10**9, 50 * 10**9
_in_memory: dict[str, Arrays] = {}
_in_memory_bytes = [0]


def folder() -> Path:
    return Path(os.environ.get(VARIABLE) or user_cache_path("select-lightning")).expanduser()


def name_for(files: Iterable[Path], *settings: object) -> str:
    digests = [_digest(path, (stat := path.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path in files]
    return hashlib.sha256(repr((LAYOUT, digests, settings)).encode()).hexdigest()[:40]


def holds(name: str) -> bool:
    return _path(name).exists()


def load(name: str) -> Arrays | None:
    """None for an entry that is missing or fails its checksums."""
    try:
        with _path(name).open("rb") as stream, np.load(stream) as stored:
            return dict(stored)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        return None


def load_often(name: str) -> Arrays | None:
    """As `load`, and it stays in memory while there is room. Nobody may change the arrays."""
    if (arrays := _in_memory.get(name)) is None and (arrays := load(name)) is not None:
        size = sum(values.nbytes for values in arrays.values())
        if _in_memory_bytes[0] + size <= MEMORY_BYTES:
            _in_memory[name], _in_memory_bytes[0] = arrays, _in_memory_bytes[0] + size
    return arrays


def store(name: str, arrays: Mapping[str, Any]) -> None:
    try:
        _make_room(folder())
        with replacing(_path(name), shared=True) as stream:
            np.savez(stream, **arrays)
    except OSError as error:
        raise InputError(
            f"The cache {folder()} cannot be written ({error.strerror}). Set {VARIABLE} to another folder."
        ) from None


def remembered(name: str, make: Callable[[], Arrays]) -> Arrays:
    if (arrays := load(name)) is None:
        store(name, arrays := make())
    return arrays


@cache
def _make_room(root: Path) -> None:
    """Once in a process: the entries that were read longest ago go."""
    with suppress(FileNotFoundError):  # another process is doing the same
        entries, total = (
            sorted(((path.stat(), path) for path in root.glob("??/*.npz")), key=lambda entry: -entry[0].st_atime),
            0,
        )
        for stat, path in entries:
            if (total := total + stat.st_size) > DISK_BYTES:
                path.unlink()


def _path(name: str) -> Path:
    return folder() / name[:2] / f"{name}.npz"


@cache
def _digest(path: Path, *stamp: int) -> str:
    """A process reads a file for this once, and again only if the file's stamp changes."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
