"""A stand-in for CUDA graphs on a CPU, under the same rules.

A replay repeats the recorded operations and launches on the recorded buffers, and runs no Python of the product.
An operation whose result the host would have to wait for is an error.
"""

from contextlib import contextmanager

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves
from triton.runtime.interpreter import GridExecutor

LAUNCH = GridExecutor.__call__
WAITS = ("_local_scalar_dense", "nonzero", "unique", "masked_select", "bincount", "repeat_interleave", "equal")


class Graph(TorchDispatchMode):
    """Also usable by itself, to check that a piece of code never waits."""

    def __init__(self):
        super().__init__()
        self.steps = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, operation.__name__
        masked = name.startswith("index.") and any(index is not None and index.dtype == torch.bool for index in args[1])
        assert not masked and not any(word in name for word in WAITS), f"{name} waits for the device"
        results = operation(*args, **kwargs)

        def again():
            for kept, new in zip(tree_leaves(results), tree_leaves(operation(*args, **kwargs)), strict=True):
                if isinstance(kept, torch.Tensor) and kept.data_ptr() != new.data_ptr():
                    kept.data.copy_(new)

        self.steps.append(again)
        return results

    def pool(self):
        return None

    def replay(self):
        with torch.no_grad(), _disable_current_modes():
            for step in self.steps:
                step()


def install(monkeypatch):
    capturing = []

    @contextmanager
    def capture(graph, pool=None, capture_error_mode=None):
        capturing.append(graph)
        with graph:
            yield
        capturing.pop()

    def launch(self, *args, **kwargs):
        if capturing:
            capturing[0].steps.append(lambda: LAUNCH(self, *args, **kwargs))
        with _disable_current_modes():
            LAUNCH(self, *args, **kwargs)

    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "graph", capture)
    monkeypatch.setattr(GridExecutor, "__call__", launch)
    monkeypatch.setattr("select_lightning.sparse.triton_engine.engine.can_capture", lambda inputs: True)
