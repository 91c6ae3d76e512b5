"""Reading any folder of clouds, with labels in a field or in a file beside each."""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from numpy.typing import NDArray
from torch import Tensor

from select_lightning.core.errors import InputError
from select_lightning.core.scan import Scan
from select_lightning.datasets.dataset import Dataset, Reader, missing_root, size_of
from select_lightning.datasets.poses import read_poses
from select_lightning.io.cloud import Cloud
from select_lightning.io.delimited import lines_of
from select_lightning.io.files import PREDICTION_LIST
from select_lightning.io.finding import Found, find_clouds
from select_lightning.io.reading import SUFFIXES, read_cached

_LABEL_HEADERS = ("label", "labels", "class", "classification")


class FolderReader(Reader):
    """A scan's id is its path below the root, without the suffix."""

    def __init__(
        self,
        dataset: Dataset,
        root: Path,
        pattern: str | None,
        label_field: str | None,
        label_file: str | None,
        poses: str | None,
    ) -> None:
        self.dataset, self.root = dataset, root
        self.label_field, self.label_file, self.poses_name = label_field, label_file, poses
        self._paths: dict[str, Path] = {}
        found = scans_among(find_clouds(root), pattern, label_file, poses)
        self.notes = found.notes
        for path in found.clouds:
            scan = path.relative_to(root).with_suffix("").as_posix()
            if (twin := self._paths.setdefault(scan, path)) != path:
                raise InputError(f"{twin} and {path.name} would both be scan {scan}. Choose with data.dataset.pattern.")
        if not self._paths:
            raise missing_root(
                root,
                f"{pattern or ', '.join(SUFFIXES)} files",
                " ".join(["the folder of your scans.", *self.notes[:2]]).rstrip("."),
            )

    def index(self, parts: Sequence[str], key: str) -> list[str]:
        chosen: set[str] = set()
        for part in parts:
            if not (matched := self._scans_of.get(part) or [scan for scan in self._paths if fnmatchcase(scan, part)]):
                raise InputError(
                    f"{key} names '{part}', which matches no scan in {self.root}. "
                    f"Use folders, patterns with *, or scans such as {next(iter(self._paths))}; quote numbers."
                )
            chosen.update(matched)
        return [scan for scan in self._paths if scan in chosen]

    def path(self, scan: str) -> Path:
        return self._paths[scan]

    def scan(self, scan: str) -> Scan:
        return self.dataset.to_scan(scan, self.cloud(scan))

    def truth(self, scan: str) -> Int[Tensor, " points"]:
        return self._truth(scan, lambda: self.cloud(scan))

    def with_truth(self, scan: str) -> tuple[Scan, Int[Tensor, " points"]]:
        cloud = self.cloud(scan)  # once, where the labels are one of its fields
        return self.dataset.to_scan(scan, cloud), self._truth(scan, lambda: cloud)

    def has_labels(self, scan: str) -> bool:
        if self.label_field:
            return self.label_field in self.cloud(scan)
        return self.label_file is not None and _label_path(self.path(scan), self.label_file).exists()

    def _truth(self, scan: str, cloud: Callable[[], Cloud]) -> Int[Tensor, " points"]:
        if self.label_field:
            return self.dataset.class_map(cloud().column(self.label_field), self.path(scan))
        assert self.label_file
        path = _label_path(self.path(scan), self.label_file)
        if path.resolve() in self._predicted_files:
            raise InputError(f"{path} was written by predict, and a guess is no label. Move it out of data.root.")
        return self.dataset.class_map(_read_labels(path), path)

    def poses(self, scans: Sequence[str]) -> Float[Tensor, "scans 4 4"]:
        if not self.poses_name:
            raise InputError("These scans have no poses. Name their file in data.dataset.poses.")
        return torch.from_numpy(np.array([self._pose_of[scan] for scan in scans]))

    def cloud(self, scan: str) -> Cloud:
        return read_cached(self.path(scan), self.dataset.columns)

    @cached_property
    def _predicted_files(self) -> set[Path]:
        folders = {_label_path(path, self.label_file or "").resolve().parent for path in self._paths.values()}
        lists = {parent / PREDICTION_LIST for folder in folders for parent in (folder, *folder.parents)}
        return {
            parent.parent / json.loads(line)[0] for parent in lists if parent.exists() for _, line in lines_of(parent)
        }

    @cached_property
    def _scans_of(self) -> dict[str, list[str]]:
        """The scans that each folder, id and file name stands for."""
        found: dict[str, list[str]] = {}
        for scan, path in self._paths.items():
            folders = [scan[:end] for end, letter in enumerate(scan) if letter == "/"]
            for name in (*folders, scan, scan + path.suffix):
                found.setdefault(name, []).append(scan)
        return found

    @cached_property
    def _pose_of(self) -> dict[str, NDArray[np.float64]]:
        assert self.poses_name
        scans_of: dict[Path, list[str]] = {}
        for scan, path in self._paths.items():
            files = [self.root / folder / self.poses_name for folder in path.relative_to(self.root).parents]
            scans_of.setdefault(next(filter(Path.exists, files), files[-1]), []).append(scan)
        found: dict[str, NDArray[np.float64]] = {}
        for file, scans in scans_of.items():
            if len(poses := read_poses(file)) != len(scans):
                raise InputError(f"{file} has {len(poses):,} poses for {len(scans):,} scans. Give each scan one line.")
            poses[:, :3, 3] *= self.dataset.metres_per_unit
            found |= zip(scans, poses, strict=True)
        return found


def scans_among(found: Found, pattern: str | None, label_file: str | None, poses: str | None) -> Found:
    """Label and pose files can have a cloud's suffix. What the settings leave out needs no mention."""

    def matching(paths: Iterable[Path]) -> list[Path]:
        names = ((path, path.relative_to(found.root).as_posix().lower()) for path in paths)
        return [
            path
            for path, name in names
            if any(fnmatchcase(name, start + (pattern or "*").lower()) for start in ("", "*/"))
        ]

    clouds = matching(found.clouds)
    labels = {label_path for path in clouds if label_file and (label_path := _label_path(path, label_file)) != path}
    labels |= {path.parent for path in labels}

    def unclaimed(paths: list[Path]) -> list[Path]:
        return [
            path for path in paths if Path(os.path.normpath(path)) not in labels and path.name != Path(poses or "").name
        ]

    return Found(
        found.root,
        unclaimed(clouds),
        {path: found.passed_over[path] for path in unclaimed(matching(found.passed_over))},
    )


def _label_path(cloud: Path, label_file: str) -> Path:
    return Path(os.path.normpath(cloud.parent / label_file.replace("{stem}", cloud.stem)))


def _read_labels(path: Path) -> NDArray[Any]:
    size = size_of(path, "Add it, or correct data.dataset.label_file.")
    try:
        if path.suffix.lower() == ".label" and size % 4 == 0:
            return np.fromfile(path, "<u2")[::2]  # the other half of each is the instance
        if path.suffix.lower() == ".npy":
            values: NDArray[Any] = np.load(path)
            return values.ravel()
        lines = [line.strip(' \t\n,;"') for _, line in lines_of(path)]
    except (ValueError, EOFError):
        raise InputError(
            f"{path} is not a label file. Use .npy, .label (uint32), or UTF-8 text with a label a line."
        ) from None
    return np.array(lines[1:] if "".join(lines[:1]).lower() in _LABEL_HEADERS else lines, str)
