"""The `numba` engine against the `torch` engine, which is itself tested against dense layers."""

import os
import subprocess
import sys
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from dense import random_cells, sites_of_cells
from engines import EveryOperation, assert_close, outcome, with_random_norms
from hypothesis import given
from hypothesis import strategies as st

from select_lightning.core import keys
from select_lightning.core.sites import Sites
from select_lightning.models import SPVCNN, MinkNet, SqnNet
from select_lightning.models.layers import ConvNorm
from select_lightning.sparse import create_engine
from select_lightning.sparse.grid import Kernel
from select_lightning.sparse.numba_engine import conv, microkernels
from select_lightning.sparse.numba_engine.grid import NumbaGrid


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_matches_float64(network, sites, tolerance=1e-4):
    exact = outcome(create_engine("torch"), deepcopy(network).double(), replace(sites, inputs=sites.inputs.double()))
    assert_close(outcome(create_engine("numba"), network, sites), exact, tolerance)


@pytest.mark.parametrize("mode", ["training", "frozen norm", "inference", "teacher"])
@given(seed=st.integers(0, 999), share=st.floats(0.02, 1), inputs=st.integers(1, 70), outputs=st.integers(1, 100))
def test_every_operation_at_any_channel_count(mode, seed, share, inputs, outputs):
    torch.manual_seed(seed)
    has_gradients = mode in ("training", "frozen norm")
    # Rounding can flip a ReLU gate, so most of these cases do without; whole backbones have them all.
    network = with_random_norms(EveryOperation(inputs, outputs, relu=not has_gradients or share < 0.2))
    with torch.set_grad_enabled(has_gradients):
        sites = sites_of_cells(random_cells(seed, 7, share), levels=2)
        assert_matches_float64(network.train(mode in ("training", "teacher")), sites)


@pytest.mark.skipif(not microkernels.HAS_BFLOAT16, reason="the processor has no bfloat16 dot products")
@pytest.mark.parametrize(("inputs", "outputs"), [(48, 64), (50, 97), (2, 6), (49, 48)])
def test_bfloat16_products_are_those_of_rounded_factors(inputs, outputs):
    pairs = NumbaGrid(sites_of_cells(random_cells(0, 9, 0.5)))._pairs_of(Kernel.CUBE, 0)
    shapes = (pairs.rows, inputs), (27, inputs, outputs), (pairs.rows, outputs)

    def products(x, weight, dz, halved):
        return {
            "forward": conv.convolve_with_moments(x, weight, pairs, halved)[0],
            "inputs": conv.input_gradient(dz, weight, pairs.reversed(pairs.rows), halved),
            "weights": conv.weight_gradient(x, dz, pairs, halved),
        }

    factors = [torch.randn(shape).bfloat16().float().numpy() for shape in shapes]
    nudged = [values * np.float32(1.001) for values in factors]  # less than half of bfloat16's step
    exact, rounded = products(*factors, False), products(*nudged, True)
    is_paired = {"forward": inputs % 2 == 0, "inputs": outputs % 2 == 0, "weights": min(inputs, outputs) >= 48}
    for name, paired in is_paired.items():
        np.testing.assert_allclose(rounded[name], exact[name] * (1 if paired else 1.001**2), atol=1e-3)


def test_many_blocks_and_parts():
    assert_matches_float64(EveryOperation(24, 33, relu=False), sites_of_cells(random_cells(0, 24, 0.4), levels=2))


def two_scans_and_an_empty_one():
    cells = torch.cat([random_cells(0, 4, 0.3), random_cells(1, 32, 0.002)])
    cells[:, 0] *= 2
    return cells[cells[:, 0].argsort(stable=True)]


@pytest.mark.parametrize("backbone", [MinkNet, SPVCNN, SqnNet])
@pytest.mark.parametrize("cells", [two_scans_and_an_empty_one(), torch.zeros(1, 4).long()], ids=["scans", "one point"])
def test_whole_backbones(backbone, cells):
    network, sites = with_random_norms(backbone(width=0.11)), sites_of_cells(cells)
    assert_matches_float64(network, sites)
    with torch.no_grad():
        assert_matches_float64(network.eval(), sites)


def test_a_batch_without_points():
    assert_matches_float64(SPVCNN(0.1), create_engine("numba").voxelise(torch.empty(0, 3), torch.empty(0, 1), [0], 1))


def test_many_scans_and_far_cells():
    far = int(keys.MAX_CELLS_ACROSS * keys.MAX_SCALE)
    corners = torch.tensor([[0, 0, 0], [0, 0, far], [0, 1, 0], [far, far, far], [far - 1, far, far]])
    cells = torch.cat([torch.nn.functional.pad(corners, (1, 0), value=scan) for scan in (0, 1, 9, 255)])
    assert_matches_float64(EveryOperation(3, 5), sites_of_cells(cells, levels=2))


