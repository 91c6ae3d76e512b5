"""Times select-lightning beside each installed peer on the same scans, and prints ratios and peak memory."""

import argparse
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import loop
import steps
import torch
from measure import alone, link_scans
from rich.console import Console
from rich.table import Table
from workload import Workload

from select_lightning.datasets.simulator import simulate


def main():
    on_gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--root", type=Path, help="a SemanticKITTI download; simulated scans without one")
    parser.add_argument("--width", type=float, default=1.0, help="of the network")
    parser.add_argument("--voxel_size", type=float, default=0.05, help="in metres")
    parser.add_argument("--batch_size", type=int, default=4 if on_gpu else 1, help="scans")
    parser.add_argument("--batches", type=int, default=8 if on_gpu else 2, help="that are timed")
    parser.add_argument("--repeats", type=int, default=3, help="the contenders take turns, and the median counts")
    parser.add_argument("--loop_scans", type=int, default=400 if on_gpu else 8, help="in an epoch and a query")
    parser.add_argument("--parts", nargs="+", default=["inference", "training", "loop"], help="what to measure")
    settings = parser.parse_args()

    with TemporaryDirectory() as scratch:
        if settings.root is None:
            simulate(Path(scratch, "simulated"), column_step=1)
        root = link_scans(settings.root or Path(scratch, "simulated"), Path(scratch, "links"), settings.loop_scans)
        device = torch.device("cuda", 0) if on_gpu else torch.device("cpu")
        workload = Workload(root, not settings.root, device, settings.width, settings.voxel_size, settings.batch_size)
        hardware = torch.cuda.get_device_name() if on_gpu else f"{torch.get_num_threads()} CPU threads"
        print(f"{hardware}, torch {torch.__version__}, {'simulated' if workload.simulated else 'SemanticKITTI'} scans")
        print(f"Width {settings.width}, {settings.voxel_size} m grid, {settings.batch_size} in a batch")
        for part in ("inference", "training"):
            if part in settings.parts:
                compare(part, workload, settings.batches, settings.repeats)
        if "loop" in settings.parts:
            if not on_gpu:
                workload = replace(workload, width=settings.width / 4, voxel_size=4 * settings.voxel_size)
            share, multiple = alone(loop.measure, workload)
            print(f"At width {workload.width} and {workload.voxel_size} m, on {settings.loop_scans} scans:")
            print(f"  a fit epoch from files runs at {share:.0%} of the bare step rate")
            print(f"  a SELECT query takes {multiple:.2f} times an inference pass")


def compare(part, workload, batches, repeats):
    peers = steps.installed_peers(workload.device)
    results, failures = {name: [] for name in [*peers, *steps.OURS]}, {}
    for name in list(results) * repeats:
        try:
            if name not in failures:
                results[name].append(alone(steps.measure, name, part == "training", workload, batches))
        except Exception as error:
            if name in steps.OURS:
                raise
            failures[name] = str(error).partition("\n")[0]
    seconds = {name: median(time for time, _ in runs) for name, runs in results.items() if name not in failures}
    best_peer = min((seconds[name] for name in peers if name in seconds), default=None)
    table = Table(part.capitalize(), "ms", "Range", "Speed against the best peer", "Peak GB", box=None)
    for name, typical in seconds.items():
        times, peaks = zip(*results[name], strict=True)
        spread, ratio = f"{1e3 * min(times):.0f}-{1e3 * max(times):.0f}", best_peer and f"{best_peer / typical:.2f}x"
        table.add_row(name, f"{1e3 * typical:.1f}", spread, ratio or "no peer ran", f"{max(peaks) / 1e9:.2f}")
    Console(width=120).print(table)
    for name, reason in failures.items():
        print(f" {name} failed: {reason}")


if __name__ == "__main__":
    main()
