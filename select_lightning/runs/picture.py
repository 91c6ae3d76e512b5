"""Truth, prediction and picks, seen from above."""

import math
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from select_lightning.core.files import replacing
from select_lightning.core.scan import IGNORE
from select_lightning.runs.scene import Scene, class_colours
from select_lightning.training import ActiveDataModule, SegmentationModule


def draw_picture(path: Path, module: SegmentationModule, data: ActiveDataModule, voxel_size: float) -> None:
    colours = class_colours(data.dataset)
    panel_count = 3 if data.val_scans else 1
    legend_rows = math.ceil(len(colours) / (5 * panel_count))
    figure = Figure(figsize=(18 if data.val_scans else 9, 6.6 + 0.3 * legend_rows), layout="constrained")
    panels = figure.subplots(1, panel_count, squeeze=False)[0]
    if data.val_scans:
        unseen = Scene.of(data.val_scans[len(data.val_scans) // 2], module, data)
        _draw_cloud(panels[0], f"Truth: validation scan {unseen.scan}", unseen.xyz, colours[unseen.labels])
        _draw_cloud(panels[1], f"Prediction: validation scan {unseen.scan}", unseen.xyz, colours[unseen.prediction])

    trained = Scene.most_labelled(module, data)
    centres, labels = trained.picked_voxels(voxel_size)
    title = f"Picks: {len(centres):,} voxels, {len(trained.labelled):,} points of training scan {trained.scan}"
    _draw_cloud(panels[-1], title, trained.xyz, colours[np.full(len(trained.xyz), IGNORE)], abs(centres[:, :2]).max())
    panels[-1].scatter(centres[:, 0], centres[:, 1], s=45, c=colours[labels], edgecolors="black", linewidths=0.7)

    names = [*data.classes, "ignore"]
    keys = [Line2D([], [], marker="o", linestyle="", color=tuple(colour)) for colour in colours]
    figure.legend(keys, names, loc="outside lower center", ncols=math.ceil(len(names) / legend_rows), frameon=False)
    source = "Simulated scans" if data.reader.simulated else type(data.dataset).__name__
    figure.suptitle(f"{source}, {len(data.labels):,} of {data.train_points:,} training points labelled")
    with replacing(path) as stream:
        figure.savefig(stream, format="png", dpi=90)


def _draw_cloud(
    axes: Axes, title: str, xyz: NDArray[np.float32], colours: NDArray[np.float64], show: float = 0
) -> None:
    """`show` is a distance from the sensor that must stay in view."""
    upwards = xyz[:, 2].argsort()
    reach = max(float(np.quantile(abs(xyz[:, :2]).max(axis=1), 0.93)), show) + 1
    axes.scatter(xyz[upwards, 0], xyz[upwards, 1], s=min(5, 150_000 / len(xyz)), c=colours[upwards], linewidths=0)
    axes.set(title=title, xlim=(-reach, reach), ylim=(-reach, reach), xlabel="metres", aspect="equal")
