"""The clouds in a folder, without the other files that come with them."""

import os
import re
from pathlib import Path

from select_lightning.core.run_files import RunFiles
from select_lightning.core.words import natural
from select_lightning.formats.reading import SUFFIXES

_SCAN_FOLDERS = (Path("velodyne"), Path("LIDAR_TOP"), Path("samples", "LIDAR_TOP"))
"""Beside one of these lie labels, tags, voxel grids, radar and unlabelled sweeps."""
_NOT_SCAN_FOLDERS = ("annotations", "labels", "__macosx")
_NOT_A_CLOUD = re.compile(
    r"(calib|poses|times|readme|licen[cs]e|classes|notes|requests|scannetv2).*\.(txt|csv|tsv)"
    r"|.*_alignmentangle\.txt|scene\d{4}_\d\d\.txt|.*_vh_clean(_2\.labels)?\.ply"
)


def find_clouds(root: Path) -> list[Path]:
    """In natural order, so that frame 2 comes before frame 10."""
    found, seen = [], set()
    for name, folders, files in os.walk(root, followlinks=True):
        folder = Path(name)
        if (real := folder.resolve()) in seen or RunFiles(
            folder
        ).holds_a_run:  # seen, through a link that leads back up
            folders.clear()
            continue
        seen.add(real)
        if only := [
            scans.parts[0] for scans in _SCAN_FOLDERS if scans.parts[0] in folders and (folder / scans).is_dir()
        ]:
            folders[:], files = only, []
        folders[:] = sorted(own for own in folders if own[0] != "." and own.lower() not in _NOT_SCAN_FOLDERS)
        found += [folder / file for file in files if _is_cloud(file.lower())]
    return sorted(found, key=lambda path: natural(str(path)))


def _is_cloud(name: str) -> bool:
    return name.endswith(SUFFIXES) and name[0] != "." and not _NOT_A_CLOUD.fullmatch(name)
