import os
import shutil
import sys

import pytest
import torch
from helpers import fit
from hypothesis import settings
from playwright.sync_api import sync_playwright

from select_lightning.datasets.simulator import simulate

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# Test processes run side by side, and exact comparisons need one thread count everywhere.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(scope="session", autouse=True)
def caches_stay_in_temporary_folders(tmp_path_factory):
    for name in ("SELECT_LIGHTNING_CACHE", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        os.environ[name] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("WANDB_API_KEY", None)


@pytest.fixture(autouse=True)
def no_seed_left_over(monkeypatch):
    monkeypatch.delenv("PL_GLOBAL_SEED", raising=False)


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    """Six small simulated scans. Tests that change them take `own_root`."""
    folder = tmp_path_factory.mktemp("scans")
    simulate(folder, frames=1, column_step=40)
    return folder


@pytest.fixture
def own_root(root, tmp_path):
    return shutil.copytree(root, tmp_path / "scans")


@pytest.fixture(scope="session")
def finished(root, tmp_path_factory):
    """The folder of an unbroken run with the tests' usual settings."""
    folder = tmp_path_factory.mktemp("finished")
    assert fit(root, folder) == 0
    return folder


@pytest.fixture(scope="module")
def browser():
    """Real Chromium, in which no name resolves."""
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--enable-unsafe-swiftshader"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=flags)
