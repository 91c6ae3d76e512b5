"""Random rigid motion and scale. It is drawn on the host and applied on the model's device."""

import math
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from select_lightning.core.errors import require
from select_lightning.core.keys import MAX_SCALE
from select_lightning.core.scan import Batch


@dataclass(frozen=True)
class Augmentation:
    """Applied in this order, with one draw for each scan and epoch.

    Args:
        yaw: Turn about the vertical axis by any angle.
        scale: Scale by a factor within 1 plus or minus this.
        flip: Mirror x and y, each half of the time.
        shift: The standard deviation of the shift along each axis, in metres.
        indoor: HPAL's elastic distortion, turn, tilt, scale and colour jitter, in place of the above.
    """

    yaw: bool = True
    scale: float = 0.1
    flip: bool = True
    shift: float = 0.1
    indoor: bool = False

    def __post_init__(self) -> None:
        require(0 <= self.scale <= MAX_SCALE - 1, "data.augmentation.scale", self.scale, f"from 0 to {MAX_SCALE - 1}")
        require(0 <= self.shift <= 100, "data.augmentation.shift", self.shift, "from 0 to 100 metres")

    def draw(self, generator: torch.Generator) -> Float[Tensor, "3 4"]:
        turn, stretch, flip_x, flip_y = torch.rand(4, generator=generator).tolist()
        angle = 2 * math.pi * turn * self.yaw
        cos, sin = math.cos(angle), math.sin(angle)
        x, y = (-1 if self.flip and flip < 0.5 else 1 for flip in (flip_x, flip_y))
        linear = torch.tensor([[x * cos, -x * sin, 0], [y * sin, y * cos, 0], [0, 0, 1]])
        shift = self.shift * torch.randn(3, 1, generator=generator)
        return torch.cat([linear * (1 + self.scale * (2 * stretch - 1)), shift], dim=1)


def moved(batch: Batch) -> Float[Tensor, "points 3"]:
    """The batch's coordinates as the network sees them: from each tile's anchor, and after its motion."""
    clouds = list(batch.xyz.split(list(batch.sizes)))
    if batch.is_tiled:
        clouds = [xyz - xyz.new_tensor(tile.anchor) for xyz, tile in zip(clouds, batch.tiles, strict=True)]
    if batch.motion is None:
        return torch.cat(clouds) if batch.is_tiled else batch.xyz
    parts = []
    for xyz, motion in zip(clouds, batch.motion, strict=True):
        # Not a matrix product: autocast and TF32 would move far points by more than a grid cell.
        (x, y, z), (along_x, along_y, along_z, shift) = xyz.T, motion.T[:, :, None]
        parts.append(shift.addcmul(along_x, x).addcmul_(along_y, y).addcmul_(along_z, z))
    return torch.cat(parts, dim=1).T
