"""A spinning 40-beam sensor that keeps the nearest return of each ray."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from select_lightning.datasets.semantic_poss import SemanticPOSS
from select_lightning.datasets.simulator.shapes import Array, Shape, turn

BEAMS, COLUMNS = 40, 1800
HEIGHT, MAX_RANGE, RANGE_NOISE = 1.9, 60.0, 0.015
ELEVATIONS = np.radians(np.linspace(7, -16, BEAMS))

# Mean intensity on SemanticPOSS's 0-255 scale. The noise makes classes overlap, so shape still matters.
_REFLECTIVITY = {
    "ground": 8, "plants": 12, "trunk": 14, "person": 10, "rider": 12, "bike": 16, "building": 20, "fence": 18,
    "car": 24, "pole": 22, "garbage-can": 26, "cone-stone": 36, "traffic-sign": 70, None: 16,
}  # fmt: skip
_FOLIAGE_DEPTH = 0.25


@dataclass(frozen=True)
class Sweep:
    points: NDArray[np.float32]
    """x, y, z in the sensor's frame, and intensity."""
    raw_ids: NDArray[np.uint32]
    returned: NDArray[np.bool_]
    """(beams, columns): the cells of the range image that hold the points, in order."""


def sweep(shapes: list[Shape], origin: Array, yaw: float, column_step: int, rng: Generator) -> Sweep:
    """One revolution that fires in every `column_step`-th column."""
    elevation, azimuth = np.meshgrid(
        ELEVATIONS, np.arange(0, COLUMNS, column_step) * 2 * np.pi / COLUMNS, indexing="ij"
    )
    level = np.cos(elevation)
    own_rays = np.stack([level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)], axis=-1)
    rays = own_rays @ turn(yaw).T
    distance, target = np.full(azimuth.shape, MAX_RANGE), np.full(azimuth.shape, -1)
    for index, shape in enumerate(shapes):
        columns = _facing(shape, origin, azimuth[0] + yaw)
        if not len(columns):
            continue
        reach = shape.distance(origin, rays[:, columns].reshape(-1, 3)).reshape(BEAMS, -1)
        if shape.label == "plants":
            reach += rng.exponential(_FOLIAGE_DEPTH, reach.shape)
        nearer = (reach < distance[:, columns]) & (rng.random(reach.shape) < shape.opacity)
        distance[:, columns] = np.where(nearer, reach, distance[:, columns])
        target[:, columns] = np.where(nearer, index, target[:, columns])

    hit = target >= 0
    count = int(hit.sum())
    xyz = own_rays[hit] * (distance[hit] + rng.normal(0, RANGE_NOISE, count))[:, None]
    reflectivity = np.array([_REFLECTIVITY[shape.label] for shape in shapes])[target[hit]]
    intensity = (reflectivity * rng.lognormal(0, 0.4, count)).round().clip(0, 255)
    raw_ids = np.array([SemanticPOSS.raw_ids[shape.label][0] if shape.label else 0 for shape in shapes], "<u4")
    returned = np.zeros((BEAMS, COLUMNS), bool)
    returned[:, ::column_step] = hit
    return Sweep(np.column_stack([xyz, intensity]).astype("<f4"), raw_ids[target[hit]], returned)


def _facing(shape: Shape, origin: Array, azimuths: Array) -> NDArray[np.intp]:
    """The columns that could meet the shape's bounding circle."""
    dx, dy = shape.foot[0] - origin[0], shape.foot[1] - origin[1]
    away, radius = np.hypot(dx, dy), np.hypot(*shape.size[:2]) / 2
    if away <= radius:
        return np.arange(len(azimuths))
    towards = np.cos(azimuths - np.arctan2(dy, dx)) >= np.sqrt(1 - (radius / away) ** 2)
    return np.flatnonzero(towards & (away - radius < MAX_RANGE))
