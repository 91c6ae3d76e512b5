"""One pass over the files before training: it finds broken ones early, and lets a resume notice changed ones."""

import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import torch

from select_lightning.core.errors import InputError
from select_lightning.core.keys import MAX_CELLS_ACROSS
from select_lightning.core.progress import Progress
from select_lightning.datasets.dataset import Reader


@dataclass(frozen=True)
class _Facts:
    points: int
    points_checksum: int
    labels_checksum: int
    diagonal: float


@dataclass(frozen=True)
class Survey:
    split: str
    facts: dict[str, _Facts]

    @classmethod
    def take(cls, split: str, reader: Reader, scans: list[str], threads: int, progress: Progress) -> Self:
        facts = {}
        with ThreadPoolExecutor(max(threads, 1)) as pool, progress(f"Checking {split} scans", len(scans)) as advance:
            for scan, found in zip(scans, pool.map(partial(_inspect, reader), scans), strict=True):
                facts[scan] = found
                advance(1)
        return cls(split, facts)

    @property
    def points(self) -> int:
        return sum(facts.points for facts in self.facts.values())

    def require_fits(self, edge: float, key: str) -> None:
        """Refuse a grid so fine that some scan's cells would overflow their keys."""
        for scan, facts in self.facts.items():
            if facts.diagonal > edge * MAX_CELLS_ACROSS:
                raise InputError(
                    f"Scan {scan} is {facts.diagonal:.6g} m across, over the limit of {MAX_CELLS_ACROSS:,} cells of "
                    f"{edge} m. Remove its stray points, or raise {key}."
                )

    def state_dict(self) -> dict[str, Any]:
        checksums = [(facts.points_checksum, facts.labels_checksum) for facts in self.facts.values()]
        return {"scans": list(self.facts), "checksums": torch.tensor(checksums, dtype=torch.long)}

    def differences(self, state: dict[str, Any]) -> list[str]:
        """How these scans differ from those that `state_dict` once described."""
        before = dict(zip(state["scans"], state["checksums"].tolist(), strict=True))
        shared = [scan for scan in before if scan in self.facts]
        found = {
            "missing": [scan for scan in before if scan not in self.facts],
            "new": [scan for scan in self.facts if scan not in before],
            "changed points in": [scan for scan in shared if before[scan][0] != self.facts[scan].points_checksum],
            "changed labels in": [scan for scan in shared if before[scan][1] != self.facts[scan].labels_checksum],
        }
        return [
            f"{what} {self.split} scan {scans[0]}" + (f" and {len(scans) - 1:,} more" if scans[1:] else "")
            for what, scans in found.items()
            if scans
        ]


def _inspect(reader: Reader, scan: str) -> _Facts:
    cloud = reader.scan(scan)
    axes, attributes = (np.ascontiguousarray(values.numpy().T) for values in (cloud.xyz, cloud.attributes))
    return _Facts(
        points=len(cloud.xyz),
        points_checksum=zlib.crc32(attributes.data, zlib.crc32(axes.data)),
        labels_checksum=zlib.crc32(reader.truth(scan).numpy().astype("<i2").data),
        diagonal=float(np.linalg.norm(axes.max(axis=1).astype(float) - axes.min(axis=1))),
    )
