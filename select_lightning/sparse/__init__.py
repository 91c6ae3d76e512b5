"""Sparse-convolution engines behind one interface."""

from typing import Literal, TypeAlias

from select_lightning.sparse.grid import Grid
from select_lightning.sparse.torch_grid import TorchGrid

__all__ = ["ENGINES", "EngineName", "Grid", "TorchGrid", "resolve_engine"]

EngineName: TypeAlias = Literal["auto", "torch"]

ENGINES: dict[str, type[Grid]] = {"torch": TorchGrid}


def resolve_engine(name: EngineName) -> str:
    """The engine that a `model.engine` setting stands for."""
    return "torch" if name == "auto" else name
