"""What a data set must provide."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from numpy.typing import NDArray
from torch import Tensor

from select_lightning.core.errors import InputError
from select_lightning.core.scan import Scan, checksum
from select_lightning.core.tile import ORIGIN, Point
from select_lightning.datasets.class_map import ClassMap
from select_lightning.formats.cloud import RGB, XYZ, Cloud
from select_lightning.formats.reading import read_cloud

REST = "*"
"""As a training split: every scan that is not held out."""
SENSOR_REACH = 50
"""A cloud with a point this many metres from its origin, or nearer, is taken to be in its sensor's frame."""


class MissingFile(InputError):
    pass


class Reader(ABC):
    """One download on disk. It never writes there, and raises InputError for a file it cannot trust."""

    dataset: "Dataset"
    simulated: bool = False

    @abstractmethod
    def index(self, parts: Sequence[str], key: str) -> list[str]:
        """The ids of the scans in some parts of the data set, in the order recorded, found without reading points.

        An id's text before its last slash names the sequence. `key` is the setting that named the parts.
        """

    @abstractmethod
    def path(self, scan: str) -> Path:
        """The file that `predict` takes for a scan."""

    @abstractmethod
    def scan(self, scan: str) -> Scan: ...

    @abstractmethod
    def truth(self, scan: str) -> Int[Tensor, " points"]:
        """The class index, or IGNORE, of each row of the file. Only the oracle and validation may use the values."""

    def with_truth(self, scan: str) -> tuple[Scan, Int[Tensor, " points"]]:
        return self.scan(scan), self.truth(scan)

    def has_labels(self, scan: str) -> bool:
        """Whether `truth` can be read. Where people label, only some scans may come with labels."""
        try:
            self.verify(scan)
        except MissingFile:
            return False
        return True

    def require_unchanged(self, recorded: Mapping[str, int], found: Mapping[str, int], record: Path) -> None:
        """A point's index means nothing in another version of its scan. Both are `Scan.place_checksum`s.

        A negative one comes from format 1 of the answers or 2 of the checkpoint: -1 minus that of the network's inputs.
        """
        changed = [
            scan for scan, own in recorded.items() if own != (found[scan] if own >= 0 else ~self.scan(scan).checksum())
        ]
        if changed:
            more = f" and {len(changed) - 1:,} more" if changed[1:] else ""
            raise InputError(f"Scan {changed[0]}{more} changed since {record} recorded it. Restore the file.")

    def cloud(self, scan: str) -> Cloud:
        """All of a scan's fields, for a person to look at."""
        return self.dataset.read_cloud(self.path(scan))

    def verify(self, scan: str) -> None:  # noqa: B027 - most formats tell nothing by their size
        """Refuse a scan whose files' sizes show that it is broken."""

    def poses(self, scans: Sequence[str]) -> Float[Tensor, "scans 4 4"]:
        """From each file's coordinates to its sequence's, in float64."""
        raise InputError("This data set has no poses.")

    def place(self, scan: str) -> str:
        """Scans of one place may not be on both sides of a split."""
        return scan

    def official_size(self, parts: Sequence[str], held_out: Sequence[str]) -> int | None:
        """How many scans the whole download has in these parts, if that is known. `held_out` is for REST."""
        return None


