"""Compiles every kernel of a training step and of inference without a GPU. Arguments: CAPABILITY [whole]"""

import json
import sys

import torch
import triton
from dense import random_cells, sites_of_cells
from engines import EveryOperation
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from select_lightning.models import SPVCNN
from select_lightning.sparse import create_engine

capability = int(sys.argv[1])
compiled, launch = {}, JITFunction.run


class AbsentGpu:
    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", capability, 32)


def compile_only(self, *args, grid, warmup, **kwargs):
    kernel = launch(self, *args, grid=grid, warmup=True, **kwargs)
    features = [name for name in ("mma", "wgmma", "cp.async") if name in kernel.asm["ptx"]]
    compiled[kernel.hash] = {"name": self.fn.__name__, "shared": kernel.metadata.shared, "uses": features}
    for argument in args:  # torch indexes with what the kernel would have written
        if isinstance(argument, torch.Tensor) and argument.dtype == torch.int32 and argument.dim() == 2:
            argument.zero_()


triton.runtime.driver.set_active(AbsentGpu())
JITFunction.run = compile_only

engine, sites = create_engine("triton"), sites_of_cells(random_cells(0, 8, 0.2))
# The widest tiles of each kind, which need the most shared memory, and channels that fill no tile.
networks = [
    (EveryOperation(192, 128), torch.bfloat16),
    (EveryOperation(5, 19), torch.float16),
    (EveryOperation(64, 64), torch.float32),
]
if sys.argv[2:] == ["whole"]:
    networks = [(SPVCNN(), torch.bfloat16)]  # it launches all that MinkNet does
for network, dtype in networks:
    with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
        engine.encode(network, sites).features.sum().backward()
        with torch.no_grad():
            engine.encode(network.eval(), sites)
print(json.dumps(list(compiled.values())))
