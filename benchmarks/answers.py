"""The answer store with millions of painted points, and export and import at three sizes."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
from large_inputs import survey_tile, timed
from measure import command

from select_lightning.labels.answers.merging import Labels
from select_lightning.labels.answers.store import AnswerStore


def project(folder, points, requests):
    (folder / "scans").mkdir(parents=True)
    survey_tile(folder / "scans" / "tile.las", points)
    dataset = {"class_path": "Custom", "init_args": {"classes": ["ground", "building", "pole"]}}
    data = {"dataset": dataset, "root": str(folder / "scans"), "voxel_size": 0.2}
    config = {"data": data, "query": {"oracle": "human", "per_scan": requests}, "wandb": {"mode": "disabled"}}
    command("fit", "--config", json.dumps(config), "--run_dir", folder / "run")
    return AnswerStore.of_run(folder / "run")


def main():
    rng = np.random.default_rng(0)
    for points in (1_000_000, 3_000_000, 10_000_000):
        with tempfile.TemporaryDirectory() as name:
            store = project(folder := Path(name), points, requests := points // 10_000)
            store.paint(Labels("tile", np.arange(points), rng.integers(0, 3, points)), "painter")
            seen, stroke = store.request(1).labels, rng.choice(points, 1000, replace=False)
            seconds = {
                "status": command("status", folder / "run")[0],
                "an answer": timed(store.answer, 1, seen, 0 * seen, "person"),
                "a stroke all over the file": timed(store.paint, Labels("tile", stroke, 0 * stroke), "person"),
                "its undo": timed(store.undo, "person"),
            }
            size = store.path.stat().st_size / 1e6
            for kind in ("csv", "ply", "las", "point_labeler"):
                started = time.perf_counter()
                command("export", folder / "run", "--all", "--format", kind, "--output", folder / kind)
                seconds[f"export {kind}"] = time.perf_counter() - started
                seconds[f"import {kind}"] = command("import", folder / "run", "--input", folder / kind)[0]
            print(f"{points:,} labelled points and {requests:,} requests take {size:.1f} MB. Seconds:")
            print("  " + ", ".join(f"{job} {value:.2g}" for job, value in seconds.items()), flush=True)


if __name__ == "__main__":
    main()
