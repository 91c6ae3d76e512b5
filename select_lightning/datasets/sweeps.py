"""Scans stored as bare float32 records, each beside a file with a label for every point."""

from abc import abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor

from select_lightning.core.errors import InputError
from select_lightning.core.limits import require_few_enough
from select_lightning.core.scan import Scan
from select_lightning.datasets.class_map import MAX_ID
from select_lightning.datasets.dataset import Dataset, Reader, size_of
from select_lightning.io.cloud import Cloud
from select_lightning.io.reading import read_cloud


class SweepReader(Reader):
    columns: tuple[str, ...]
    label_type: np.dtype[Any]

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.name = dataset, type(dataset).__name__

    @abstractmethod
    def label_path(self, scan: str) -> Path: ...

    def verify(self, scan: str) -> None:
        points, path = self._count_points(scan), self.label_path(scan)
        labels = (
            size_of(path, "Unpack the label archive beside the scans, or remove the scan.") / self.label_type.itemsize
        )
        if labels != points:
            raise InputError(
                f"{path} holds {labels:,.10g} labels, but {self.path(scan)} has {points:,} points. "
                "One of them is truncated or belongs to another frame; download both again."
            )

    def scan(self, scan: str) -> Scan:
        path, width = self.path(scan), len(self.columns)
        points = np.fromfile(path, "<f4", count=width * self._count_points(scan)).reshape(-1, width)[:, :4]
        if not np.isfinite(points).all():
            point, column = np.argwhere(~np.isfinite(points))[0]
            what = "intensity" if column == 3 else "coordinate"
            raise InputError(
                f"{path}: point {point} has a non-finite {what} ({points[point, column]}). "
                "Restore the file, or remove such points and their labels."
            )
        values = torch.from_numpy(points)
        whole, has_return = (
            Scan(scan, values[:, :3], values[:, 3:]),
            (points[:, 0] != 0) | (points[:, 1] != 0) | (points[:, 2] != 0),
        )
        if has_return.all() or self.dataset.calibration.is_format_2:
            return whole
        rows = torch.from_numpy(np.flatnonzero(has_return))
        return replace(whole.part(rows), blank_rows=len(points) - len(rows), file_checksum=whole.place_checksum())

    def cloud(self, scan: str) -> Cloud:
        return read_cloud(self.path(scan), self.columns)

    def truth(self, scan: str) -> Int[Tensor, " points"]:
        self.verify(scan)
        path = self.label_path(scan)
        # What lies above the low 16 bits is the instance.
        return self.dataset.class_map(np.fromfile(path, self.label_type).astype(np.uint32) & MAX_ID, path)

    def _count_points(self, scan: str) -> int:
        path, point_bytes = self.path(scan), 4 * len(self.columns)
        size = size_of(path, "Restore the scan.")
        if size == 0 or size % point_bytes:
            raise InputError(
                f"{path} is truncated or is not a {self.name} scan: it has {size:,} bytes, and each point takes "
                f"{point_bytes} ({', '.join(self.columns)} as float32). Download it again, or remove it."
            )
        require_few_enough(size // point_bytes, path)
        return size // point_bytes
