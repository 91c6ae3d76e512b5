"""Which engine a `model.engine` setting stands for, on a given device."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Literal, TypeAlias

import torch

from select_lightning.core.errors import InputError
from select_lightning.sparse.engine import Engine
from select_lightning.sparse.proof import ProvedEngine

EngineName: TypeAlias = Literal["auto", "torch", "numba", "triton", "torchsparse"]

AMPERE = (8, 0)
FASTEST = {"cpu": "numba", "cuda": "triton"}
_CLASSES = {
    "torch": ("torch_engine.grid", "TorchEngine"),
    "numba": ("numba_engine.grid", "NumbaEngine"),
    "triton": ("triton_engine.engine", "TritonEngine"),
    "torchsparse": ("torchsparse_engine", "TorchsparseEngine"),
}


def resolve_engine(name: EngineName, device: torch.device, spare_rows: bool = True) -> str:
    """Refuses an engine that was asked for by name and cannot run."""
    if name == "auto":
        fastest = FASTEST.get(device.type, "torch")
        return "torch" if obstacle(fastest, device, spare_rows) else fastest
    if reason := obstacle(name, device, spare_rows):
        raise InputError(f"model.engine is {name}, but {reason}. Set model.engine to auto to run without it.")
    return name


def create_engine(resolved: str) -> Engine:
    module, name = _CLASSES[resolved]
    engine: Engine = getattr(import_module(f"{__package__}.{module}"), name)()
    return engine


def engine_for(name: EngineName, device: torch.device, spare_rows: bool = True) -> Engine:
    """`auto` trusts the GPU kernels only once they have matched the reference on this machine."""
    engine = create_engine(resolve_engine(name, device, spare_rows))
    return ProvedEngine(engine) if name == "auto" and engine.name == "triton" else engine


def obstacle(name: str, device: torch.device, spare_rows: bool = True) -> str | None:
    """Why an engine cannot run, if it cannot. `spare_rows` is whether the backbone tolerates those."""
    if name == "triton" and not spare_rows:
        return "the backbone does not set tolerates_spare_rows"
    if name == "torch":
        return None
    if name == "numba":
        return None if device.type == "cpu" else "it runs only on a CPU"
    if name == "torchsparse" and not find_spec("torchsparse"):
        return (
            "torchsparse is not installed. It is not on PyPI: build 2.x from https://github.com/mit-han-lab/torchsparse"
        )
    if torch.are_deterministic_algorithms_enabled():
        return "its sums have no fixed order, which trainer.deterministic forbids"
    return _triton_obstacle(device) if name == "triton" else _torchsparse_obstacle(device)


@cache
def _triton_obstacle(device: torch.device) -> str | None:
    if not find_spec("triton"):
        return "Triton is not installed; it comes with torch's CUDA builds for Linux"
    triton = import_module("triton")
    if device.type != "cuda":
        return None if triton.knobs.runtime.interpret else "it needs a CUDA device"
    if torch.version.hip or torch.cuda.get_device_capability(device) < AMPERE:
        return "it needs an NVIDIA GPU of compute capability 8.0 or newer"
    try:
        triton.runtime.driver.active.get_current_target()
    except Exception as error:  # Triton builds a launcher here, and each missing tool fails in its own way
        return f"Triton could not start; it needs a C compiler and Python's headers ({type(error).__name__})"
    return None


@cache
def _torchsparse_obstacle(device: torch.device) -> str | None:
    if device.type != "cuda":
        return "it needs a CUDA device"
    try:
        version = import_module("torchsparse").__version__
    except Exception as error:  # a build for another torch fails in many ways
        return f"torchsparse fails to import; build it for this torch ({error})"
    return None if version.startswith("2.") else f"torchsparse is at {version}, and 2.x is needed"
