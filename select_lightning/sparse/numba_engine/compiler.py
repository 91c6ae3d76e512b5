"""How kernels are compiled, kept on disk, and spread over threads."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import torch
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    return _compile(function, parallel=False)


def parallel(function: F) -> F:
    """For a kernel with a `prange` loop."""
    return _compile(function, parallel=True)


def _compile(function: F, parallel: bool) -> F:
    chosen, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _cache_folder()
    try:
        # Of fast maths, only fused multiply-adds: sums keep their order, and NaN still reaches the loss.
        kernel: F = numba.njit(function, parallel=parallel, cache=True, fastmath={"contract"}, error_model="numpy")
    finally:
        numba.config.CACHE_DIR = chosen
    return kernel


@cache
def _cache_folder() -> str:
    """Numba notices a change only in a kernel's own file, so the folder is named after all the files."""
    here = Path(__file__).parent
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(here.glob("*.py")))).hexdigest()
    return str(Path(numba.config.CACHE_DIR or here / "__pycache__", digest[:12]))


def use_threads() -> None:
    """As many as torch uses, so that OMP_NUM_THREADS and DDP's share of the cores hold for both."""
    wanted = torch.get_num_threads()
    numba.set_num_threads(min(wanted, numba.config.NUMBA_NUM_THREADS))
    if torch.get_num_threads() != wanted:  # they share OpenMP, whose count Numba overwrites as it starts
        torch.set_num_threads(wanted)


@intrinsic
def next_task(context: Any, counter: Any) -> Any:
    """Threads take tasks as they finish, so one that shares its core with a loader holds up no other."""

    def emit(context: Any, build: Any, signature: Any, arguments: Any) -> Any:
        address = context.make_array(signature.args[0])(context, build, arguments[0]).data
        return build.atomic_rmw("add", address, context.get_constant(numba.int64, 1), "monotonic")

    return numba.int64(counter), emit
