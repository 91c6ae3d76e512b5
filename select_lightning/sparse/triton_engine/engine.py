"""Runs training passes as CUDA graphs, and all others kernel by kernel."""

from torch import Tensor, is_grad_enabled, nn

from select_lightning.core.sites import Encoding, Sites
from select_lightning.sparse.engine import Engine
from select_lightning.sparse.grid import compute_dtype
from select_lightning.sparse.triton_engine.block_sizes import whole_tiles
from select_lightning.sparse.triton_engine.graph import CapturedStep
from select_lightning.sparse.triton_engine.grid import padded, run

HEADROOM = 1.15
"""Capacities exceed the batch that set them by this factor, so that a run captures only a few times."""


def can_capture(inputs: Tensor) -> bool:
    return inputs.is_cuda


class TritonEngine(Engine):
    def __init__(self) -> None:
        self.capacities: list[int] = []
        self._step: CapturedStep | None = None
        self._captured_for: object = None

    def encode(self, network: nn.Module, sites: Sites) -> Encoding:
        counts = [len(level) for level in sites.keys]
        if network.training and is_grad_enabled() and can_capture(sites.inputs) and _has_weights_to_train(network):
            features, row_of_site = self._step_for(network, sites, counts)(sites)
        else:
            features, row_of_site = run(network, padded(sites, [whole_tiles(count) for count in counts]))
        return Encoding(features[: counts[0]], row_of_site[sites.site_of_point].long())

    def _step_for(self, network: nn.Module, sites: Sites, counts: list[int]) -> CapturedStep:
        """The host knows the counts before anything runs, so a batch that is too large never loses a row."""
        capacities = self.capacities or [0] * len(counts)
        outgrown = any(count > capacity for count, capacity in zip(counts, capacities, strict=True))
        # A graph has the addresses, the precision and the modes of its capture built in.
        weights = [(weight.data_ptr(), weight.requires_grad) for weight in network.parameters()]
        built_in = compute_dtype(sites.inputs), weights, [layer.training for layer in network.modules()]
        if self._step is None or outgrown or built_in != self._captured_for:
            self._step = None  # frees its memory first
            wanted = [whole_tiles(int(HEADROOM * count)) for count in counts]
            self.capacities = list(map(max, wanted, capacities))
            self._step, self._captured_for = CapturedStep(network, sites, self.capacities), built_in
        return self._step


def _has_weights_to_train(network: nn.Module) -> bool:
    return any(weight.requires_grad for weight in network.parameters())
