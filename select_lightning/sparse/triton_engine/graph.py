"""A network's forward and backward passes, neighbour tables included, as two CUDA graphs."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from select_lightning.core.sites import Sites
from select_lightning.sparse.grid import Features
from select_lightning.sparse.triton_engine.grid import padded, run


class CapturedStep:
    """Replays on any sites that fit its capacities.

    To autograd it is one function of the parameters, so gradient scaling, accumulation and DDP's hooks work as usual.
    """

    def __init__(self, network: nn.Module, sites: Sites, capacities: Sequence[int]) -> None:
        self._sites = padded(sites, capacities)
        trained = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
        self._parameters = list(trained.values())
        # Aliases: the parameters' own autograd nodes belong to a stream that the capture may not touch.
        aliases = {name: weight.detach().requires_grad_() for name, weight in trained.items()}
        statistics = [buffer.clone() for buffer in network.buffers()]

        # Kernels cannot be compiled during a capture, so one pass runs first. It must leave no trace.
        with torch.random.fork_rng([sites.inputs.device] if sites.inputs.is_cuda else []):
            features, _ = run(network, self._sites, aliases)
            self._d_features = torch.zeros_like(features)
            torch.autograd.grad(features, list(aliases.values()), self._d_features)
            del features
            aliases = {name: weight.detach().requires_grad_() for name, weight in trained.items()}

            self._forward, self._backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
            # thread_local: the loader's thread may pin memory meanwhile.
            with torch.cuda.graph(self._forward, capture_error_mode="thread_local"):
                features, self._row_of_site = run(network, self._sites, aliases)
            with torch.cuda.graph(self._backward, self._forward.pool(), capture_error_mode="thread_local"):
                gradients = torch.autograd.grad(features, list(aliases.values()), self._d_features)
                self._gradients = torch.cat([gradient.flatten() for gradient in gradients])
        self._features = features.detach()
        self._replays = 0
        for buffer, before in zip(network.buffers(), statistics, strict=True):
            buffer.copy_(before)

    def __call__(self, sites: Sites) -> tuple[Features, Tensor]:
        """Both results are overwritten by the next call."""
        for buffer, values in zip(self._sites.per_site, sites.per_site, strict=True):
            buffer[: len(values)].copy_(values)
        return _Replay.apply(self, len(sites.inputs), *self._parameters), self._row_of_site  # type: ignore[no-untyped-call]

    def replay_forward(self, rows: int) -> tuple[Features, int]:
        self._forward.replay()
        self._replays += 1
        return self._features[:rows].detach(), self._replays

    def replay_backward(self, d_features: Features, replay: int) -> list[Tensor]:
        if replay != self._replays:
            raise RuntimeError("A captured training pass was overwritten by another before its backward pass.")
        self._d_features[: len(d_features)].copy_(d_features)
        self._backward.replay()
        self._replays += 1  # the backward graph has reused the activations' memory
        # A copy, because autograd may keep these as `.grad` while the next replay writes the originals.
        parts = self._gradients.clone().split([weight.numel() for weight in self._parameters])
        return [part.view_as(weight) for part, weight in zip(parts, self._parameters, strict=True)]


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, step: CapturedStep, rows: int, *parameters: Tensor) -> Features:
        ctx.step = step
        features, ctx.replay = step.replay_forward(rows)
        return features

    @staticmethod
    def backward(ctx: Any, d_features: Features) -> tuple[Tensor | None, ...]:
        return None, None, *ctx.step.replay_backward(d_features, ctx.replay)
