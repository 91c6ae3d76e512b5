"""The folder layout and file formats that SemanticKITTI and SemanticPOSS share."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import NDArray
from torch import Tensor

from select_lightning.core.errors import InputError, require
from select_lightning.core.scan import sequence_of
from select_lightning.datasets.dataset import Dataset, Reader, missing_root
from select_lightning.datasets.poses import from_rows, read_poses, rigid
from select_lightning.datasets.sweeps import SweepReader
from select_lightning.io.cloud import XYZ

SIMULATION_MARK = "SIMULATED.json"


class KittiLayout(Dataset):
    """`sequences/NN/velodyne/*.bin` beside `sequences/NN/labels/*.label`, scored by SemanticKITTI's rule."""

    test_sequences: Sequence[str] = ()
    sizes: Mapping[tuple[str, ...], int] = {}

    def __init__(self, frames: list[int] | None = None) -> None:
        """
        Args:
            frames: Take only the frames with these numbers from each sequence.
        """
        self.frames = frames

    def parts(self, split: Sequence[int | str]) -> list[str]:
        named = {"train": self.train_split, "val": self.val_split, "test": self.test_sequences}
        # YAML reads an unquoted 00 as the number 0.
        typed = [str(part).strip().zfill(2) for part in split]
        return sorted({sequence for part in typed for sequence in named.get(part.lower()) or [part]})

    def open(self, root: Path) -> Reader:
        return KittiReader(self, root)

    def official_miou(self, iou: Float[Tensor, " classes"]) -> float:
        # The official evaluator divides by the number of classes, so an absent one scores 0.
        return float(iou.nan_to_num().mean())

    def submission_name(self, scan: Path, stem: str) -> str:
        folder = scan.absolute().parent
        if folder.name != "velodyne":
            raise InputError(
                f"{scan} is not in a sequences/NN/velodyne folder, which names its submission. Use --format ply."
            )
        return f"sequences/{folder.parent.name}/predictions/{scan.stem}.label"

    def submission_bytes(self, ids: NDArray[np.int64]) -> bytes:
        return ids.clip(min=0).astype("<u4").tobytes()


class KittiReader(SweepReader):
    columns, label_type = (*XYZ, "intensity"), np.dtype("<u4")

    def __init__(self, dataset: KittiLayout, root: Path) -> None:
        super().__init__(dataset)
        self._sizes, self._wanted = dataset.sizes, dataset.frames
        self.sequences = self._find_sequences(root)
        self.simulated = (self.sequences / SIMULATION_MARK).exists()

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
            kept = (
                frames if self._wanted is None else sorted({f"{number:06d}" for number in self._wanted} & set(frames))
            )
            require(len(kept) > 0, "data.dataset.frames", self._wanted, f"frames that sequence {sequence} has")
            scans += [f"{sequence}/{frame}" for frame in kept]
        return scans

    def path(self, scan: str) -> Path:
        sequence, frame = scan.rsplit("/", 1)
        return self.sequences.joinpath(sequence, "velodyne", f"{frame}.bin")

    def label_path(self, scan: str) -> Path:
        sequence, frame = scan.rsplit("/", 1)
        return self.sequences.joinpath(sequence, "labels", f"{frame}.label")

    def poses(self, scans: Sequence[str]) -> Float[Tensor, "scans 4 4"]:
        found = []
        for sequence, in_sequence in groupby(scans, key=sequence_of):
            pose_of = _lidar_poses(self.sequences / sequence)
            found += [pose_of[scan.rsplit("/", 1)[1]] for scan in in_sequence]
        return torch.from_numpy(np.array(found))

    def official_size(self, parts: Sequence[str], held_out: Sequence[str]) -> int | None:
        return None if self._wanted else self._sizes.get(tuple(parts))

    def _find_sequences(self, root: Path) -> Path:
        for folder in (root / "dataset" / "sequences", root / "sequences", root):
            if any(folder.glob("*/velodyne")):
                return folder
        remedy = f"the {self.name} download: the folder above dataset/, dataset/ itself, or sequences/"
        raise missing_root(root, "dataset/sequences/NN/velodyne folder", remedy)


def _frames(sequence: Path) -> list[str]:
    folder = sequence / "velodyne"
    names = [path.name for path in folder.iterdir()] if folder.is_dir() else []
    # Archives made on macOS carry a hidden ._ twin of every file.
    return sorted(name.removesuffix(".bin") for name in names if name.endswith(".bin") and not name.startswith("."))


def _lidar_poses(sequence: Path) -> dict[str, NDArray[np.float64]]:
    """The file has the camera's poses, a line for each frame number."""
    path, frames = sequence / "poses.txt", _frames(sequence)
    camera, to_camera = read_poses(path), _calibration(sequence / "calib.txt")
    poses = np.linalg.inv(to_camera) @ camera @ to_camera
    if all(frame.isdecimal() and int(frame) < len(poses) for frame in frames):
        return {frame: poses[int(frame)] for frame in frames}
    if len(frames) == len(poses):  # a whole sequence that is not numbered from 0
        return dict(zip(frames, poses, strict=True))
    raise InputError(f"{path} has {len(poses):,} lines, and none for frame {frames[-1]}. Restore the whole file.")


def _calibration(path: Path) -> NDArray[np.float64]:
    lines = path.read_text(errors="replace").splitlines() if path.is_file() else []
    try:
        values = next(line.partition(":")[2].split() for line in lines if line.startswith("Tr:"))
        to_camera: NDArray[np.float64] = rigid(from_rows(np.array([values], float)))[0]
    except (StopIteration, ValueError):
        raise InputError(
            f"{path} has no 'Tr:' line with a rigid motion, which poses need. "
            "Unpack KITTI's odometry calibration archive last."
        ) from None
    return to_camera
