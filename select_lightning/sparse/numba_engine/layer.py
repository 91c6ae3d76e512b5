"""A whole layer: one pass over its output in inference, and two forward and two backward in training."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from select_lightning.sparse.grid import Features, Layer, compute_dtype
from select_lightning.sparse.numba_engine import conv, norm
from select_lightning.sparse.numba_engine.arrays import Floats, empty, floats
from select_lightning.sparse.numba_engine.pairs import Pairs


def infer(layer: Layer, x: Features, residual: Features | None, pairs: Pairs) -> Features:
    affine = _affine(layer, *_running_moments(layer))
    y = conv.convolve(floats(x), floats(layer.weight), pairs, _is_halved(x), affine, _flat(residual), layer.relu)
    return torch.from_numpy(y)


def train(layer: Layer, x: Features, residual: Features | None, pairs: Pairs, reverse: Pairs) -> Features:
    weights = layer.weight, layer.norm.weight, layer.norm.bias, layer.bias
    y: Tensor = _Layer.apply(x, residual, *weights, layer, pairs, reverse)  # type: ignore[no-untyped-call]
    return y


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Features, residual: Features | None, weight: Tensor, gamma: Tensor, beta: Tensor,
        bias: Tensor | None, layer: Layer, pairs: Pairs, reverse: Pairs,
    ) -> Features:  # fmt: skip
        ctx.halved = _is_halved(x)
        z, sums = conv.convolve_with_moments(floats(x), floats(weight), pairs, ctx.halved)
        ctx.uses_batch = layer.norm.training and len(z) > 1
        ctx.mean, ctx.inverse = _batch_moments(layer, sums, len(z)) if ctx.uses_batch else _running_moments(layer)
        affine, y = _affine(layer, ctx.mean, ctx.inverse), empty(*z.shape)
        norm.normalise(z.reshape(-1), norm.repeated(affine), _flat(residual), layer.relu, y.reshape(-1))
        ctx.scale, ctx.relu, ctx.pairs, ctx.reverse = affine[0], layer.relu, pairs, reverse
        ctx.save_for_backward(x, weight, torch.from_numpy(z), output := torch.from_numpy(y))
        return output

    @staticmethod
    def backward(ctx: Any, dy: Features) -> tuple[Tensor | None, ...]:
        x, weight, z, y = map(floats, ctx.saved_tensors)
        needs_x, needs_residual, needs_weight, _, _, needs_bias, *_ = ctx.needs_input_grad
        mean, floor = norm.repeated(ctx.mean[None])[0], np.float32(0 if ctx.relu else -np.inf)
        sums = np.zeros((-(-z.size // (norm.RUNS_IN_A_TASK * len(mean))), 2, z.shape[1]))
        flat = _flat(dy), y.reshape(-1), z.reshape(-1)
        norm.gradient_sums(*flat, mean, floor, sums)
        d_beta, moment = sums.sum(axis=0).astype(np.float32)
        d_gamma = moment * ctx.inverse

        # Where the batch gave the mean and the variance, every row also moves those.
        pull = -ctx.scale * (ctx.uses_batch / max(len(z), 1))
        terms = np.array([ctx.scale, ctx.mean, pull * d_gamma * ctx.inverse, pull * d_beta])
        dz, gated = empty(*z.shape), empty(len(z) * needs_residual, z.shape[1])
        norm.through_norm(*flat, floor, norm.repeated(terms), gated.reshape(-1), dz.reshape(-1))
        gradients = (
            conv.input_gradient(dz, weight, ctx.reverse, ctx.halved) if needs_x else None,
            gated if needs_residual else None,
            conv.weight_gradient(x, dz, ctx.pairs, ctx.halved) if needs_weight else None,
            d_gamma,
            d_beta,
            d_beta * ctx.scale * (not ctx.uses_batch) if needs_bias else None,
        )
        return *(None if values is None else torch.from_numpy(values) for values in gradients), None, None, None


def _is_halved(x: Features) -> bool:
    return compute_dtype(x) == torch.bfloat16


def _flat(rows: Features | None) -> Floats:
    return conv.NOTHING if rows is None else floats(rows).reshape(-1)


def _affine(layer: Layer, mean: Floats, inverse: Floats) -> Floats:
    scale = floats(layer.norm.weight) * inverse
    return np.array([scale, floats(layer.norm.bias) - mean * scale])


def _running_moments(layer: Layer) -> tuple[Floats, Floats]:
    """The mean of the convolution without its bias, and 1 over the standard deviation."""
    assert layer.norm.running_mean is not None and layer.norm.running_var is not None
    mean = floats(layer.norm.running_mean) - (0 if layer.bias is None else floats(layer.bias))
    return mean, 1 / np.sqrt(floats(layer.norm.running_var) + layer.norm.eps)


def _batch_moments(layer: Layer, sums: Any, rows: int) -> tuple[Floats, Floats]:
    """The same for this batch, towards which the running statistics move."""
    statistics, momentum = (layer.norm.running_mean, layer.norm.running_var), layer.norm.momentum
    mean = sums[0] / rows
    variance = np.maximum(sums[1] / rows - mean * mean, 0)
    seen = mean + (0 if layer.bias is None else floats(layer.bias)), variance * (rows / (rows - 1))
    for running, value in zip(statistics, seen, strict=True):
        assert running is not None and momentum is not None
        running.lerp_(torch.from_numpy(value).to(running.dtype), momentum)
    return mean.astype(np.float32), (1 / np.sqrt(variance + layer.norm.eps)).astype(np.float32)
