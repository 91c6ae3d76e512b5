"""Running several fits, each in a process of its own, on the devices that are free."""

import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from select_lightning.core.errors import require
from select_lightning.core.processes import start_module


@dataclass(frozen=True)
class Job:
    name: str
    arguments: list[str]
    log: Path


def slots(gpus: int, devices: int, jobs: int | None) -> list[dict[str, str]]:
    """The environment of each run that may go at once. Each needs `devices` of the visible `gpus`."""
    if not gpus:
        threads = os.environ.get("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // ((jobs or 1) * devices))))
        return [{"OMP_NUM_THREADS": threads}] * jobs if jobs and jobs > 1 else [{}]
    require(devices <= gpus, "trainer.devices", devices, f"at most the {gpus} visible")
    names = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")
    shares = [",".join(names[start : start + devices]) for start in range(0, gpus - devices + 1, devices)]
    return [{"CUDA_VISIBLE_DEVICES": shares[number % len(shares)]} for number in range(jobs or len(shares))]


def run_all(jobs: Sequence[Job], environments: Sequence[dict[str, str]]) -> Iterator[tuple[Job, int | None]]:
    """Yields each job with None as it starts, and with its exit status as it ends."""
    waiting, running = list(jobs), dict[int, tuple[Job, subprocess.Popen[bytes]]]()
    with ExitStack() as children:  # leaving it closes their input, which ends them
        while waiting or running:
            for slot, environment in enumerate(environments):
                if slot in running and (status := running[slot][1].poll()) is not None:
                    job, process = running.pop(slot)
                    process.__exit__(None, None, None)
                    yield job, status
                if slot not in running and waiting:
                    job = waiting.pop(0)
                    process = start_module(["select_lightning", "fit", *job.arguments], job.log, environment)
                    running[slot] = job, children.enter_context(process)
                    yield job, None
            time.sleep(0.1)
