"""An accelerator that computes on the CPU, and raises where CUDA would. It cannot be unplugged, so run it as a script.

Arguments: a JSON list of command lines, each of which must succeed on it.
"""

import json
import sys
from dataclasses import replace
from functools import partial

import torch
from lightning.pytorch.accelerators import CPUAccelerator
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch.utils import backend_registration
from torch.utils._pytree import tree_leaves, tree_map

from select_lightning.cli.main import main
from select_lightning.data import staging
from select_lightning.training import requirements

aten = torch.ops.aten
NAME = "pretend"
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
CROSSING = (aten.copy_, aten._to_copy, aten._has_compatible_shallow_copy_type)
FACTORIES = ("empty", "empty_strided", "arange", "zeros", "ones", "full", "rand", "randn", "scalar_tensor", "eye")


class DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = values.shape, values.stride(), values.storage_offset()
        tensor = torch.Tensor._make_wrapper_subclass(cls, *layout, dtype=values.dtype, device=f"{NAME}:0")
        tensor.on_host = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return run_on_host(operation, *args, **kwargs or {})

    # torch implements these by reading or writing a tensor's memory, which this one does not have.
    def tolist(self):
        return self.on_host.tolist()

    def new_tensor(self, data, dtype=None):
        return torch.tensor(data, dtype=dtype or self.dtype, device=self.device)

    def __getitem__(self, index):
        return super().__getitem__(lists_as_tensors(index))

    def __setitem__(self, index, value):
        super().__setitem__(lists_as_tensors(index), torch.as_tensor(value, dtype=self.dtype))

    def __deepcopy__(self, memo):
        copy = self.detach().clone().requires_grad_(self.requires_grad)
        copy._is_param = isinstance(self, torch.nn.Parameter)
        return copy

    def __reduce_ex__(self, protocol):
        return self.on_host.__reduce_ex__(protocol)


def lists_as_tensors(index):
    if isinstance(index, tuple):
        return tuple(map(lists_as_tensors, index))
    return torch.tensor(index) if isinstance(index, list) else index


def refuse_as_cuda_does(operation, args, kwargs):
    kind, tensors = operation.overloadpacket, [t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor)]
    on_host = [t for t in tensors if not isinstance(t, DeviceTensor) and t.dim() > 0]
    if kind in INDEXING and isinstance(args[0], DeviceTensor):  # the indices may be on the host
        on_host = [t for t in on_host if all(t is not index for index in args[1])]
    if on_host and kind not in CROSSING and any(isinstance(t, DeviceTensor) for t in tensors):
        raise RuntimeError(f"{operation} got tensors from two devices")
    if kwargs.get("generator") is not None:
        raise RuntimeError(f"{operation} got a CPU generator")
    weighted = kind is aten.bincount and len(args) > 1 and args[1] is not None
    if weighted or kind in (aten.histc, aten.put_) or operation is aten.median.dim:
        raise RuntimeError(f"{operation} is refused under trainer.deterministic")


def run_on_host(operation, *args, **kwargs):
    refuse_as_cuda_does(operation, args, kwargs)
    stays = torch.device(kwargs.get("device") or NAME).type == NAME
    given = {id(t.on_host): t for t in tree_leaves((args, kwargs)) if isinstance(t, DeviceTensor)}
    plain_args, plain_kwargs = tree_map(lambda t: t.on_host if isinstance(t, DeviceTensor) else t, (args, kwargs))
    results = operation(*plain_args, **plain_kwargs | ({"device": "cpu"} if "device" in kwargs else {}))
    if operation.overloadpacket is aten.copy_:
        return args[0]

    def placed(result):
        if operation._schema.is_mutable and id(result) in given:
            return given[id(result)]
        return DeviceTensor(result) if stays and isinstance(result, torch.Tensor) else result

    return tree_map(placed, results)


def plug_in():
    class Backend(backend_registration._DummyBackendModule):
        def get_amp_supported_dtype(self):
            return [torch.bfloat16]

    backend_registration._setup_privateuseone_for_python_backend(NAME, Backend())
    library = torch.library.Library("aten", "IMPL")
    for factory in (getattr(aten, name) for name in FACTORIES):
        for overload in {"default", "memory_format", "start", "start_step"} & set(factory.overloads()):
            library.impl(operation := getattr(factory, overload), partial(run_on_host, operation), "PrivateUse1")
    tensor, require, fork_rng = torch.tensor, requirements.require, torch.random.fork_rng
    torch.tensor = lambda *args, device=None, **kwargs: tensor(*args, **kwargs).to(device or "cpu")
    torch.autograd.set_multithreading_enabled(False)
    torch.accelerator.is_available = lambda: False
    torch.accelerator.current_accelerator = lambda *args, **kwargs: None
    torch.random.fork_rng = lambda devices, **kwargs: fork_rng([], device_type="cuda")
    torch.optim.Optimizer._accelerator_graph_capture_health_check = lambda self: None

    SingleDeviceStrategy.root_device = property(lambda self: torch.device(NAME, 0), lambda self, device: None)
    CPUAccelerator.setup_device = lambda self, device: None
    requirements.require = lambda holds, key, *rest: require(holds or key == "trainer.accelerator", key, *rest)
    staging.stage = lambda batch, device: replace(moved := batch.to(device), sites=staging.sites_of(moved))
    return library


if __name__ == "__main__":
    registered = plug_in()
    for words in json.loads(sys.argv[1]):
        assert main(words) == 0, words
