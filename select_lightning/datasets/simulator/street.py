"""A random street along the x axis, in metres, furnished with SemanticPOSS's classes."""

from collections.abc import Callable
from typing import TypeAlias

from numpy.random import Generator

from select_lightning.datasets.simulator.shapes import Box, Cylinder, Ellipsoid, Shape

Builder: TypeAlias = Callable[[Generator, float, float], list[Shape]]


def street(rng: Generator, start: float, end: float) -> list[Shape]:
    kerb = rng.uniform(4.5, 6.5)
    middle, length = (start + end) / 2, end - start
    shapes: list[Shape] = [Box("ground", (middle, 0, -1), (length, 60, 1))]
    for side in (-1, 1):
        shapes.append(Box("ground", (middle, side * (kerb + 2.5), 0), (length, 5, 0.12)))
        for build, gaps, offsets in _ROWS:
            x = start + rng.uniform(0, gaps[1])
            while x < end:
                shapes += build(rng, x, side * (kerb + rng.uniform(*offsets)))
                x += rng.uniform(*gaps)
    return shapes


def _car(rng: Generator, x: float, y: float) -> list[Shape]:
    length, yaw = rng.uniform(3.9, 4.8), rng.normal(0, 0.05)
    return [
        Box("car", (x, y, 0.2), (length, 1.8, 0.75), yaw),
        Box("car", (x, y, 0.95), (0.55 * length, 1.6, 0.55), yaw),
    ]


def _figure(label: str, x: float, y: float, base: float, height: float) -> list[Shape]:
    return [
        Cylinder(label, (x, y, base), (0.4, 0.5, height - 0.25)),
        Ellipsoid(label, (x, y, base + height - 0.25), (0.22, 0.2, 0.25)),
    ]


def _person(rng: Generator, x: float, y: float) -> list[Shape]:
    return _figure("person", x, y, 0.12, rng.uniform(1.55, 1.9))


def _rider(rng: Generator, x: float, y: float) -> list[Shape]:
    return [Box("rider", (x, y, 0), (1.7, 0.2, 0.9), opacity=0.6), *_figure("rider", x, y, 0.7, rng.uniform(1, 1.2))]


def _bike_rack(rng: Generator, x: float, y: float) -> list[Shape]:
    places = range(int(rng.integers(2, 8)))
    return [Box("bike", (x + 0.6 * i, y, 0.12), (0.2, 1.7, 1), rng.normal(0, 0.15), opacity=0.6) for i in places]


def _building(rng: Generator, x: float, y: float) -> list[Shape]:
    return [Box("building", (x, y, 0), (rng.uniform(14, 24), 10, rng.uniform(6, 18)), rng.normal(0, 0.03))]


def _fence(rng: Generator, x: float, y: float) -> list[Shape]:
    return [Box("fence", (x, y, 0), (rng.uniform(6, 14), 0.08, rng.uniform(1.2, 1.8)), opacity=0.7)]


def _tree(rng: Generator, x: float, y: float) -> list[Shape]:
    girth, height, crown = rng.uniform(0.3, 0.55), rng.uniform(2.2, 3), rng.uniform(3.5, 6)
    return [
        Cylinder("trunk", (x, y, 0), (girth, girth, height + 0.3)),
        Ellipsoid("plants", (x, y, height), (crown, crown, 0.8 * crown), opacity=0.75),
    ]


def _bush(rng: Generator, x: float, y: float) -> list[Shape]:
    return [Ellipsoid("plants", (x, y, -0.4), (rng.uniform(2, 6), 2, rng.uniform(1.5, 2.6)), opacity=0.9)]


def _lamp(rng: Generator, x: float, y: float) -> list[Shape]:
    return [Cylinder("pole", (x, y, 0), (0.18, 0.18, rng.uniform(5, 8)))]


def _sign(rng: Generator, x: float, y: float) -> list[Shape]:
    height = rng.uniform(2, 2.4)
    return [Cylinder("pole", (x, y, 0), (0.1, 0.1, height)), Box("traffic-sign", (x, y, height), (0.05, 0.8, 0.8))]


def _garbage_can(rng: Generator, x: float, y: float) -> list[Shape]:
    return [Box("garbage-can", (x, y, 0.12), (0.6, 0.6, rng.uniform(0.9, 1.1)), rng.uniform(0, 1.5))]


def _cones(rng: Generator, x: float, y: float) -> list[Shape]:
    return [Ellipsoid("cone-stone", (x + 1.2 * i, y, -0.6), (0.4, 0.4, 1.3)) for i in range(int(rng.integers(1, 4)))]


def _clutter(rng: Generator, x: float, y: float) -> list[Shape]:
    return [Box(None, (x, y, 0.12), (rng.uniform(0.5, 2), 0.6, rng.uniform(0.4, 1.2)))]


# What stands in a row, the range of gaps along the street, and the range of distances beyond the kerb.
_ROWS: list[tuple[Builder, tuple[float, float], tuple[float, float]]] = [
    (_rider, (25, 70), (-3, -2.5)),
    (_car, (5.5, 20), (-1.2, -1)),
    (_cones, (25, 70), (-0.3, -0.1)),
    (_lamp, (14, 24), (0.3, 0.5)),
    (_sign, (20, 50), (0.4, 0.8)),
    (_garbage_can, (25, 60), (0.6, 1.2)),
    (_tree, (6, 14), (1.2, 1.8)),
    (_person, (5, 25), (2, 3)),
    (_bike_rack, (15, 40), (3.8, 4.1)),
    (_clutter, (30, 70), (4, 4.6)),
    (_fence, (16, 40), (5.1, 5.3)),
    (_bush, (5, 16), (6.3, 7.3)),
    (_building, (22, 32), (14, 17)),
]
