"""An engine that is compared with the `torch` engine before a run depends on it."""

import logging
from copy import deepcopy

import torch
from torch import Tensor, nn

from select_lightning.core.sites import Encoding, Sites
from select_lightning.sparse.engine import Engine
from select_lightning.sparse.torch_engine.grid import TorchEngine

COMPARED_SITES = 50_000
"""So that the reference, which needs more memory, always fits."""
FEW_VALUES = 256


class ProvedEngine(Engine):
    """Each kind of pass is compared on its first batch. After an error or a mismatch, `torch` does the rest."""

    def __init__(self, candidate: Engine) -> None:
        self._engine = candidate
        self._proved: set[tuple[bool, bool]] = set()

    @property
    def name(self) -> str:
        return self._engine.name

    def encode(self, network: nn.Module, sites: Sites) -> Encoding:
        kind = network.training, torch.is_grad_enabled()
        if kind not in self._proved and not isinstance(self._engine, TorchEngine):
            self._proved.add(kind)
            first = Sites.of(sites.keys[0][:COMPARED_SITES], sites.inputs[:COMPARED_SITES], len(sites.keys))
            try:
                fault = mismatch(type(self._engine)(), network, first)
            except Exception as error:  # a compiler or a driver fails in any way it likes
                fault = f"it raised {type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
            if fault:
                logging.getLogger(__name__).warning(
                    f"The {self.name} engine failed its check against the torch engine: {fault}. Going on with torch, "
                    "which is slower. Set model.engine to torch to skip the check."
                )
                self._engine = TorchEngine()
        return self._engine.encode(network, sites)


def mismatch(engine: Engine, network: nn.Module, sites: Sites, twin: nn.Module | None = None) -> str | None:
    """What differs by more than twice what bfloat16 does to the reference itself, if anything does.

    No fixed tolerance would serve: rounding flips ReLU gates, which changes the first layers' gradients far more than
    the last ones'. The engine runs `twin`, which is a fresh copy of the network unless one is given.
    """
    device = sites.inputs.device
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        ours = _results(engine, twin or without_dropout(network), sites)
        with torch.autocast(device.type, enabled=False):
            exact = _results(TorchEngine(), without_dropout(network), sites)
        with torch.autocast(device.type, torch.bfloat16):
            rounded = _results(TorchEngine(), without_dropout(network), sites)
    for name, expected in exact.items():
        error, size = float((ours[name] - expected).norm()), float(expected.norm())
        if not error <= 2 * float((rounded[name] - expected).norm()) + 0.01 * size + 1e-6:
            return f"{name} differ by {error / max(size, 1e-6):.0%}"
    return None


def without_dropout(network: nn.Module) -> nn.Module:
    """A copy. Engines order the rows differently, so they would not drop the same values."""
    twin = deepcopy(network)
    for layer in twin.modules():
        if isinstance(layer, nn.Dropout):
            layer.eval()
    return twin


def _results(engine: Engine, network: nn.Module, sites: Sites) -> dict[str, Tensor]:
    encoding = engine.encode(network, sites)
    features = encoding.features.index_select(0, encoding.site_of_point).float()
    results = {"the outputs": [features.detach()], "the running statistics": list(network.buffers())}
    if features.requires_grad:
        pull = torch.randn(features.shape, generator=torch.Generator().manual_seed(0)) / max(len(features), 1) ** 0.5
        weights = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
        with torch.autocast(features.device.type, enabled=False):
            gradients = torch.autograd.grad(
                features, list(weights.values()), pull.to(features.device), materialize_grads=True
            )
        for name, gradient in zip(weights, gradients, strict=True):
            # The rounding in a few values is too erratic to set a bound, so small weights are judged together.
            owner = name if gradient.numel() > FEW_VALUES else "the norms and small layers"
            results.setdefault(f"the gradients of {owner}", []).append(gradient)
    return {name: torch.cat([part.flatten().float() for part in parts]) for name, parts in results.items() if parts}
