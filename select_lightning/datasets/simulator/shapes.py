"""Solids, and where rays meet them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Triple: TypeAlias = tuple[float, float, float]


def turn(yaw: float) -> Array:
    """The rotation about the vertical axis."""
    cos, sin = np.cos(yaw), np.sin(yaw)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


@dataclass(frozen=True)
class Shape(ABC):
    """A unit solid, stretched to `size`, turned by `yaw` and stood with the middle of its base on `foot`."""

    label: str | None
    foot: Triple
    size: Triple
    yaw: float = 0.0
    opacity: float = 1.0
    """The share of rays that it stops: foliage, spokes and railings let some through."""

    def distance(self, origin: Array, rays: Array) -> Array:
        """How far each ray travels before it enters the solid; infinite if it never does."""
        half = np.array(self.size) / 2
        centre = np.array(self.foot) + np.array([0, 0, half[2]])
        into_unit = turn(self.yaw) / half
        with np.errstate(divide="ignore", invalid="ignore"):
            enter, leave = self.span((origin - centre) @ into_unit, rays @ into_unit)
        return np.where((enter > 0) & (enter <= leave), enter, np.inf)

    @abstractmethod
    def span(self, origin: Array, rays: Array) -> tuple[Array, Array]:
        """Where rays enter and leave the unit solid. A miss is NaN or leaves before it enters."""


class Box(Shape):
    def span(self, origin: Array, rays: Array) -> tuple[Array, Array]:
        return _between_planes(origin, rays)


class Ellipsoid(Shape):
    def span(self, origin: Array, rays: Array) -> tuple[Array, Array]:
        return _within_unit_radius(origin, rays)


class Cylinder(Shape):
    def span(self, origin: Array, rays: Array) -> tuple[Array, Array]:
        side, caps = _within_unit_radius(origin[:2], rays[:, :2]), _between_planes(origin[2:], rays[:, 2:])
        return np.maximum(side[0], caps[0]), np.minimum(side[1], caps[1])


def _between_planes(origin: Array, rays: Array) -> tuple[Array, Array]:
    low, high = (-1 - origin) / rays, (1 - origin) / rays
    return np.minimum(low, high).max(axis=1), np.maximum(low, high).min(axis=1)


def _within_unit_radius(origin: Array, rays: Array) -> tuple[Array, Array]:
    a, half_b = (rays * rays).sum(axis=1), rays @ origin
    root = np.sqrt(half_b**2 - a * (origin @ origin - 1))
    return (-half_b - root) / a, (-half_b + root) / a
