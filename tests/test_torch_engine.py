"""Every operation of the `torch` engine, and its gradients, against the dense one."""

from copy import deepcopy

import pytest
import torch
from dense import Dense, random_cells, sites_of_cells
from hypothesis import given
from hypothesis import strategies as st

from select_lightning.core import keys
from select_lightning.core.sites import Sites
from select_lightning.models import SPVCNN, MinkNet
from select_lightning.models.layers import ConvNorm
from select_lightning.sparse.grid import Kernel
from select_lightning.sparse.torch_engine import conv, memory
from select_lightning.sparse.torch_engine.grid import TorchGrid


@pytest.fixture(scope="module", autouse=True)
def several_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(conv, "CPU_BLOCK_ROWS", 23)
        yield


def grids(seed, side=8, share=0.2, levels=3):
    cells = random_cells(seed, side, share)
    torch.manual_seed(seed)
    return TorchGrid(sites_of_cells(cells, levels)), Dense(cells, levels, side)


def features(dense, level, channels):
    return torch.randn(int(dense.masks[level].sum()), channels, dtype=torch.float64, requires_grad=True)


def assert_same_with_gradients(ours, theirs, our_inputs, their_inputs):
    torch.testing.assert_close(ours, theirs)
    pull = torch.randn_like(ours)
    expected = torch.autograd.grad(theirs, their_inputs, pull)
    torch.testing.assert_close(torch.autograd.grad(ours, our_inputs, pull), expected)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("kernel", Kernel)
@given(seed=st.integers(0, 999), share=st.floats(0.02, 1), inputs=st.integers(1, 5), outputs=st.integers(1, 5))
def test_layer_equals_dense(kernel, training, seed, share, inputs, outputs):
    grid, dense = grids(seed, share=share)
    layer = ConvNorm(kernel, inputs, outputs, relu=seed % 3 > 0, bias=seed % 2 > 0).double().train(training)
    for values in (layer.norm.weight, layer.norm.bias, layer.norm.running_mean, layer.norm.running_var):
        values.data.uniform_(0.5, 1.5)
    twin = deepcopy(layer)
    x, residual = features(dense, 1, inputs), features(dense, 1 + kernel.level_step, outputs)

    ours, theirs = grid.apply(layer, x, 1, residual), dense.apply(twin, x, 1, residual)

    assert_same_with_gradients(ours, theirs, [x, residual, *layer.parameters()], [x, residual, *twin.parameters()])
    torch.testing.assert_close(layer.norm.running_var, twin.norm.running_var)
    torch.testing.assert_close(layer.norm.running_mean, twin.norm.running_mean)
    with torch.no_grad():
        torch.testing.assert_close(grid.apply(layer, x, 1, residual), theirs)


@pytest.mark.parametrize("level", [1, 2])
@pytest.mark.parametrize("operation", ["interpolate", "average"])
@given(seed=st.integers(0, 999), share=st.floats(0.01, 1))
def test_moving_between_levels_equals_dense(operation, level, seed, share):
    grid, dense = grids(seed, share=share)
    x = features(dense, level if operation == "interpolate" else 0, 3)
    assert_same_with_gradients(getattr(grid, operation)(x, level), getattr(dense, operation)(x, level), [x], [x])


@pytest.mark.parametrize("backbone", [MinkNet, SPVCNN])
def test_whole_backbone_equals_dense(backbone):
    grid, dense = grids(0, side=32, share=0.01, levels=5)
    network, x = backbone(width=0.04).double(), features(dense, 0, 4)
    inputs = [x, *network.parameters()]
    assert_same_with_gradients(network(x, grid), network(x, dense), inputs, inputs)


def test_sites_at_the_edge_of_the_key_range_are_not_neighbours_of_the_next_row_or_scan():
    far = int(keys.MAX_CELLS_ACROSS * keys.MAX_SCALE) + 1
    cells = torch.tensor([[0, 0, far], [0, 1, 0], [0, far, far], [1, 5, 0], [far, far, far], [0, 0, 0]])
    layer = ConvNorm(Kernel.CUBE, 1, 1).eval()
    torch.nn.init.ones_(layer.weight)
    counts = TorchGrid(Sites.of(keys.pack(cells, [5, 1]), cells)).apply(layer, torch.ones(6, 1), 0)
    assert counts.round().flatten().tolist() == [1] * 6


def test_a_site_takes_its_input_from_its_first_point():
    cells = torch.tensor([[4, 0, 0], [2, 0, 0], [4, 0, 0], [2, 0, 0]])
    sites = Sites.of(keys.pack(cells, [4]), torch.arange(4))
    assert sites.inputs[sites.site_of_point].tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_large_buffers_are_aligned_and_whole(dtype):
    buffer = memory.empty(100_001, 33, torch.empty(0, dtype=dtype))
    assert (buffer.shape, buffer.dtype, buffer.data_ptr() % 64) == ((100_001, 33), dtype, 0)
    assert buffer.fill_(1).sum(dtype=torch.float64) == 100_001 * 33
