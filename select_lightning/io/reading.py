"""Any supported file, by its suffix."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from select_lightning.core.errors import InputError
from select_lightning.io import cache, las
from select_lightning.io.arrays import read_bin, read_npy
from select_lightning.io.cloud import Cloud
from select_lightning.io.e57 import read_e57
from select_lightning.io.pcd import read_pcd
from select_lightning.io.ply import read_ply
from select_lightning.io.text import read_text

TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".xyz", ".pts", ".asc")
_WITHOUT_NAMES = {".bin": read_bin, ".npy": read_npy, **dict.fromkeys(TEXT_SUFFIXES, read_text)}
_WITH_NAMES = {".pcd": read_pcd, ".ply": read_ply, ".e57": read_e57, **dict.fromkeys(las.SUFFIXES, las.read_las)}
SUFFIXES = (*_WITH_NAMES, *_WITHOUT_NAMES)


def read_cloud(path: Path, columns: Sequence[str] | None = None) -> Cloud:
    """`columns` name those of a file that does not name its own."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path} is not a point cloud that can be read. Convert it to one of {', '.join(SUFFIXES)}.")
    if not path.is_file():
        raise InputError(f"{path} is missing. Restore the scan.")
    with blaming(f"{path} is damaged or is not a {suffix} file"):
        cloud = _WITH_NAMES[suffix](path) if suffix in _WITH_NAMES else _WITHOUT_NAMES[suffix](path, columns)
    if not len(cloud):
        raise InputError(f"{path} holds no points. Export it again, or remove it.")
    return cloud


@contextmanager
def blaming(problem: str) -> Iterator[None]:
    """Each library fails in its own way, depending on the byte that is wrong. A panic in Rust is not an Exception."""
    try:
        yield
    except (InputError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # the disk's fault
            raise
        reason = " ".join(str(error).split())[:120] or type(error).__name__
        raise InputError(f"{problem} ({reason}). Export it again.") from None


def read_cached(path: Path, columns: Sequence[str] | None = None) -> Cloud:
    """As `read_cloud`, through the cache if the file is slow to parse."""
    if not (path.is_file() and _is_slow(path)):
        return read_cloud(path, columns)
    name = cache.name_for([path], "cloud", path.suffix.lower(), columns)
    return Cloud.from_arrays(path, cache.remembered(name, lambda: read_cloud(path, columns).arrays()))


def _is_slow(path: Path) -> bool:
    if path.suffix.lower() not in (".pcd", ".ply"):
        return path.suffix.lower() in (".laz", ".e57", *TEXT_SUFFIXES)
    with path.open("rb") as stream:
        head = stream.read(2048)
    return b"format ascii" in head or b"DATA ascii" in head
