"""The engine interface: all that a network may ask of sparse geometry."""

from abc import ABC, abstractmethod
from enum import Enum
from typing import Protocol, TypeAlias

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from select_lightning.core import keys
from select_lightning.core.neighbours import neighbours
from select_lightning.core.sites import Sites

Features: TypeAlias = Float[Tensor, "sites channels"]


class Kernel(Enum):
    """The shapes of convolution. Weights are (offsets, inputs, outputs), with x the slowest offset, z the fastest."""

    POINT = "1x1x1"
    CUBE = "3x3x3, on the same sites"
    DOWN = "2x2x2 with stride 2, onto the next level"
    UP = "2x2x2 transposed, onto the level before"

    @property
    def offsets(self) -> int:
        return {Kernel.POINT: 1, Kernel.CUBE: 27}.get(self, 8)

    @property
    def reverse(self) -> "Kernel":
        """The shape that carries a gradient back."""
        return {Kernel.DOWN: Kernel.UP, Kernel.UP: Kernel.DOWN}.get(self, self)

    @property
    def level_step(self) -> int:
        return {Kernel.DOWN: 1, Kernel.UP: -1}.get(self, 0)


class Layer(Protocol):
    """A convolution and what follows it, handed over whole so that an engine can fuse them."""

    kernel: Kernel
    weight: nn.Parameter
    bias: nn.Parameter | None
    norm: nn.BatchNorm1d
    relu: bool


def running_affine(layer: Layer) -> tuple[Float[Tensor, " channels"], Float[Tensor, " channels"]]:
    """The bias and an evaluation-mode norm as one scale and one shift."""
    norm = layer.norm
    assert norm.running_mean is not None and norm.running_var is not None
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    centre = norm.running_mean if layer.bias is None else norm.running_mean - layer.bias
    return scale, norm.bias - centre * scale


def compute_dtype(x: Tensor) -> torch.dtype:
    device = x.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else x.dtype


class Grid(ABC):
    """The operations on one batch's `Sites`. Each engine has a subclass, and orders the rows of a level as it likes."""

    sites: Sites

    def coordinates(self, level: int) -> Float[Tensor, "sites 3"]:
        """The middle of each site's cell, in metres from its scan's lowest corner."""
        return (keys.unpack(self._keys_of_rows(level)) + 0.5).mul(self.sites.edge * 2**level)

    def scan_ids(self, level: int) -> Int[Tensor, " sites"]:
        """The position in the batch of each site's scan."""
        return keys.scan_of(self._keys_of_rows(level))

    def neighbours(self, level: int) -> Int[Tensor, "sites 27"]:
        """The rows of the cube of cells round each site, with itself at 13 and -1 where there is no site."""
        return neighbours(self._keys_of_rows(level), (-1, 0, 1)).T.long()

    def _keys_of_rows(self, level: int) -> Int[Tensor, " sites"]:
        return self.sites.keys[level]

    @abstractmethod
    def apply(self, layer: Layer, x: Features, level: int, residual: Features | None = None) -> Features:
        """Convolve features that lie on `level`, normalise over all sites, add the residual, and apply ReLU.

        A single site has no variance, so it is normalised by the running statistics, which it leaves alone.
        """

    @abstractmethod
    def interpolate(self, x: Features, level: int) -> Features:
        """From `level` to level 0, trilinearly, with the weights renormalised over the corners that exist."""

    @abstractmethod
    def nearest(self, x: Features, level: int) -> Features:
        """From `level` to level 0: the mean of the three nearest sites, among the 27 round the enclosing one."""

    @abstractmethod
    def average(self, x: Features, level: int) -> Features:
        """From level 0 to `level`: the mean over the sites that each coarse site encloses."""
