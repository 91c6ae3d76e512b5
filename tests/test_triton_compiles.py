"""The interpreter misses what only the compiler refuses, and knows nothing of shared memory."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton")

KERNELS = {"_find_neighbours", "_link_levels", "_index", "_convolve", "_weight_gradient", "_weighted_sums"}
KERNELS |= {"_normalise", "_sum_gradients", "_input_gradient"}


@pytest.mark.parametrize(("capability", "kilobytes", "product"), [(86, 99, "mma"), (90, 227, "wgmma")])
def test_every_kernel_compiles_and_fits(capability, kilobytes, product):
    command = [sys.executable, Path(__file__).with_name("compile_kernels.py"), str(capability)]
    result = subprocess.run(command, env={**os.environ, "TRITON_INTERPRET": "0"}, stdout=subprocess.PIPE, check=True)
    kernels = json.loads(result.stdout)
    assert {kernel["name"] for kernel in kernels} == KERNELS
    assert max(kernel["shared"] for kernel in kernels) <= kilobytes * 1024
    for name in ("_convolve", "_weight_gradient"):
        assert any({product, "cp.async"} <= set(kernel["uses"]) for kernel in kernels if kernel["name"] == name)
