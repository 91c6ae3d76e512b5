"""The clouds in a folder, and the other files that come with them."""

import os
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from select_lightning.core.words import natural
from select_lightning.io import delimited
from select_lightning.io.reading import SUFFIXES, TEXT_SUFFIXES
from select_lightning.io.run_files import RunFiles
from select_lightning.io.text import find_header
from select_lightning.io.unnamed import USUAL_COLUMNS

PREDICTION, REQUESTS = "select-lightning prediction", "select-lightning requests"
"""These stand in the headers of the clouds that we write."""
_OUR_HEADER = re.compile(f"{PREDICTION}|{REQUESTS}|scalar_predicted|predicted_code|scalar_block".encode())
_BESIDE_SCANS = {
    "velodyne": r"voxels|tag|predictions",
    "LIDAR_TOP": r"RADAR_\w+",
    "samples": r"sweeps|lidarseg|panoptic",
}
"""In the downloads, these folders hold other things under a scan's suffix."""
_NOT_SCAN_FOLDERS = ("annotations", "labels", "__macosx")
_SCANNET_PARTS = re.compile(r".*_vh_clean(_2\.labels)?\.ply")
_NOTES = re.compile(
    r"(calib|poses|times|readme|licen[cs]e|classes|notes|scannetv2|scene\d{4}_\d\d\.|.*_alignmentangle).*"
)
_MOST_NAMED = 10


@dataclass
class Found:
    root: Path
    clouds: list[Path] = field(default_factory=list)
    passed_over: dict[Path, str] = field(default_factory=dict)
    """Files and folders, each with the reason."""

    @property
    def notes(self) -> list[str]:
        """A line for each that was passed over, or for many of one kind in one folder."""
        kinds = Counter((path.parent, path.suffix, reason) for path, reason in self.passed_over.items())
        lines = (
            f"{path.relative_to(self.root)}: {reason}"
            if (count := kinds[path.parent, path.suffix, reason]) <= _MOST_NAMED
            else f"{path.with_name('*' + path.suffix).relative_to(self.root)}, {count:,} files: {reason}"
            for path, reason in self.passed_over.items()
        )
        return [f"Passed over {line}." for line in dict.fromkeys(lines)]


def find_clouds(root: Path) -> Found:
    """In natural order, so that frame 2 comes before frame 10. Hidden files do not count."""
    found, seen = Found(root), set()
    for name, folders, files in os.walk(root, followlinks=True):
        folder = Path(name)
        if (real := folder.resolve()) in seen:  # through a link that leads back up
            folders.clear()
            continue
        seen.add(real)
        beside = "|".join(others for scans, others in _BESIDE_SCANS.items() if scans in folders)
        for entry in sorted(entry for entry in [*folders, *files] if entry[0] != "."):
            path = folder / entry
            if reason := _why_no_scans(path, beside) if entry in folders else _why_no_cloud(path):
                found.passed_over[path] = reason
            elif entry not in folders:
                found.clouds.append(path)
        folders[:] = sorted(entry for entry in folders if entry[0] != "." and folder / entry not in found.passed_over)
    found.clouds.sort(key=lambda path: natural(str(path)))
    return found


def _why_no_scans(folder: Path, beside_scans: str) -> str | None:
    if RunFiles(folder).holds_a_run:
        return "a run's folder"
    if (folder / "frames.csv").exists() and (folder / "labels.xml").exists():
        return "an export"
    is_other = folder.name.lower() in _NOT_SCAN_FOLDERS or re.fullmatch(beside_scans, folder.name)
    return "a folder that comes with scans" if is_other else None


def _why_no_cloud(path: Path) -> str | None:
    if (suffix := path.suffix.lower()) not in SUFFIXES:
        return "not a format that can be read"
    if _SCANNET_PARTS.fullmatch(path.name.lower()):
        return "another mesh of a ScanNet scan"
    if suffix not in (*TEXT_SUFFIXES, ".ply", ".las", ".laz") or not (path.is_file() and os.access(path, os.R_OK)):
        return None
    with path.open("rb") as stream:
        start = stream.read(1 << 14)
    if suffix not in TEXT_SUFFIXES:
        return "written by predict or export; `import` takes corrections from it" if _OUR_HEADER.search(start) else None
    head = list(delimited.filled(start.decode("utf-8-sig", "replace").splitlines()[: delimited.HEAD_LINES]))
    if header := find_header(head):
        return "an export" if {"scan", "point", "label"} <= {cell.lower() for cell in header.cells} else None
    row = delimited.first_numbers(head)
    if _NOTES.fullmatch(path.name.lower()):
        is_cloud = (
            row and len(row.cells) in USUAL_COLUMNS and all(map(delimited.is_number, row.cells)) and len(head) > 20
        )
    else:  # one that is empty or in another encoding is a broken scan
        is_cloud = row or not head or b"\0" in start
    return None if is_cloud else "text without points"
