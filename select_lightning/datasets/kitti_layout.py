"""The folder layout and file formats that SemanticKITTI and SemanticPOSS share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from jaxtyping import Float, Int
from numpy.typing import NDArray
from torch import Tensor

from select_lightning.core.errors import InputError
from select_lightning.core.scan import IGNORE, Scan
from select_lightning.datasets.dataset import Dataset, Reader

POINT_BYTES, LABEL_BYTES = 16, 4
CLASS_MASK = 0xFFFF  # the high half of a label is the instance
SIMULATION_MARK = "SIMULATED.json"
_UNKNOWN = -2


class KittiLayout(Dataset):
    """`sequences/NN/velodyne/*.bin` beside `sequences/NN/labels/*.label`, scored by SemanticKITTI's rule."""

    raw_ids: ClassVar[Mapping[str, Sequence[int]]]

    @property
    @abstractmethod
    def ignored_ids(self) -> Sequence[int]: ...

    @property
    def classes(self) -> list[str]:
        return list(self.raw_ids)

    def parts(self, split: Sequence[int | str]) -> list[str]:
        # YAML reads an unquoted 00 as the number 0.
        return sorted({str(part).strip().zfill(2) for part in split})

    def open(self, root: Path) -> Reader:
        return KittiReader(self, root)

    def official_miou(self, iou: Float[Tensor, " classes"]) -> float:
        # The official evaluator divides by the number of classes, so an absent one scores 0.
        return float(iou.nan_to_num().mean())


class KittiReader(Reader):
    def __init__(self, dataset: KittiLayout, root: Path) -> None:
        self.name = type(dataset).__name__
        self.sequences = self._find_sequences(root)
        self.simulated = (self.sequences / SIMULATION_MARK).exists()
        self._class_of_id = np.full(CLASS_MASK + 1, _UNKNOWN)
        self._class_of_id[list(dataset.ignored_ids)] = IGNORE
        for index, ids in enumerate(dataset.raw_ids.values()):
            self._class_of_id[list(ids)] = index

    def index(self, parts: Sequence[str], key: str) -> list[str]:
        scans = []
        for sequence in parts:
            frames = _frames(self.sequences / sequence)
            if not frames:
                found = ", ".join(sorted(folder.name for folder in self.sequences.iterdir() if _frames(folder)))
                raise InputError(
                    f"{key} names sequence {sequence}, but {self.sequences / sequence / 'velodyne'} holds no .bin "
                    f"scans. Set {key} to sequences that are there: {found or 'none is'}."
                )
            scans += [f"{sequence}/{frame}" for frame in frames]
        for scan in scans:
            self._check_label_size(scan, self._count_points(scan))
        return scans

    def scan(self, scan: str) -> Scan:
        path = self._scan_path(scan)
        points = np.fromfile(path, "<f4", count=4 * self._count_points(scan)).reshape(-1, 4)
        if not np.isfinite(points).all():
            point, column = np.argwhere(~np.isfinite(points))[0]
            what = "intensity" if column == 3 else "coordinate"
            raise InputError(
                f"{path}: point {point} has a non-finite {what} ({points[point, column]}). "
                "Restore the file, or remove such points and their labels."
            )
        values = torch.from_numpy(points)
        return Scan(scan, values[:, :3], values[:, 3:])

    def truth(self, scan: str) -> Int[Tensor, " points"]:
        self._check_label_size(scan, self._count_points(scan))
        path = self._label_path(scan)
        raw: NDArray[np.uint32] = np.fromfile(path, "<u4") & CLASS_MASK
        labels = self._class_of_id[raw]
        if labels.min() == _UNKNOWN:
            raise InputError(
                f"{path} holds class id {raw[labels.argmin()]}, which {self.name} does not define. "
                "Check that data.dataset names the data set in data.root."
            )
        return torch.from_numpy(labels)

    def _find_sequences(self, root: Path) -> Path:
        for folder in (root / "dataset" / "sequences", root / "sequences", root):
            if any(folder.glob("*/velodyne")):
                return folder
        problem = "holds no dataset/sequences/NN/velodyne folder" if root.exists() else "does not exist"
        raise InputError(
            f"data.root '{root}' {problem}. Point it at the {self.name} download: "
            "the folder above dataset/, dataset/ itself, or sequences/."
        )

    def _scan_path(self, scan: str) -> Path:
        sequence, frame = scan.rsplit("/", 1)
        return self.sequences.joinpath(sequence, "velodyne", f"{frame}.bin")

    def _label_path(self, scan: str) -> Path:
        sequence, frame = scan.rsplit("/", 1)
        return self.sequences.joinpath(sequence, "labels", f"{frame}.label")

    def _count_points(self, scan: str) -> int:
        path = self._scan_path(scan)
        size = _size(path, "Restore the scan.")
        if size == 0 or size % POINT_BYTES:
            raise InputError(
                f"{path} is truncated or is not a {self.name} scan: it has {size:,} bytes, and each point takes "
                f"{POINT_BYTES} (x, y, z and intensity as float32). Download it again, or remove it."
            )
        return size // POINT_BYTES

    def _check_label_size(self, scan: str, points: int) -> None:
        path = self._label_path(scan)
        size = _size(path, "Unpack the label archive beside the scans, or remove the scan.")
        if size != points * LABEL_BYTES:
            raise InputError(
                f"{path} holds {size / LABEL_BYTES:,.10g} labels, but {self._scan_path(scan)} has {points:,} points. "
                "One of them is truncated or belongs to another frame; download both again."
            )


def _frames(sequence: Path) -> list[str]:
    folder = sequence / "velodyne"
    names = [path.name for path in folder.iterdir()] if folder.is_dir() else []
    # Archives made on macOS carry a hidden ._ twin of every file.
    return sorted(name.removesuffix(".bin") for name in names if name.endswith(".bin") and not name.startswith("."))


def _size(path: Path, remedy: str) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        raise InputError(f"{path} is missing. {remedy}") from None
