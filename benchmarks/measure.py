"""What the benchmarks share."""

import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from select_lightning.datasets import SemanticKITTI


def command(*arguments, cwd=None):
    """A command's seconds, and the largest process's peak GB."""
    started = time.perf_counter()
    words = [sys.executable, "-m", "select_lightning", *map(str, arguments)]
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, cwd=cwd)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{' '.join(words)} failed.")
    return time.perf_counter() - started, peak_gb(usage)


def link_scans(source, root, count):
    """Sequence 00 as links, spread evenly over the labelled scans of a download, with poses a metre apart."""
    labels, folder = sorted(SemanticKITTI().open(source.absolute()).sequences.glob("*/labels/*.label")), root / "00"
    for name in ("velodyne", "labels"):
        (folder / name).mkdir(parents=True)
    for frame in range(count):
        label = labels[frame * len(labels) // count]
        (folder / "labels" / f"{frame:06d}.label").symlink_to(label)
        (folder / "velodyne" / f"{frame:06d}.bin").symlink_to(label.parents[1] / "velodyne" / f"{label.stem}.bin")
    (folder / "poses.txt").write_text("".join(f"1 0 0 {frame} 0 1 0 0 0 0 1 0\n" for frame in range(count)))
    (folder / "calib.txt").write_text("Tr: 1 0 0 0 0 1 0 0 0 0 1 0\n")
    return root


def alone(function, *arguments):
    """In a fresh process, so that peak memory is its own and a peer's crash ends only its row."""
    context = get_context("forkserver")
    context.set_forkserver_preload(["select_lightning.cli.fit", "sklearn.cluster"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


def peak_gb(usage):
    return usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
