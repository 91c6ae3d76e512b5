"""Driving the sensor down streets and writing what it sees."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from select_lightning.core.errors import InputError, require
from select_lightning.datasets.kitti_layout import SIMULATION_MARK
from select_lightning.datasets.semantic_poss import SemanticPOSS
from select_lightning.datasets.simulator import lidar
from select_lightning.datasets.simulator.shapes import turn
from select_lightning.datasets.simulator.street import street

METRES_PER_FRAME = 12.0


def simulate(folder: Path, frames: int = 6, column_step: int = 3, seed: int = 0) -> int:
    """Write six sequences in SemanticPOSS's layout, and return the number of scans.

    Args:
        folder: A new or empty folder. It gets the whole data set or nothing.
        frames: Scans in each sequence.
        column_step: Fire in every n-th of the sensor's 1,800 columns.
        seed: The same seed gives the same files.
    """
    require(1 <= frames <= 10_000, "frames", frames, "from 1 to 10,000")
    require(1 <= column_step <= 100, "column_step", column_step, "from 1 to 100")
    require(seed >= 0, "seed", seed, "0 or more")
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Choose a new one for the simulated scans.")
    folder.mkdir(parents=True, exist_ok=True)
    names = sorted([*SemanticPOSS.train_split, *SemanticPOSS.val_split])
    with TemporaryDirectory(dir=folder.absolute().parent, prefix=".simulating-") as scratch:
        sequences = Path(scratch, "dataset", "sequences")
        for name in names:
            _write_sequence(sequences / name, frames, column_step, np.random.default_rng([seed, int(name)]))
        (sequences / SIMULATION_MARK).write_text(
            json.dumps({"frames": frames, "column_step": column_step, "seed": seed})
        )
        sequences.parent.rename(folder / "dataset")
    return frames * len(names)


def _write_sequence(folder: Path, frames: int, column_step: int, rng: np.random.Generator) -> None:
    for name in ("velodyne", "labels", "tag"):
        (folder / name).mkdir(parents=True)
    shapes = street(rng, -lidar.MAX_RANGE, frames * METRES_PER_FRAME + lidar.MAX_RANGE)
    centre, reach = np.array([(shape.foot[0], max(shape.size[:2]) + lidar.MAX_RANGE) for shape in shapes]).T
    poses = []
    for frame in range(frames):
        origin, yaw = np.array([frame * METRES_PER_FRAME, rng.uniform(-0.8, 0.8), lidar.HEIGHT]), rng.normal(0, 0.1)
        near = [shapes[index] for index in np.flatnonzero(abs(centre - origin[0]) < reach)]
        sweep = lidar.sweep(near, origin, yaw, column_step, rng)
        sweep.points.tofile(folder / "velodyne" / f"{frame:06d}.bin")
        sweep.raw_ids.tofile(folder / "labels" / f"{frame:06d}.label")
        sweep.returned.tofile(folder / "tag" / f"{frame:06d}.tag")
        poses.append(np.column_stack([turn(yaw), origin]).ravel())
    np.savetxt(folder / "poses.txt", poses, fmt="%.9g")
    # The poses are the sensor's own, so the calibration is the identity.
    (folder / "calib.txt").write_text("Tr: 1 0 0 0 0 1 0 0 0 0 1 0\n")
