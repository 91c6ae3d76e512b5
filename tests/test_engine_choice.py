from importlib.util import find_spec

import pytest
import torch
from dense import random_cells, sites_of_cells
from engines import DEVICE, EveryOperation, assert_matches_torch, with_random_norms
from helpers import error_of, fit

from select_lightning.core.errors import InputError
from select_lightning.models import SPVCNN, MinkNet
from select_lightning.sparse import choice, create_engine, resolve_engine

GPU = torch.device("cuda", 0)


@pytest.fixture
def gpu(monkeypatch):
    """Sets up an imaginary GPU."""
    triton = pytest.importorskip("triton")

    def plug_in(capability, compiler=True):
        class Driver:
            @property
            def active(self):
                if not compiler:
                    raise RuntimeError("Failed to find C compiler")
                return self

            def get_current_target(self):
                return None

        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
        monkeypatch.setattr(triton.runtime, "driver", Driver())
        choice._triton_obstacle.cache_clear()

    yield plug_in
    choice._triton_obstacle.cache_clear()
    torch.use_deterministic_algorithms(False)


def test_auto_is_triton_on_a_recent_gpu_and_numba_on_a_cpu(gpu):
    gpu((8, 6))
    assert (resolve_engine("auto", GPU), resolve_engine("auto", torch.device("cpu"))) == ("triton", "numba")
    with pytest.raises(InputError, match="only on a CPU"):
        resolve_engine("numba", GPU)


@pytest.mark.parametrize(
    ("capability", "compiler", "deterministic", "reason"),
    [
        ((7, 5), True, False, "capability 8.0"),
        ((9, 0), False, False, "C compiler"),
        ((9, 0), True, True, "deterministic"),
    ],
)
def test_where_triton_cannot_run_auto_falls_back_and_its_name_is_refused(
    gpu, capability, compiler, deterministic, reason
):
    gpu(capability, compiler)
    torch.use_deterministic_algorithms(deterministic)
    assert resolve_engine("auto", GPU) == "torch"
    with pytest.raises(InputError, match=reason):
        resolve_engine("triton", GPU)


@pytest.mark.skipif(find_spec("torchsparse") is not None, reason="torchsparse is installed")
def test_choosing_torchsparse_without_it_says_how_to_get_it(root, tmp_path, capsys):
    assert "github.com/mit-han-lab/torchsparse" in error_of(fit(root, tmp_path, "--model.engine=torchsparse"), capsys)


@pytest.mark.skipif(choice.obstacle("torchsparse", torch.device(DEVICE)) is not None, reason="needs torchsparse")
@pytest.mark.parametrize(
    "network", [EveryOperation(5, 19), MinkNet(0.25), SPVCNN(0.25)], ids=lambda n: type(n).__name__
)
def test_torchsparse_matches_torch(network):
    torch.manual_seed(0)
    sites = sites_of_cells(random_cells(0, 33, 0.03).to(DEVICE))
    tolerance = 0.02 if DEVICE == "cuda" else 2e-3  # it multiplies in TF32 there
    assert_matches_torch(create_engine("torchsparse"), with_random_norms(network), sites, tolerance=tolerance)
    with torch.no_grad():
        assert_matches_torch(create_engine("torchsparse"), network.eval(), sites, tolerance=tolerance)
