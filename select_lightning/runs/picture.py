"""Scans seen from above: truth, prediction and picks after a run, and the data before one."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from select_lightning.core.scan import IGNORE
from select_lightning.data import ActiveDataModule
from select_lightning.data.split import Reading
from select_lightning.datasets.colours import class_colours
from select_lightning.geometry import Unit
from select_lightning.io.cloud import RGB
from select_lightning.io.files import replacing
from select_lightning.runs.scene import Scene, points_in_view

DRAWN_POINTS, LEGEND_CLASSES = 200_000, 60
_names_are_text = rc_context({"text.parse_math": False})


@_names_are_text
def draw_picture(path: Path, trained: Scene, unseen: Scene | None, data: ActiveDataModule, unit: Unit) -> None:
    colours = class_colours(data.dataset)
    figure, panels = _figure(3 if data.val_scans else 1, data)
    if unseen:
        for panel, (name, labels) in zip(
            panels, {"Truth": unseen.labels, "Prediction": unseen.prediction}.items(), strict=False
        ):
            _draw_cloud(panel, f"{name}: validation scan {_short(unseen.scan)}", unseen.xyz, colours[labels], data)

    centres, labels = trained.picked_voxels(unit)
    title = f"Picks: {len(centres):,} voxels, {len(trained.labelled):,} points\nof training scan {_short(trained.scan)}"
    _draw_cloud(panels[-1], title, trained.xyz, colours[np.full(len(trained.xyz), IGNORE)], data, centres)
    panels[-1].scatter(centres[:, 0], centres[:, 1], s=45, c=colours[labels], edgecolors="black", linewidths=0.7)
    _save(
        figure,
        path,
        data,
        f"{len(data.labels) or data.train_points:,} of {data.train_points:,} training points labelled",
    )


@_names_are_text
def draw_scan(path: Path, reading: Reading, data: ActiveDataModule) -> None:
    """What the network will be given, beside the labels. A wrong column or unit shows here at once."""
    scan, names = reading.tiles[0], list(data.dataset.attributes)
    xyz, attributes = scan.xyz.numpy(), scan.attributes.numpy()
    shown = {"Height": _shaded(xyz[:, 2])}
    if set(RGB) <= set(names):
        shown["Colour"] = attributes[:, [names.index(name) for name in RGB]].clip(0, 1)
    elif names:
        shown[names[0].capitalize()] = _shaded(attributes[:, 0])
    if reading.truth is not None:
        shown["Labels"] = class_colours(data.dataset)[reading.truth[scan.rows].numpy()]
    figure, panels = _figure(len(shown), data, legend=reading.truth is not None)
    for panel, (title, colours) in zip(panels, shown.items(), strict=True):
        _draw_cloud(panel, title, xyz, colours, data)
    _save(figure, path, data, f"training scan {reading.summary.tiles[0].name}, {len(xyz):,} points")


def _figure(panels: int, data: ActiveDataModule, legend: bool = True) -> tuple[Figure, list[Axes]]:
    names = [*data.classes, "ignore"]
    rows = math.ceil(len(names) / (5 * panels)) if legend and len(names) <= LEGEND_CLASSES else 0
    figure = Figure(figsize=(max(6 * panels, 9), 6.6 + 0.3 * rows), layout="constrained")
    if rows:
        keys = [Line2D([], [], marker="o", linestyle="", color=tuple(colour)) for colour in class_colours(data.dataset)]
        figure.legend(keys, names, loc="outside lower center", ncols=math.ceil(len(names) / rows), frameon=False)
    return figure, list(figure.subplots(1, panels, squeeze=False)[0])


def _draw_cloud(
    axes: Axes,
    title: str,
    xyz: NDArray[np.float32],
    colours: NDArray[Any],
    data: ActiveDataModule,
    in_view: NDArray[np.float64] | None = None,
) -> None:
    shown = points_in_view(xyz, DRAWN_POINTS, data.dataset)
    upwards = shown[xyz[shown, 2].argsort()]
    corners = np.quantile(xyz[shown, :2], (0.02, 0.98), axis=0)
    corners = corners if in_view is None else np.vstack([corners, in_view[:, :2]])
    (x, y), reach = (corners.min(axis=0) + corners.max(axis=0)) / 2, 0.56 * np.ptp(corners, axis=0).max() or 1
    axes.scatter(xyz[upwards, 0], xyz[upwards, 1], s=min(5, 150_000 / len(shown)), c=colours[upwards], linewidths=0)
    axes.set(title=title, xlim=(x - reach, x + reach), ylim=(y - reach, y + reach), xlabel="metres", aspect="equal")


def _shaded(values: NDArray[np.float32]) -> NDArray[Any]:
    low, high = np.quantile(values, (0.01, 0.99))
    return np.asarray(colormaps["viridis"]((values - low) / (high - low or 1)))


def _short(name: str) -> str:
    return name if len(name) <= 24 else f"{name[:23]}\N{HORIZONTAL ELLIPSIS}"


def _save(figure: Figure, path: Path, data: ActiveDataModule, title: str) -> None:
    figure.suptitle(f"{'Simulated scans' if data.reader.simulated else type(data.dataset).__name__}, {title}")
    with replacing(path) as stream:
        figure.savefig(stream, format="png", dpi=90)