class Dataset(ABC):
    """The facts of a data set: its classes, split and score, how a file becomes inputs, and its submissions."""

    train_split: Sequence[str]
    val_split: Sequence[str]
    raw_ids: Mapping[str, Sequence[int]]
    """The ids that the files use for each class."""
    ignored_ids: Sequence[int] = ()
    attributes: Sequence[str] = ("intensity",)
    intensity_max: float = 1
    colours: Sequence[str] = ()
    """A CSS colour for each class, for pictures."""
    has_labels = True
    metres_per_unit: float = 1
    columns: Sequence[str] | None = None
    """For files that do not name their own."""

    @abstractmethod
    def open(self, root: Path) -> Reader: ...

    @property
    def classes(self) -> list[str]:
        return list(self.raw_ids)

    @cached_property
    def class_map(self) -> ClassMap:
        return ClassMap(self.raw_ids, self.ignored_ids, "Check that data.dataset names the data set in data.root.")

    @property
    def input_scales(self) -> dict[str, float]:
        """The network's inputs, each with the value that stands for 1 in other data sets."""
        return {name: self.intensity_max if name == "intensity" else 1 for name in (*XYZ, *self.attributes)}

    def parts(self, split: Sequence[int | str]) -> list[str]:
        """A split in one spelling and order, however it was typed."""
        return sorted({str(part).strip().lower() for part in split})

    def official_miou(self, iou: Float[Tensor, " classes"]) -> float:
        """The benchmark's mean. `iou` is NaN for a class that is in neither truth nor prediction."""
        return float(iou.nanmean().nan_to_num())

    def read_cloud(self, path: Path) -> Cloud:
        return read_cloud(path, self.columns)

    def to_scan(self, scan: str, cloud: Cloud) -> Scan:
        """The rows that have coordinates, near the origin and in metres, with the attributes that the network reads."""
        xyz = cloud.xyz()
        finite = np.isfinite(xyz).all(axis=1)
        rows = slice(None) if finite.all() else np.flatnonzero(finite)
        points = torch.from_numpy(xyz[rows].copy()).mul_(self.metres_per_unit)
        origin = self.origin(points) if len(points) else ORIGIN
        attributes = np.zeros((len(points), len(self.attributes)), np.float32)
        for index, name in enumerate(self.attributes):
            attributes[:, index] = self.attribute(cloud, name)[rows]
        return Scan(
            scan,
            points.sub_(points.new_tensor(origin)).float(),
            torch.from_numpy(attributes),
            raw_index=None if isinstance(rows, slice) else torch.from_numpy(rows),
            origin=origin,
            blank_rows=len(xyz) - len(points),
            file_checksum=checksum(torch.from_numpy(xyz)),
        )

    def origin(self, xyz: Float[Tensor, "points 3"]) -> Point:
        """What to subtract from a cloud or a tile. Whole metres, so that query voxels stay where they are."""
        if (xyz.abs().amax(dim=1) <= SENSOR_REACH).any():
            return ORIGIN
        x, y, z = xyz.numpy().T
        return tuple(float(np.round(value)) for value in (np.median(x), np.median(y), np.quantile(z, 0.02)))

    def attribute(self, cloud: Cloud, name: str) -> NDArray[Any]:
        """A file without intensity is dark, and one without colour is grey."""
        if name not in ("intensity", *RGB):
            return np.where(np.isfinite(values := cloud.numbers(name)), values, 0)
        if name not in cloud:
            return np.full(len(cloud), 0.5 * (name in RGB))
        return cloud.brightness(name, self.input_scales[name])

    @property
    def submitted_ids(self) -> list[int]:
        """The id that a submission gives each class."""
        return [ids[0] for ids in self.raw_ids.values()]

    @property
    def las_ids(self) -> Mapping[str, Sequence[int]]:
        """The codes of LAS's classification that mean each class."""
        return self.raw_ids

    @property
    def las_codes(self) -> list[int]:
        """The one that is written."""
        return [ids[0] for ids in self.las_ids.values()]

    def submission_name(self, scan: Path, stem: str) -> str:
        """Where a scan's labels go in a submission. `stem` is the name that the other formats use."""
        return f"{stem}.txt"

    def submission_bytes(self, ids: NDArray[np.int64]) -> bytes:
        """`ids` is IGNORE for a row without coordinates."""
        return "".join(f"{value}\n" for value in ids.tolist()).encode()

    def submission_notes(self, names: Sequence[str]) -> dict[str, bytes]:
        """Other files that the benchmark's server wants."""
        return {}


def size_of(path: Path, remedy: str) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        raise MissingFile(f"{path} is missing. {remedy}") from None


def missing_root(root: Path, expected: str, remedy: str) -> InputError:
    problem = f"holds no {expected}" if root.exists() else "does not exist"
    return InputError(f"data.root '{root}' {problem}. Point it at {remedy}.")


def numbers_in(ranges: str) -> frozenset[int]:
    """'3 12-14' stands for 3, 12, 13 and 14."""
    bounds = [[int(end) for end in part.split("-")] for part in ranges.split()]
    return frozenset(number for ends in bounds for number in range(ends[0], ends[-1] + 1))
