"""What a data set must provide."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any, Self

import numpy as np
import torch
from jaxtyping import Float, Int
from numpy.typing import NDArray
from torch import Tensor

from select_lightning.core.described import Described
from select_lightning.core.errors import InputError
from select_lightning.core.scan import Scan, checksum_of_places
from select_lightning.core.tile import ORIGIN, Point
from select_lightning.datasets.calibration import Calibration, middle_of, on_scale, pooled_percentiles
from select_lightning.datasets.class_map import ClassMap
from select_lightning.io.asprs import standard_codes
from select_lightning.io.cloud import RGB, XYZ, Cloud, sample_of
from select_lightning.io.reading import read_cloud
from select_lightning.io.units import Units

REST = "*"
"""As a training split: every scan that is not held out."""
RETURNS = ("return_number", "number_of_returns")
CALIBRATION_SCANS = 12
SENSOR_REACH = 50
"""A tile with a point this many metres from the sensor, or nearer, stays in the sensor's frame."""
USUAL_GROUND = -1.8
"""Under a sensor on a car's roof."""


class MissingFile(InputError):
    pass


class Reader(ABC):
    """One download on disk. It never writes there, and raises InputError for a file it cannot trust."""

    dataset: "Dataset"
    simulated: bool = False
    notes: Sequence[str] = ()
    """About files that were passed over."""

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
            scan
            for scan, checksum in recorded.items()
            if checksum != (found[scan] if checksum >= 0 else ~self.as_format_2().scan(scan).checksum())
        ]
        if changed:
            more = f" and {len(changed) - 1:,} more" if changed[1:] else ""
            raise InputError(f"Scan {changed[0]}{more} changed since {record} recorded it. Restore the file.")

    def as_format_2(self) -> Self:
        reader = copy(self)
        reader.dataset = copy(self.dataset)
        reader.dataset.calibration = Calibration(is_format_2=True)
        return reader

    def calibrate(self, scans: Sequence[str]) -> None:
        """From a few training scans. A broken one is named later, with the others."""
        grounds, intensities = [], []
        for scan in scans[:: -(-len(scans) // CALIBRATION_SCANS)] if "intensity" in self.dataset.attributes else ():
            with suppress(InputError, OSError, IndexError):
                xyz, is_point = self.dataset.points(cloud := self.cloud(scan))
                grounds.append(middle_of(sample_of(xyz))[2])
                intensities.append(sample_of(cloud.finite("intensity")[is_point]).copy())
        self.dataset.calibration = Calibration(median(grounds) if grounds else None, pooled_percentiles(intensities))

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


class Dataset(Described, ABC):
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
    has_labels = has_ids = True
    metres_per_unit: float = 1
    """For files that declare none."""
    trusts_declared_units = True
    calibration = Calibration()
    converts_scans = True
    """Whether a file's frame and intensity scale may differ from those of the training scans."""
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
        """The rows that are points, near the origin and in metres, with the attributes that the network reads."""
        xyz, is_point = self.points(cloud)
        rows = slice(None) if is_point.all() else np.flatnonzero(is_point)
        origin = self.origin(xyz) if len(xyz) else ORIGIN
        attributes = np.zeros((len(xyz), len(self.attributes)), np.float32)
        for index, name in enumerate(self.attributes if len(xyz) else ()):
            attributes[:, index] = self.attribute(cloud, name, rows)
        return Scan(
            scan,
            torch.from_numpy(xyz - origin).float(),
            torch.from_numpy(attributes),
            raw_index=None if isinstance(rows, slice) else torch.from_numpy(rows),
            origin=origin,
            blank_rows=len(cloud) - len(xyz),
            file_checksum=checksum_of_places(cloud.xyz()),
            declares_units=cloud.units is not None,
        )

    def scan_of_array(self, points: NDArray[Any]) -> Scan:
        names = [*XYZ, *self.attributes]
        if points.shape[1:] != (len(names),):
            raise InputError(f"The points have the shape {points.shape}. Give each a row of {', '.join(names)}.")
        return self.to_scan("points", Cloud.named(Path("points"), zip(names, points.T, strict=True)))

    def points(self, cloud: Cloud) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """In metres, and which rows they are. Drivers store a ray without a return as 0, 0, 0."""
        xyz = cloud.xyz()
        size = np.abs(xyz) @ np.ones(3)
        is_point = np.isfinite(size) & (size > 1e-6)
        if "withheld" in cloud:
            is_point &= cloud.numbers("withheld") == 0
        return self.units(cloud).in_metres(xyz if is_point.all() else xyz[is_point]), is_point

    def units(self, cloud: Cloud) -> Units:
        return (self.trusts_declared_units and cloud.units) or Units(self.metres_per_unit, self.metres_per_unit)

    def origin(self, xyz: NDArray[Any]) -> Point:
        """What to subtract from a cloud: where its sensor was, if that is plainly not at 0, 0, 0."""
        (x, y, z), ground = middle_of(sample_of(xyz)), self.calibration.ground
        height, tolerance = z - (USUAL_GROUND if ground is None else ground), 3 if ground is None else 1
        is_elsewhere = np.hypot(x, y) > 10
        return (
            (x * is_elsewhere, y * is_elsewhere, height)
            if self.converts_scans and (is_elsewhere or abs(height) > tolerance)
            else ORIGIN
        )

    def anchor(self, xyz: NDArray[Any]) -> Point:
        """What to subtract from a tile, for the network."""
        if (np.abs(xyz).max(axis=1) <= SENSOR_REACH).any():
            return ORIGIN
        x, y, z = xyz.T
        return tuple(float(np.round(value)) for value in (np.median(x), np.median(y), np.quantile(z, 0.02)))

    def attribute(self, cloud: Cloud, name: str, rows: NDArray[Any] | slice) -> NDArray[Any]:
        """A file without intensity is dark, and one without colour is grey."""
        if name in RETURNS and name not in cloud:
            return np.ones(len(cloud))[rows]
        if name not in ("intensity", *RGB):
            return cloud.finite(name)[rows]
        if cloud.is_blank(name):
            return np.full(len(cloud), 0.5 * (name in RGB))[rows]
        return cloud.colour()[rows, RGB.index(name)] if name in RGB else self.intensity(cloud.finite(name)[rows])

    def intensity(self, values: NDArray[Any]) -> NDArray[Any]:
        full = self.intensity_max
        reference = self.calibration.intensity or (0, 0.4 * full, full)
        return on_scale(values, reference, full).clip(0, max(full, reference[2])) if self.converts_scans else values

    @property
    def submitted_ids(self) -> list[int]:
        """The id that a submission gives each class."""
        return [ids[0] for ids in self.raw_ids.values()]

    @property
    def las_ids(self) -> Mapping[str, Sequence[int]]:
        """The codes of LAS's classification that mean each class."""
        if self.has_ids and max(self.submitted_ids) <= 255:
            return self.raw_ids
        return {name: [code] for name, code in zip(self.classes, standard_codes(self.classes), strict=True)}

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
