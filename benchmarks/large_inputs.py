"""Indexing, nuScenes' tables and predict, each on a small and a large made-up input."""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

import laspy
import numpy as np
from measure import command, link_scans

from select_lightning import ActiveDataModule
from select_lightning.datasets.nuscenes_tables import key_frames
from select_lightning.datasets.simulator import simulate
from select_lightning.io import cache


def timed(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def tables(folder, frames):
    """As many rows for each key frame as v1.0-trainval has, and about as long."""
    folder.mkdir()
    count, motion = 77 * frames, {"translation": [411.3039349, 1180.8903791, 0.0], "rotation": [0.572, 0.0, 0.0, -0.82]}

    def sample_data(row):
        tokens = dict.fromkeys(("token", "ego_pose_token", "prev", "next", "log"), f"{row:032x}")
        name = f"samples/LIDAR_TOP/n015-2018-07-24-11-22-45+0800__LIDAR_TOP__{row:016d}.pcd.bin"
        links = {"sample_token": "0" * 32, "calibrated_sensor_token": "0" * 32}
        return {**tokens, **links, "filename": name, "timestamp": row, "is_key_frame": row % 77 == 0}

    for name, rows in {
        "scene": [{"token": "s", "name": "scene-0001"}],
        "sample": [{"token": "0" * 32, "scene_token": "s"}],
        "calibrated_sensor": [{"token": "0" * 32, **motion}],
        "ego_pose": ({"token": f"{row:032x}", "timestamp": row, **motion} for row in range(count)),
        "sample_data": map(sample_data, range(count)),
    }.items():
        with (folder / f"{name}.json").open("w") as stream:
            stream.writelines(("," if number else "[") + json.dumps(row) for number, row in enumerate(rows))
            stream.write("]")
    return sum(path.stat().st_size for path in folder.iterdir()) / 1e9


def survey_tile(path, points):
    """Rolling ground in UTM coordinates at 400 points a square metre, so that most have a site of their own."""
    rng, data = np.random.default_rng(0), laspy.create(point_format=6)
    x, y = rng.uniform(0, (points / 400) ** 0.5, (2, points))
    data.header.offsets, data.header.scales = [512_000, 5_403_000, 0], [0.001] * 3
    data.x, data.y, data.z = 512_000 + x, 5_403_000 + y, 300 + np.sin(x / 9) + rng.normal(0, 0.05, points)
    data.intensity = rng.integers(0, 255, points)
    data.write(path)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="of every input")
    parser.add_argument("--width", type=float, default=1, help="of the network that predicts")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ[cache.VARIABLE] = str(scratch / "cache")
        simulate(scratch / "few", frames=1, column_step=60)
        for scans in (int(options.scale * size) for size in (3_000, 30_000)):
            root = link_scans(scratch / "few", scratch / f"{scans}", scans)
            seconds = timed(ActiveDataModule(root, train_split=[0], val_split=[]).setup, "fit")
            print(f"Index {scans:,} scans: {seconds:.2f} s")

        size = tables(scratch / "tables", int(options.scale * 34_149))
        first = timed(key_frames, scratch / "tables")
        cache._digest.cache_clear()  # as in a new process
        again = timed(key_frames, scratch / "tables")
        print(f"nuScenes tables of {size:.2f} GB: {first:.1f} s, then {again:.1f} s ({first / again:.0f}x)")

        settings = f"--model.backbone.width={options.width}", "--trainer.max_steps=1", "--wandb.mode=disabled"
        command("fit", "--config=poss.yaml", "--data.root=few", "--run_dir=run", *settings, cwd=scratch)
        for points in (int(options.scale * size) for size in (1e6, 1e7)):
            survey_tile(scratch / "tile.las", points)
            places = "--ckpt_path=run/checkpoints/last.ckpt", "--input=tile.las", "--output=out"
            seconds, peak = command("predict", *places, cwd=scratch)
            print(f"Predict {points:,} points: {seconds:.0f} s, peak {peak:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
