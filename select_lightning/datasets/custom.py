"""A user's own scans, as their config describes them."""

import math
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from select_lightning.core.errors import require
from select_lightning.core.limits import MAX_CLASSES
from select_lightning.core.tile import Point
from select_lightning.core.words import name_key
from select_lightning.datasets import format_2
from select_lightning.datasets.calibration import middle_of, on_scale, percentiles
from select_lightning.datasets.class_map import MAX_ID, ClassMap
from select_lightning.datasets.dataset import REST, Dataset, Reader
from select_lightning.datasets.folder_reader import FolderReader
from select_lightning.io.cloud import RGB, XYZ, Cloud, plain, sample_of, spelling_of

_RESERVED = ("", "ignore", "round", "epoch", "voxels", "points", "total_points", "miou", "total_answers")
_KEY = "data.dataset"


class Custom(Dataset):
    """A folder of .bin, .pcd, .ply, .las, .laz, .e57, .npy or text clouds."""

    train_split, val_split = (REST,), ()

    def __init__(
        self,
        classes: list[str] | dict[str, int | list[int]],
        label_field: str | None = None,
        label_file: str | None = None,
        ignore: list[int | str] | None = None,
        attributes: list[str] | None = None,
        intensity_range: tuple[float, float] | Literal["rank"] | None = None,
        columns: list[str] | None = None,
        metres_per_unit: float = 1.0,
        poses: str | None = None,
        pattern: str | None = None,
    ) -> None:
        """
        Args:
            classes: Names, which then have the ids 0, 1, 2 and so on, or each name with its id or ids.
            label_field: The field of each cloud that holds ids or class names.
            label_file: Or a file for each cloud, relative to it, such as ../labels/{stem}.label.
            ignore: Ids or names of points that belong to no class.
            attributes: What the network reads beside x, y and z: intensity if unset, rgb, or any field.
            intensity_range: The lowest and highest intensity. Unset, it is measured once, on the training scans.
                `rank` takes each value's rank in its scan, which suits scans from several sensors.
            columns: The columns of .bin, .npy and text files that do not name their own.
            metres_per_unit: For files that declare no unit: 0.3048 for feet, 0.001 for millimetres.
            poses: The name of the file with a line for each scan in its folder and below.
            pattern: Which files are scans, such as *.pcd; all that can be read if unset.
        """
        given = classes if isinstance(classes, dict) else {name: index for index, name in enumerate(classes)}
        self.raw_ids = {name: [ids] if isinstance(ids, int) else ids for name, ids in given.items()}
        self.has_ids = isinstance(classes, dict)
        ignored = [int(value) if str(value).lstrip("-").isdecimal() else value for value in ignore or ()]
        _require_classes(list(classes), list(self.raw_ids.values()), ignored)
        self.class_map = ClassMap(self.raw_ids, ignored, f"Add it to {_KEY}.classes or {_KEY}.ignore.")

        require(not (label_field and label_file), f"{_KEY}.label_file", label_file, "unset when label_field is set")
        require(not label_file or "{stem}" in label_file, f"{_KEY}.label_file", label_file, "like '{stem}.label'")
        self.label_field, self.label_file, self.has_labels = label_field, label_file, bool(label_field or label_file)

        named = [plain(name) for name in (["intensity"] if attributes is None else attributes)]
        self.attributes = list(
            dict.fromkeys(channel for name in named for channel in (RGB if name == "rgb" else [name]))
        )
        inputs = [*XYZ, *self.attributes]
        leaks = label_field and any(spelling_of(name, [plain(label_field)]) for name in inputs)
        require(not leaks, f"{_KEY}.label_field", label_field, f"none of the network's inputs ({', '.join(inputs)})")
        require(len(set(inputs)) == len(inputs), f"{_KEY}.attributes", attributes, "without x, y and z")
        self.by_rank, intensity_range = (
            intensity_range == "rank",
            None if intensity_range == "rank" else intensity_range,
        )
        low, high = intensity_range or (0, 1)
        require(-math.inf < low < high < math.inf, f"{_KEY}.intensity_range", intensity_range, "[lowest, highest]")
        require(0 < metres_per_unit < math.inf, f"{_KEY}.metres_per_unit", metres_per_unit, "above 0")
        self.intensity_range, self.columns, self.metres_per_unit = intensity_range, columns, metres_per_unit
        self.poses, self.pattern = poses, pattern

    def parts(self, split: Sequence[int | str]) -> list[str]:
        return sorted({str(part).strip().replace("\\", "/").removeprefix("./").rstrip("/") for part in split})

    def open(self, root: Path) -> Reader:
        return FolderReader(self, root, self.pattern, self.label_field, self.label_file, self.poses)

    def points(self, cloud: Cloud) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        return format_2.points(cloud, self.metres_per_unit) if self.calibration.is_format_2 else super().points(cloud)

    def anchor(self, xyz: NDArray[Any]) -> Point:
        """Scans and tiles alike are seen from their own middle, so the coordinate frame makes no difference."""
        return super().anchor(xyz) if self.calibration.is_format_2 else middle_of(xyz)

    origin = anchor

    def attribute(self, cloud: Cloud, name: str, rows: NDArray[Any] | slice) -> NDArray[Any]:
        if self.calibration.is_format_2 and name in ("intensity", *RGB):
            return format_2.attribute(cloud, name, self.intensity_range)[rows]
        return super().attribute(cloud, name, rows)

    def intensity(self, values: NDArray[Any]) -> NDArray[Any]:
        if self.by_rank:
            known = np.sort(sample_of(values))
            return np.asarray(
                (np.searchsorted(known, values) + np.searchsorted(known, values, "right")) / (2 * len(known))
            )
        reference = self.calibration.intensity or percentiles(values)
        low, high = self.intensity_range or reference[::2]
        values = values.astype(float) if self.intensity_range else on_scale(values.astype(float), reference)
        stretched: NDArray[Any] = ((values - low) / (high - low or 1)).clip(0, 1)
        return stretched


def _require_classes(names: list[str], ids: list[list[int]], ignored: list[int | str]) -> None:
    key, plain_names = f"{_KEY}.classes", [name_key(name) for name in names]
    require(2 <= len(names) <= MAX_CLASSES, f"The number of {key}", len(names), f"from 2 to {MAX_CLASSES:,}")
    for name, plain_name in zip(names, plain_names, strict=True):
        fits = (
            plain_names.count(plain_name) == 1
            and plain_name not in _RESERVED
            and plain_name not in map(name_key, map(str, ignored))
        )
        require(fits, f"A name in {key}", name, f"used once, not ignored, and none of {', '.join(_RESERVED[1:])}")
    require(all(ids), key, names, "given an id or more for each name")
    used = [value for value in chain(*ids, ignored) if isinstance(value, int)]
    for value in used:
        fits = used.count(value) == 1 and (0 <= value <= MAX_ID or (value == -1 and value in ignored))
        require(fits, f"An id in {key} or {_KEY}.ignore", value, f"used once, and from 0 to {MAX_ID:,}")
