"""What auto.yaml and recommended.yaml choose from the data and the device."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any

import torch
from jsonargparse import Namespace

from select_lightning.core.described import flattened
from select_lightning.core.errors import InputError
from select_lightning.data import ActiveDataModule
from select_lightning.datasets import Custom
from select_lightning.datasets.dataset import RETURNS
from select_lightning.geometry.cutting import extent, first_in_cell
from select_lightning.io.run_files import RunFiles
from select_lightning.training import checkpoints

CELLS = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
CELLS_IN_A_PARENT, SAMPLED_SCANS, MOST_POINTS = 1.6, 5, 2_000_000
WIDEST_ROOM, FINEST_OUTDOORS = 30, 0.2
"""In metres. Outdoors, finer cells would see too little of a house or a tree."""
_GRIDS, _SIZES = ("data.shape_cell", "data.voxel_size", "query.voxel_size"), ("model.backbone.width", "data.batch_size")
_OF_OWN_DATA = ("data.dataset.attributes", "data.dataset.intensity_range")


def choices(config: Namespace, data: Callable[[], ActiveDataModule]) -> dict[str, Any]:
    """Weights fit only the inputs that they were trained on, so a run that has some keeps its choices."""
    files, source = RunFiles(config.run_dir.expanduser()), config.model.get("weights_from")
    if config.ckpt_path and files.config.exists():
        before, given = dict(flattened(files.configured())), dict(flattened(config.as_dict()))
        chosen = {key: before.get(key) for key in (*_GRIDS, *_SIZES) if key in before or key == _GRIDS[0]}
        chosen |= {key: before[key] for key in _OF_OWN_DATA if before.get(key) and given.get(key, 0) is None}
    else:
        chosen = _from_data(data(), on_gpu=config.trainer.accelerator != "cpu")
        if source:
            stored = checkpoints.read(Path(source).expanduser())[checkpoints.SECTION].get("config", {})
            chosen["data.shape_cell"] = stored.get("data", {}).get("shape_cell")
    # A network of the user's that takes a fixed number of inputs cannot read them.
    cell = chosen["data.shape_cell"] if "in_channels" in config.model.backbone.get("init_args", {}) else None
    return chosen if config.auto is True else {"data.shape_cell": cell, "model.quick_model": bool(cell)}


def _from_data(data: ActiveDataModule, on_gpu: bool) -> dict[str, Any]:
    """The finest cell at which points form surfaces, and what else the files have that the network could read."""
    data.prepare_data()
    data.index("fit")
    cells, clouds = [], []
    for scan in data.train_scans[:: -(-len(data.train_scans) // SAMPLED_SCANS)]:
        with suppress(InputError, RuntimeError):  # a broken one is named later
            xyz = data.reader.scan(scan).xyz
            xyz = xyz[xyz[:, 0].argsort()[:MOST_POINTS]] if len(xyz) > MOST_POINTS else xyz
            finest = FINEST_OUTDOORS * bool(extent(xyz).max() > WIDEST_ROOM)
            full = (
                edge
                for edge in CELLS
                if edge >= finest
                and first_in_cell(xyz, edge).sum() >= CELLS_IN_A_PARENT * first_in_cell(xyz, 2 * edge).sum()
            )
            cells.append(next(full, CELLS[-1]))
            cloud = data.reader.cloud(scan)
            clouds.append({name for name in ("intensity", "red", *RETURNS) if not cloud.is_blank(name)})
    cell = min(CELLS, key=lambda edge: abs(edge - median(cells or [0.2])))
    chosen: dict[str, Any] = {"data.shape_cell": cell, "data.voxel_size": 2 * cell, "query.voxel_size": cell}
    if isinstance(dataset := data.dataset, Custom) and clouds:
        everywhere = [
            name.replace("red", "rgb")
            for name in ("intensity", "red", *RETURNS)
            if all(name in found for found in clouds)
        ]
        if dataset.arguments.get("attributes") is None:
            chosen["data.dataset.attributes"] = everywhere
        if dataset.intensity_range is None:
            chosen["data.dataset.intensity_range"] = "rank"
    larger = {"model.backbone.width": 1.0, "data.batch_size": 6} if on_gpu and torch.cuda.is_available() else {}
    return chosen | larger
