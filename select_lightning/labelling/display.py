"""A scan as the page draws it: in blocks, each shuffled, so that any first part of a block is an even sample of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from select_lightning.geometry.shape import heights_above_ground
from select_lightning.labelling.scans import Shown
from select_lightning.labels.answers.database import Ints

POINT = np.dtype([("xyz", "<f4", 3), ("above_ground", "<f4"), ("rgb", "u1", 3), ("intensity", "u1")])
BLOCK_POINTS = 1 << 17
GROUND_CELL, GROUND_OPENING, SENSOR_REACH = 0.2, 31, 30


@dataclass(frozen=True)
class Display:
    points: NDArray[Any]
    """Of the type POINT, block after block."""
    rows: Ints
    """Each point's row in the file."""
    places: Ints
    """Each row's point, or -1."""
    starts: list[int]
    """Of the blocks, and the end of the last."""
    origin: tuple[float, ...]
    layout: dict[str, Any]
    """What the page needs before any point."""

    @classmethod
    def of(cls, scan: Shown) -> Self:
        blocks = list(_blocks(scan.xyz, np.random.default_rng(0).permutation(len(scan.xyz)).astype(np.int32)))
        order, points = np.concatenate(blocks), np.zeros(len(scan.xyz), POINT)
        starts = np.cumsum([0, *map(len, blocks)]).tolist()
        points["xyz"] = scan.xyz[order]
        above_ground = heights_above_ground(torch.from_numpy(scan.xyz), GROUND_CELL, [GROUND_OPENING])
        points["above_ground"] = above_ground.numpy()[order, 0]
        for name, values in {"rgb": scan.colour, "intensity": scan.intensity}.items():
            if values is not None:
                points[name] = (255 * values).astype(np.uint8)[order]
        places = np.full(len(scan.cloud), -1, np.int32)
        places[rows := scan.rows[order].astype(np.int32)] = np.arange(len(order))
        sample, parts = points[:: len(points) // 100_000 + 1], np.split(points["xyz"], starts[1:-1])
        layout = {
            "blocks": [{"size": len(xyz), "low": xyz.min(0).tolist(), "high": xyz.max(0).tolist()} for xyz in parts],
            "bounds": np.quantile(sample["xyz"], (0.002, 0.998), axis=0).tolist(),
            "tall": max(float(np.quantile(sample["above_ground"], 0.98)), 1.0),
            "hasIntensity": bool(points["intensity"].any()),
            "hasRgb": scan.colour is not None,
            "sensor": [-along for along in scan.origin] if _is_round_a_sensor(scan.origin, sample["xyz"]) else None,
        }
        return cls(points, rows, places, starts, scan.origin, layout)

    def part(self, block: int, count: int) -> slice:
        return slice(start := self.starts[block], min(start + count, self.starts[block + 1]))


def _blocks(xyz: NDArray[np.float32], points: Ints) -> Iterator[Ints]:
    if len(points) <= BLOCK_POINTS:
        yield points
        return
    along = xyz[points, int(np.ptp(xyz[points[:1000]], axis=0).argmax())]
    is_low = along < np.median(along[:1000])
    for half in (points[is_low], points[~is_low]) if is_low.any() else np.array_split(points, 2):
        yield from _blocks(xyz, half)


def _is_round_a_sensor(origin: tuple[float, ...], xyz: NDArray[np.float32]) -> bool:
    """A scan in its sensor's frame lies on all sides of 0, 0, 0."""
    low, high = np.quantile(xyz[:, :2] + origin[:2], (0.1, 0.9), axis=0)
    return bool(np.linalg.norm(origin) < SENSOR_REACH and (low < 0).all() and (high > 0).all())
