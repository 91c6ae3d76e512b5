"""The scans that requests point into, as a person should see them."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from select_lightning.answers.store import AnswerStore
from select_lightning.core.errors import InputError
from select_lightning.datasets.dataset import Dataset, Reader
from select_lightning.formats.cloud import RGB

REACH_IN_VOXELS, FEWEST, ALL_NEAREST, MOST = 24, 1_500, 2_000, 6_000


@dataclass(frozen=True)
class Shown:
    """A scan's points that have coordinates."""

    rows: NDArray[np.int64]
    """Of the raw file."""
    xyz: NDArray[np.float32]
    origin: NDArray[np.float64]
    intensity: NDArray[Any] | None
    colour: NDArray[Any] | None
    """Both from 0 to 1."""

    def places(self, rows: list[int]) -> NDArray[np.intp]:
        return np.searchsorted(self.rows, rows)

    def surroundings(self, places: NDArray[np.intp], edge: float) -> tuple[NDArray[np.intp], float]:
        """Enough points round these to tell what they belong to, thinned further out; and how far they reach."""
        offsets = self.xyz - self.xyz[places].mean(axis=0)
        distance = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
        fewest = min(FEWEST, len(distance)) - 1
        reach = max(
            REACH_IN_VOXELS * edge, min(float(np.partition(distance, fewest)[fewest]), 2 * REACH_IN_VOXELS * edge)
        )
        distance[places] = np.inf
        near = np.flatnonzero(distance <= reach)
        near = near[distance[near].argsort()]
        step = -(-max(len(near) - ALL_NEAREST, 1) // (MOST - ALL_NEAREST))
        return np.concatenate([near[:ALL_NEAREST], np.sort(near[ALL_NEAREST:])[::step]]), reach


class AskedScans:
    def __init__(self, store: AnswerStore, dataset: Dataset, reader: Reader, edge: float) -> None:
        self.store, self.dataset, self.reader, self.edge = store, dataset, reader, edge
        self.read = lru_cache(maxsize=3)(self._read)

    def _read(self, name: str) -> Shown:
        try:
            scan, cloud = self.reader.scan(name), self.reader.cloud(name)
        except KeyError:
            raise InputError(
                f"Scan {name} is no longer there. Restore it, or say where it is with --data.root."
            ) from None
        self.store.require_unchanged({name: scan.checksum()})
        rows = scan.rows.numpy()
        intensity = cloud.stretched("intensity")[rows] if "intensity" in cloud else None
        colour = (
            np.column_stack([cloud.brightness(own)[rows] for own in RGB]) if all(own in cloud for own in RGB) else None
        )
        return Shown(rows, np.ascontiguousarray(scan.xyz.numpy()), np.array(scan.origin), intensity, colour)
