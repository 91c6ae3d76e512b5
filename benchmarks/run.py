"""Times select-lightning beside each installed peer on the same scans, and prints ratios and peak memory."""

import argparse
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
from select_lightning.sparse import resolve_engine
from select_lightning.sparse.numba_engine.microkernels import HAS_BFLOAT16, UNIT

SIZES = [(1.0, 0.05), (0.5, 0.1), (0.25, 0.2)]


def main():
    on_gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--root", type=Path, help="a SemanticKITTI download; simulated scans without one")
    parser.add_argument("--width", type=float, help="of the network; a CPU times three sizes if unset")
    parser.add_argument("--voxel_size", type=float, help="in metres")
    parser.add_argument("--backbones", nargs="+", default=list(steps.BACKBONES), help="the peers run MinkNet")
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
        hardware = (
            torch.cuda.get_device_name() if on_gpu else f"{torch.get_num_threads()} CPU threads, {UNIT.name} code"
        )
        print(f"{hardware}, torch {torch.__version__}, {'SemanticKITTI' if settings.root else 'simulated'} scans")
        is_chosen = on_gpu or settings.width or settings.voxel_size
        for width, grid in [(settings.width or 1.0, settings.voxel_size or 0.05)] if is_chosen else SIZES:
            workload = Workload(root, not settings.root, device, width, grid, settings.batch_size)
            print(f"Width {width}, {grid} m grid, {settings.batch_size} in a batch")
            for part in settings.parts:
                if part != "loop":
                    compare(part, workload, settings)
        if "loop" in settings.parts:
            share, multiple = alone(loop.measure, workload)
            print(f"At width {workload.width} and {workload.voxel_size} m, on {settings.loop_scans} scans:")
            print(f"  a fit epoch from files runs at {share:.0%} of the bare step rate")
            print(f"  a SELECT query takes {multiple:.2f} times an inference pass")


def compare(part, workload, settings):
    peers = [(name, "MinkNet") for name in steps.installed_peers(workload.device)]
    fastest = resolve_engine("auto", workload.device)
    engines = dict.fromkeys(["torch", fastest, *[steps.HALVED] * (fastest == "numba" and HAS_BFLOAT16)])
    results = {row: [] for row in [*peers, *((name, own) for own in settings.backbones for name in engines)]}
    failures = {}
    for row in list(results) * settings.repeats:
        try:
            if row not in failures:
                results[row].append(alone(steps.measure, *row, part == "training", workload, settings.batches))
        except Exception as error:
            if row not in peers:
                raise
            failures[row] = str(error).partition("\n")[0]
    seconds = {row: median(time for time, _ in runs) for row, runs in results.items() if row not in failures}
    best_peer = min((seconds[row] for row in peers if row in seconds), default=None)
    table = Table(part.capitalize(), "ms", "Range", "Against the best peer", "Against torch", "Peak GB", box=None)
    for row, typical in seconds.items():
        times, peaks = zip(*results[row], strict=True)
        spread, others = f"{1e3 * min(times):.0f}-{1e3 * max(times):.0f}", (best_peer, seconds.get(("torch", row[1])))
        ratios = (f"{other / typical:.2f}x" if other else "none ran" for other in others)
        table.add_row(", ".join(row), f"{1e3 * typical:.1f}", spread, *ratios, f"{max(peaks) / 1e9:.2f}")
    Console(width=120).print(table)
    for (name, _), reason in failures.items():
        print(f" {name} failed: {reason}")


if __name__ == "__main__":
    main()
