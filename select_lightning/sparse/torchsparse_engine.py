"""The `torchsparse` engine: the `torch` engine with its convolutions handed to torchsparse 2.x."""

from copy import copy
from typing import Any

import torch
import torchsparse
from torch import Tensor, nn
from torchsparse.nn.functional import conv3d

from select_lightning.core import keys
from select_lightning.core.errors import InputError
from select_lightning.core.sites import Encoding, Sites
from select_lightning.sparse.engine import Engine
from select_lightning.sparse.grid import Features, Kernel, Layer, compute_dtype
from select_lightning.sparse.torch_engine.grid import TorchGrid, finish

# 2.0 puts the scan after x, y and z and keeps coarse coordinates in fine cells. 2.1 does neither.
IS_2_0 = torchsparse.__version__.startswith("2.0")


class TorchsparseEngine(Engine):
    def encode(self, network: nn.Module, sites: Sites) -> Encoding:
        if compute_dtype(sites.inputs) == torch.bfloat16:
            raise InputError("torchsparse has no bfloat16 kernels. Set trainer.precision to 16-mixed or 32.")
        return Encoding(network(sites.inputs, TorchsparseGrid(sites)), sites.site_of_point)


class TorchsparseGrid(TorchGrid):
    """Each level is a stride-1 tensor of its own, in our order. Copies of it share the library's cached tables."""

    def __init__(self, sites: Sites) -> None:
        super().__init__(sites)
        self._levels = [_sparse_tensor(level) for level in sites.keys]
        self._stepped: dict[int, tuple[Any, Tensor]] = {}

    def apply(self, layer: Layer, x: Features, level: int, residual: Features | None = None) -> Features:
        if layer.kernel is Kernel.POINT:
            return super().apply(layer, x, level, residual)
        dtype = compute_dtype(x)
        x, weight = x.to(dtype), layer.weight.to(dtype)
        if layer.kernel is Kernel.CUBE:
            x_fastest = weight.unflatten(0, (3, 3, 3)).transpose(0, 2).flatten(0, 2)
            y = _convolve(self._levels[level], x, x_fastest, kernel_size=3).feats
        elif layer.kernel is Kernel.DOWN:
            coarse = _convolve(self._levels[level], x, weight, kernel_size=2, stride=2)
            our_rows = torch.searchsorted(self.sites.keys[level + 1], _keys_of_stepped(coarse))
            self._stepped[level + 1] = coarse, our_rows
            y = coarse.feats.index_select(0, our_rows.argsort())
        else:
            coarse, our_rows = self._stepped[level]
            y = _convolve(coarse, x.index_select(0, our_rows), weight, kernel_size=2, stride=2, transposed=True).feats
        return finish(layer, y, residual)


def _sparse_tensor(site_keys: Tensor) -> Any:
    scan, cells = keys.scan_of(site_keys)[:, None], keys.unpack(site_keys)
    if IS_2_0:
        return torchsparse.SparseTensor(None, torch.cat([cells, scan], dim=1).int())
    coordinates = torch.cat([scan, cells], dim=1).int()
    # Unless the range is even, a step down drops the sites on its far faces.
    return torchsparse.SparseTensor(None, coordinates, spatial_range=(coordinates.amax(dim=0) // 2 * 2 + 2).tolist())


def _keys_of_stepped(tensor: Any) -> Tensor:
    coordinates = tensor.coords.long()
    scan, cells = (coordinates[:, 3], coordinates[:, :3] // 2) if IS_2_0 else (coordinates[:, 0], coordinates[:, 1:])
    return keys.compose(scan, *cells.unbind(1))


def _convolve(sites: Any, x: Features, weight: Tensor, **shape: int) -> Any:
    tensor = copy(sites)
    tensor.feats = x
    return conv3d(tensor, weight, **shape, **({} if IS_2_0 else {"training": torch.is_grad_enabled()}))
