"""Convolution blocks. Each is given the grid and the level that its input lies on."""

import torch
from torch import nn

from select_lightning.sparse.grid import Features, Grid, Kernel


class ConvNorm(nn.Module):
    """Convolution, batch norm, an optional residual, and ReLU."""

    def __init__(self, kernel: Kernel, inputs: int, outputs: int, relu: bool = True, bias: bool = False) -> None:
        super().__init__()
        self.kernel, self.relu = kernel, relu
        bound = (kernel.offsets * (outputs if kernel is Kernel.UP else inputs)) ** -0.5
        self.weight = nn.Parameter(torch.empty(kernel.offsets, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(outputs).uniform_(-bound, bound)) if bias else None
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, x: Features, grid: Grid, level: int, residual: Features | None = None) -> Features:
        return grid.apply(self, x, level, residual)


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = ConvNorm(Kernel.CUBE, inputs, outputs)
        self.second = ConvNorm(Kernel.CUBE, outputs, outputs)
        self.skip = ConvNorm(Kernel.POINT, inputs, outputs, relu=False) if inputs != outputs else None

    def forward(self, x: Features, grid: Grid, level: int) -> Features:
        residual = self.skip(x, grid, level) if self.skip else x
        y: Features = self.second(self.first(x, grid, level), grid, level, residual)
        return y


class Stage(nn.Module):
    """A step to the next level, the encoder's features if it is a step up, and two residual blocks."""

    def __init__(self, kernel: Kernel, inputs: int, outputs: int, skipped: int = 0) -> None:
        super().__init__()
        stepped = outputs if kernel is Kernel.UP else inputs
        self.step = ConvNorm(kernel, inputs, stepped)
        self.blocks = nn.ModuleList(Residual(width, outputs) for width in (stepped + skipped, outputs))

    def forward(self, x: Features, grid: Grid, level: int, skipped: Features | None = None) -> Features:
        x = self.step(x, grid, level)
        if skipped is not None:
            x = torch.cat([x, skipped], dim=1)
        for block in self.blocks:
            x = block(x, grid, level + self.step.kernel.level_step)
        return x
