"""Comparing an engine with the `torch` engine: on a GPU if there is one, and otherwise in Triton's interpreter."""

from copy import deepcopy

import torch
from torch import nn

from select_lightning.models import Backbone
from select_lightning.models.layers import ConvNorm
from select_lightning.sparse import create_engine
from select_lightning.sparse.grid import Kernel

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class EveryOperation(nn.Module):
    def __init__(self, inputs, outputs, relu=True):
        super().__init__()
        self.point = ConvNorm(Kernel.POINT, 4, inputs, bias=True, relu=False)
        self.cube = ConvNorm(Kernel.CUBE, inputs, outputs, relu)
        self.down = ConvNorm(Kernel.DOWN, outputs, inputs, relu)
        self.up = ConvNorm(Kernel.UP, inputs, outputs, relu)

    def forward(self, x, grid):
        x = self.point(x, grid, 0)
        fine = self.cube(x, grid, 0)
        coarse = self.down(fine, grid, 0, residual=grid.average(x, 1))
        return torch.cat(
            [self.up(coarse, grid, 1, residual=fine), grid.interpolate(coarse, 1), grid.nearest(coarse, 1)], dim=1
        )


class Shallow(Backbone):
    """For where a whole U-Net would be too slow."""

    out_channels, tolerates_spare_rows = 11, True

    def __init__(self, width: float = 0.01, dropout: float = 0.0):
        super().__init__()
        self.layers = EveryOperation(3, 5)

    def forward(self, x, grid):
        return self.layers(x, grid)


def outcome(engine, network, sites, dtype=torch.float32):
    """The features of each point, every gradient and the running statistics, after one pass."""
    with torch.autocast(sites.inputs.device.type, dtype, enabled=dtype != torch.float32):
        encoding = engine.encode(network, sites)
    features = encoding.features[encoding.site_of_point].float()
    results = {"features": features.detach(), **{name: buffer.clone() for name, buffer in network.named_buffers()}}
    if torch.is_grad_enabled():
        pull = torch.randn(features.shape, generator=torch.Generator().manual_seed(0)).to(features.device)
        names, weights = zip(*network.named_parameters(), strict=True)
        results |= dict(zip(names, torch.autograd.grad(features, weights, pull), strict=True))
    return results


def assert_close(ours, reference, tolerance):
    """Relative to each tensor's size. The floor is for gradients that cancel to zero, as a bias before a norm does."""
    assert ours.keys() == reference.keys()
    floor = 0.01 * max(float(value.double().norm()) for value in reference.values())
    for name, expected in reference.items():
        error = float((ours[name].double() - expected.double()).norm())
        assert error <= tolerance * max(float(expected.double().norm()), floor), name


def assert_matches_torch(engine, network, sites, dtype=torch.float32, tolerance=1e-4):
    network = network.to(DEVICE)
    reference = outcome(create_engine("torch"), deepcopy(network), sites)
    assert_close(outcome(engine, network, sites, dtype), reference, tolerance)


def with_random_norms(network):
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm1d):
            for values in (layer.weight, layer.running_var):
                values.data.uniform_(0.5, 1.5)
            for values in (layer.bias, layer.running_mean):
                values.data.uniform_(-0.3, 0.3)
    return network
