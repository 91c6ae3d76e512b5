"""Sparse-convolution engines behind one interface."""

from select_lightning.sparse.choice import EngineName, create_engine, engine_for, resolve_engine
from select_lightning.sparse.engine import Engine
from select_lightning.sparse.grid import Grid

__all__ = ["Engine", "EngineName", "Grid", "create_engine", "engine_for", "resolve_engine"]
