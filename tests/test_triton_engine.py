import pytest
import torch
from dense import random_cells, sites_of_cells
from engines import DEVICE, EveryOperation, assert_matches_torch, with_random_norms
from torch import nn

from select_lightning.core import keys
from select_lightning.core.sites import Sites
from select_lightning.models import SPVCNN, MinkNet
from select_lightning.sparse import create_engine

triton = pytest.importorskip("triton")


@pytest.fixture(autouse=True)
def poisoned_padding(monkeypatch):
    """Fresh buffers hold NaN or a wild index, so that reading a row that was never written fails the test."""
    torch.manual_seed(0)

    def poisoning(make):
        return lambda *args, **kwargs: (new := make(*args, **kwargs)).fill_(
            torch.nan if new.is_floating_point() else 1 << 29
        )

    monkeypatch.setattr(torch.Tensor, "new_empty", poisoning(torch.Tensor.new_empty))
    monkeypatch.setattr(torch, "empty_like", poisoning(torch.empty_like))


def cloud():
    """More than one tile of sites."""
    return sites_of_cells(random_cells(0, 6, 0.4).to(DEVICE), levels=2)


@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (33, 67)])
@pytest.mark.parametrize("mode", ["training", "frozen norm", "inference"])
def test_every_operation_at_any_channel_count(inputs, outputs, mode):
    network = with_random_norms(EveryOperation(inputs, outputs)).train(mode == "training")
    with torch.set_grad_enabled(mode != "inference"):
        assert_matches_torch(create_engine("triton"), network, cloud())


def test_a_teachers_pass_takes_batch_statistics_without_gradients():
    with torch.no_grad():
        assert_matches_torch(create_engine("triton"), with_random_norms(EveryOperation(3, 5)).train(), cloud())


@pytest.fixture
def bfloat16_products(monkeypatch):
    """The interpreter keeps bfloat16 as its 16 bits, and would multiply those as integers."""
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    def widened(handle):
        if handle.dtype != triton.language.bfloat16:
            return handle
        return TensorHandle((handle.data.astype("uint32") << 16).view("float32"), triton.language.float32)

    dot = InterpreterBuilder.create_dot
    monkeypatch.setattr(
        InterpreterBuilder, "create_dot", lambda self, a, b, *rest: dot(self, widened(a), widened(b), *rest)
    )


@pytest.mark.usefixtures("bfloat16_products")
@pytest.mark.parametrize(("inputs", "outputs"), [(5, 131), (64, 96)])
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 0.005), (torch.bfloat16, 0.04)], ids=str)
def test_half_precision(inputs, outputs, training, dtype, tolerance):
    # Rounding flips a few ReLU gates, which would hide a real error in the gradients.
    network = with_random_norms(EveryOperation(inputs, outputs, relu=not training)).train(training)
    with torch.set_grad_enabled(training):
        sites = cloud()
        assert_matches_torch(create_engine("triton"), network, sites, dtype, tolerance)


def two_scans_and_an_empty_one():
    cells = torch.cat([random_cells(0, 4, 0.3), random_cells(1, 32, 0.0004)])
    cells[:, 0] *= 2
    return cells[cells[:, 0].argsort(stable=True)]


@pytest.mark.parametrize("backbone", [MinkNet, SPVCNN])
@pytest.mark.parametrize("cells", [two_scans_and_an_empty_one(), torch.zeros(1, 4).long()], ids=["scans", "one point"])
def test_whole_backbones(backbone, cells):
    network, sites = with_random_norms(backbone(width=0.11)), sites_of_cells(cells.to(DEVICE))
    assert_matches_torch(create_engine("triton"), network, sites, tolerance=2e-3)
    with torch.no_grad():
        assert_matches_torch(create_engine("triton"), network.eval(), sites)


def test_a_batch_without_points():
    nothing = torch.empty(0, 3, dtype=torch.long, device=DEVICE)
    sites = Sites.of(keys.pack(nothing, [0]), torch.empty(0, 4, device=DEVICE), levels=2)
    assert_matches_torch(create_engine("triton"), EveryOperation(3, 5), sites)


def test_many_scans_and_far_cells():
    far = int(keys.MAX_CELLS_ACROSS * keys.MAX_SCALE)
    corners = torch.tensor([[0, 0, 0], [0, 0, far], [0, 1, 0], [far, far, far], [far - 1, far, far]])
    cells = torch.cat([nn.functional.pad(corners, (1, 0), value=scan) for scan in (0, 1, 9, 255)])
    assert_matches_torch(create_engine("triton"), EveryOperation(3, 5), sites_of_cells(cells.to(DEVICE), levels=2))