def test_a_small_variance_survives_beside_a_large_mean():
    layer, sites = ConvNorm(Kernel.POINT, 1, 1, relu=False), sites_of_cells(random_cells(0, 16, 0.5))
    torch.nn.init.ones_(layer.weight)
    y = NumbaGrid(sites).apply(layer, 3000 + torch.randn(len(sites.inputs), 1), 0)
    assert float(y.detach().std()) == pytest.approx(1, abs=0.01)


def test_nan_is_not_hidden_by_relu():
    sites = sites_of_cells(torch.zeros(1, 4).long())
    assert NumbaGrid(sites).apply(ConvNorm(Kernel.CUBE, 1, 1), torch.full((1, 1), torch.nan), 0).isnan().all()


def test_features_of_another_level_are_refused_before_a_kernel_reads_past_them():
    sites = sites_of_cells(random_cells(0, 8, 0.5))
    grid, coarse = NumbaGrid(sites), torch.ones(len(sites.keys[2]), 3)
    operations = [
        lambda: grid.apply(ConvNorm(Kernel.CUBE, 3, 3), coarse, 0),
        lambda: grid.apply(ConvNorm(Kernel.CUBE, 2, 3), coarse, 2),
        lambda: grid.apply(ConvNorm(Kernel.UP, 3, 3), coarse, 2, residual=coarse),
        *(lambda name=name: getattr(grid, name)(coarse, 1) for name in ("interpolate", "nearest", "average")),
    ]
    for operation in operations:
        with pytest.raises(ValueError, match="shape"):
            operation()


@given(
    seed=st.integers(0, 999),
    sizes=st.lists(st.integers(0, 300), min_size=1, max_size=5),
    edge=st.sampled_from([0.05, 0.1, 0.3, 2]),
    spread=st.sampled_from([0.2, 5, 1000]),
)
def test_voxelising_equals_the_reference(seed, sizes, edge, spread):
    torch.manual_seed(seed)
    xyz = (spread * torch.randn(sum(sizes), 3) * 20).round() / 20  # many lie on the border between two cells
    arguments = xyz, torch.randn(len(xyz), 2), sizes, edge
    ours, reference = create_engine("numba").voxelise(*arguments), Sites.of_points(*arguments)
    torch.testing.assert_close(vars(ours), vars(reference), rtol=0, atol=0)


THREADS = """
import torch
from dense import random_cells, sites_of_cells
from engines import outcome
from select_lightning.models import SPVCNN
from select_lightning.sparse import create_engine

results = []
for threads in (1, 3):
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    results.append(outcome(create_engine("numba"), SPVCNN(0.25), sites_of_cells(random_cells(0, 32, 0.1))))
    assert torch.get_num_threads() == threads
torch.testing.assert_close(*results, rtol=0, atol=0)
"""


def run_python(code, **variables):
    environment = {**os.environ, "PYTHONPATH": os.path.dirname(__file__), **variables}  # noqa: PTH120
    return subprocess.run([sys.executable, "-c", code], env=environment, check=True, capture_output=True, text=True)


def test_results_are_the_same_for_any_number_of_threads_and_a_second_start_compiles_nothing():
    assert_matches_float64(SPVCNN(0.05), sites_of_cells(random_cells(0, 32, 0.002)), tolerance=0.1)
    log = run_python(THREADS, NUMBA_NUM_THREADS="4", NUMBA_DEBUG_CACHE="1", OMP_WAIT_POLICY="passive").stdout
    assert "data loaded" in log and "data saved" not in log


@pytest.mark.parametrize(
    ("triple", "features", "name"),
    [
        ("x86_64-unknown-linux-gnu", "+avx,+avx2,+avx512f", "AVX-512"),
        ("x86_64-pc-windows-msvc", "+avx,+avx2,-avx512f", "AVX2"),
        ("x86_64-unknown-linux-gnu", "+sse2,-avx,-avx2", "SSE"),
        ("arm64-apple-darwin23", "", "NEON"),
        ("aarch64-unknown-linux-gnu", "+neon", "NEON"),
    ],
)
def test_tiles_follow_the_processor_and_fit_its_registers(triple, features, name):
    unit = microkernels.vector_unit(triple, features)
    assert unit.name == name
    # The sums, the weights that several rows share, and one input.
    needed = [rows * vectors + vectors * (rows > 1) + 1 for rows, vectors in unit.shapes]
    assert max(needed) <= {"AVX2": 16, "SSE": 16}.get(name, 32)
