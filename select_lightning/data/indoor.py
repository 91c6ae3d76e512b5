"""HPAL's augmentation for rooms, with its published constants. It runs on the model's device."""

import math

import torch
import torch.nn.functional as F
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from torch import Tensor

from select_lightning.core.errors import InputError

ELASTIC_PASSES = ((0.2, 0.4), (0.8, 1.6))
"""The spacing of the noise in metres, and its amplitude."""
USUALLY, SELDOM = 0.95, 0.2
TILT, SCALE, COLOUR_SHIFT, COLOUR_NOISE = math.pi / 64, 0.1, 0.1, 0.05
MAX_NOISE_CELLS = 50_000_000


def distorted(xyz: Float[Tensor, "points 3"], colour: Float[Tensor, "points 3"], seed: int) -> tuple[Tensor, Tensor]:
    host, device = torch.Generator().manual_seed(seed), torch.Generator(xyz.device).manual_seed(seed + 1)

    def happens(chance: float) -> bool:
        return float(torch.rand((), generator=host)) < chance

    def within(bound: float, count: int) -> Tensor:
        return bound * (2 * torch.rand(count, generator=host) - 1)

    for spacing, amplitude in ELASTIC_PASSES if happens(USUALLY) else ():
        xyz = xyz + amplitude * smooth_noise(xyz, spacing, device)
    angles = torch.cat([within(math.pi, 1), within(TILT, 2) * happens(USUALLY)])
    turn = torch.from_numpy(Rotation.from_euler("zxy", angles.tolist()).as_matrix()).to(xyz)
    scale, centre = (1 + within(SCALE, 3) * happens(USUALLY)).to(xyz), (xyz.amin(dim=0) + xyz.amax(dim=0)) / 2
    xyz = (((xyz - centre)[:, None] * turn).sum(dim=2) + centre) * scale  # autocast would round a matrix product

    if happens(SELDOM):
        low, high = colour.aminmax(dim=0)
        stretched = torch.where(high > low, (colour - low) / (high - low), colour)
        colour = colour.lerp(stretched, float(torch.rand((), generator=host)))
    colour = colour + (within(COLOUR_SHIFT, 3) * happens(USUALLY)).to(colour)
    noise = torch.randn(colour.shape, generator=device, device=colour.device) * (COLOUR_NOISE * happens(USUALLY))
    return xyz, (colour + noise).clamp(0, 1)


def smooth_noise(
    xyz: Float[Tensor, "points 3"], spacing: float, generator: torch.Generator
) -> Float[Tensor, "points 3"]:
    """A standard normal grid, smoothed twice by a 3x3x3 box, at each point."""
    cells = (xyz - xyz.amin(dim=0)) / spacing + 1
    shape = cells.amax(dim=0).long() + 2
    if math.prod(sides := shape.tolist()) > MAX_NOISE_CELLS:
        raise InputError("A scan is too wide for data.augmentation.indoor. Switch that off, or lower data.tile_sites.")
    noise = torch.randn(1, 3, *sides, generator=generator, device=xyz.device)
    for _ in range(2):
        noise = F.avg_pool3d(noise, 3, stride=1, padding=1)
    where = (2 * cells / (shape - 1) - 1).flip(1)  # grid_sample takes the last axis first
    return F.grid_sample(noise, where.view(1, 1, 1, -1, 3), align_corners=True)[0, :, 0, 0].T
