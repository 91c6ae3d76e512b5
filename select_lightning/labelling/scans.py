"""The scans that requests point into, as a person should see them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from select_lightning.core.errors import InputError
from select_lightning.datasets.dataset import Dataset, Reader
from select_lightning.io.cloud import Cloud
from select_lightning.labels.answers.database import Ints
from select_lightning.labels.answers.store import AnswerStore

REACH_IN_VOXELS, FEWEST, ALL_NEAREST, MOST = 24, 1_500, 2_000, 6_000


@dataclass(frozen=True)
class Shown:
    """A scan's points that have coordinates."""

    name: str
    cloud: Cloud
    rows: Ints
    """Of the raw file."""
    xyz: NDArray[np.float32]
    """In metres, near the origin."""
    origin: tuple[float, ...]

    @cached_property
    def intensity(self) -> NDArray[Any] | None:
        """From 0 to 1, as the colour is."""
        return self.cloud.stretched("intensity")[self.rows] if "intensity" in self.cloud else None

    @cached_property
    def colour(self) -> NDArray[Any] | None:
        return None if self.cloud.is_blank("red") else self.cloud.colour()[self.rows]

    def places(self, rows: Ints) -> Ints:
        return np.searchsorted(self.rows, rows)

    def surroundings(self, requests: Sequence[Ints], edge: float) -> tuple[Ints, float]:
        """Enough points round some requests to tell what they are, thinned further out; and how far they reach."""
        asked, reach = [self.places(rows) for rows in requests], REACH_IN_VOXELS * edge
        centres = np.array([self.xyz[places].mean(axis=0) for places in asked])
        in_box = ((self.xyz > centres.min(axis=0) - 2 * reach) & (self.xyz < centres.max(axis=0) + 2 * reach)).all(1)
        in_box[np.concatenate(asked)] = False
        near = np.flatnonzero(in_box)
        distance, centre = KDTree(centres).query(self.xyz[near], distance_upper_bound=2 * reach)
        order = np.lexsort((distance, centre))[: np.isfinite(distance).sum()]
        near, distance, centre = near[order], distance[order], centre[order]
        rank, is_near = np.arange(len(near)) - np.searchsorted(centre, centre), distance <= reach
        steps = (np.bincount(centre, is_near) - ALL_NEAREST).clip(min=0) // (MOST - ALL_NEAREST) + 1
        kept = (rank < FEWEST) | (is_near & ((rank < ALL_NEAREST) | (rank % steps[centre] == 0)))
        return near[kept], float(distance[kept].max(initial=reach))


class ProjectScans:
    def __init__(self, store: AnswerStore, dataset: Dataset, reader: Reader, edge: float) -> None:
        self.store, self.dataset, self.reader, self.edge = store, dataset, reader, edge
        if store.fact("classes"):  # a store from format 1 may have asked about rows that are no points today
            self.reader = reader.as_format_2()
        self.checksums = store.checksums()
        self.read = lru_cache(maxsize=3)(self.read_once)

    def read_once(self, name: str) -> Shown:
        try:
            scan, cloud = self.reader.scan(name), self.reader.cloud(name)
        except KeyError:
            raise InputError(
                f"Scan {name} is no longer there. Restore it, or say where it is with --data.root."
            ) from None
        if name not in self.checksums:
            self.checksums = self.store.checksums()
        self.reader.require_unchanged({name: self.checksums[name]}, {name: scan.place_checksum()}, self.store.path)
        return Shown(name, cloud, scan.rows.numpy(), np.ascontiguousarray(scan.xyz.numpy()), scan.origin)
