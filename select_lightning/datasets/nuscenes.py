import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import NDArray
from torch import Tensor

from select_lightning.core.errors import InputError
from select_lightning.datasets.dataset import Dataset, Reader, missing_root, numbers_in
from select_lightning.datasets.nuscenes_tables import KeyFrame, key_frames, read_table
from select_lightning.datasets.sweeps import SweepReader
from select_lightning.io.arrays import NUSCENES_COLUMNS

TRAINVAL, MINI, TEST = "v1.0-trainval", "v1.0-mini", "v1.0-test"
# The download does not say which scenes validate; the devkit does. A version's other scenes train.
_VALIDATION_NUMBERS = {
    MINI: numbers_in("103 916"),
    TRAINVAL: numbers_in(
        "3 12-18 35-36 38-39 92-110 221 268-278 329-332 344-346 519-524 552-565 625-627 629-630 632-638 770-771 775 "
        "777-778 780-784 794-800 802 904-917 919-931 962-963 966-969 971-972 1059-1073"
    ),
}
_VALIDATION = {
    version: {f"scene-{number:04d}" for number in numbers} for version, numbers in _VALIDATION_NUMBERS.items()
}
_LIDARSEG_LAST = "Unpack the nuScenes-lidarseg archive over the other files, last."


class NuScenes(Dataset):
    """nuScenes-lidarseg (Caesar et al., CVPR 2020; Fong et al., RA-L 2022), in the 16 classes of its challenge."""

    train_split, val_split = ("train",), ("val",)
    intensity_max = 255
    colours = (
        "teal", "cyan", "lightskyblue", "royalblue", "olive", "navy", "red", "yellow", "saddlebrown", "purple", "tan",
        "hotpink", "plum", "lightgreen", "orange", "forestgreen",
    )  # fmt: skip
    ignored_ids = (0, 1, 5, 7, 8, 10, 11, 13, 19, 20, 29, 31)
    raw_ids: Mapping[str, Sequence[int]] = {
        "barrier": (9,),
        "bicycle": (14,),
        "bus": (15, 16),
        "car": (17,),
        "construction_vehicle": (18,),
        "motorcycle": (21,),
        "pedestrian": (2, 3, 4, 6),
        "traffic_cone": (12,),
        "trailer": (22,),
        "truck": (23,),
        "driveable_surface": (24,),
        "other_flat": (25,),
        "sidewalk": (26,),
        "terrain": (27,),
        "manmade": (28,),
        "vegetation": (30,),
    }

    def __init__(self, version: Literal["auto", "v1.0-trainval", "v1.0-mini"] = "auto") -> None:
        """
        Args:
            version: `auto` is v1.0-trainval if it is there, and otherwise v1.0-mini.
        """
        self.version = version
        self._submitted: dict[Path, dict[str, str]] = {}

    def open(self, root: Path) -> Reader:
        return NuScenesReader(self, root)

    @property
    def submitted_ids(self) -> list[int]:
        return list(range(1, len(self.classes) + 1))

    def submission_name(self, scan: Path, stem: str) -> str:
        folder = scan.absolute().parent
        if folder.match("samples/LIDAR_TOP") and folder not in self._submitted:
            self._submitted[folder] = dict(NuScenesReader(self, folder.parent.parent).submission_names())
        if (name := self._submitted.get(folder, {}).get(scan.name)) is None:
            raise InputError(
                f"{scan} is no key frame of a nuScenes download, whose tables name submissions. Use --format ply."
            )
        return name

    def submission_bytes(self, ids: NDArray[np.int64]) -> bytes:
        return ids.clip(min=1).astype(np.uint8).tobytes()  # the server refuses 0

    def submission_notes(self, names: Sequence[str]) -> dict[str, bytes]:
        meta = {f"use_{source}": source == "lidar" for source in ("camera", "lidar", "radar", "map", "external")}
        return {f"{name.split('/')[1]}/submission.json": json.dumps({"meta": meta}).encode() for name in names}


class NuScenesReader(SweepReader):
    columns, label_type = NUSCENES_COLUMNS, np.dtype(np.uint8)

    def __init__(self, dataset: NuScenes, root: Path) -> None:
        super().__init__(dataset)
        allowed = (TRAINVAL, MINI) if dataset.version == "auto" else (dataset.version,)
        self.root, self.version = root, next((name for name in allowed if (root / name).is_dir()), TEST)
        if not (root / self.version).is_dir():
            raise missing_root(root, f"{' or '.join(allowed)} folder", "the nuScenes folder that also holds samples/")
        self._tables: dict[str, dict[str, KeyFrame]] = {}

    def index(self, parts: Sequence[str], key: str) -> list[str]:
        scans = []
        for part in parts:
            version = TEST if part == "test" else self.version
            frames = self._frames(version).items() if (self.root / version).is_dir() else ()
            names = (part, f"mini_{part}")
            if not (
                matched := [scan for scan, frame in frames if frame.scene == part or _split(version, frame) in names]
            ):
                raise InputError(
                    f"{key} names '{part}', of which {self.root / version} has no scans. "
                    "Use train, val, or scenes such as scene-0061."
                )
            scans += matched
        return list(dict.fromkeys(scans))

    def path(self, scan: str) -> Path:
        return self.root / self._frame(scan).filename

    def label_path(self, scan: str) -> Path:
        if (filename := self._label_files.get(self._frame(scan).token)) is None:
            raise InputError(f"{self.root / self.version / 'lidarseg.json'} has no labels for {scan}. {_LIDARSEG_LAST}")
        return self.root / filename

    def poses(self, scans: Sequence[str]) -> Float[Tensor, "scans 4 4"]:
        return torch.from_numpy(np.array([self._frame(scan).pose for scan in scans]))

    def official_size(self, parts: Sequence[str], held_out: Sequence[str]) -> int | None:
        return {"train": 28_130, "val": 6_019}.get(" ".join(parts)) if self.version == TRAINVAL else None

    def submission_names(self) -> Iterator[tuple[str, str]]:
        for version in (version for version in (self.version, TEST) if (self.root / version).is_dir()):
            for frame in self._frames(version).values():
                yield Path(frame.filename).name, f"lidarseg/{_split(version, frame)}/{frame.token}_lidarseg.bin"

    def _frames(self, version: str) -> dict[str, KeyFrame]:
        if version not in self._tables:
            self._tables[version] = {f"{frame.scene}/{frame.token}": frame for frame in key_frames(self.root / version)}
        return self._tables[version]

    def _frame(self, scan: str) -> KeyFrame:
        return self._frames(self.version).get(scan) or self._frames(TEST)[scan]

    @cached_property
    def _label_files(self) -> dict[str, str]:
        table, categories = self.root / self.version / "lidarseg.json", self.root / self.version / "category.json"
        if not table.is_file():
            raise InputError(f"{table} is missing. {_LIDARSEG_LAST}")
        if not all("index" in row for row in read_table(categories)):
            raise InputError(f"{categories} has no 'index' field, so it is not lidarseg's. {_LIDARSEG_LAST}")
        rows = read_table(table, lambda row: row["sample_data_token"] and row["filename"])
        return {row["sample_data_token"]: row["filename"] for row in rows}


def _split(version: str, frame: KeyFrame) -> str:
    """The devkit's name for the split that a frame is in."""
    if version == TEST:
        return "test"
    side = "val" if frame.scene in _VALIDATION[version] else "train"
    return f"mini_{side}" if version == MINI else side
