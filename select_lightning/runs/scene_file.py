"""A few thousand points of two scans, kept in the run folder for the report's 3D view."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from select_lightning.core.scan import IGNORE
from select_lightning.data import ActiveDataModule
from select_lightning.datasets.colours import css_colours
from select_lightning.geometry import Unit
from select_lightning.io.files import replace_text
from select_lightning.runs.scene import Scene, points_in_view

POINTS, PICKS, METRES_PER_UNIT = 15_000, 2_000, 0.01


def write_scene(path: Path, trained: Scene, unseen: Scene | None, data: ActiveDataModule, unit: Unit) -> None:
    clouds: list[dict[str, Any]] = []

    def add(title: str, scene: Scene) -> NDArray[np.int64]:
        rows = points_in_view(scene.xyz, POINTS, data.dataset)
        clouds.append({"title": f"{title} scan {scene.scan}", "xyz": _axes(scene.xyz[rows])})
        return rows

    rows, (centres, labels) = add("Training", trained), trained.picked_voxels(unit)
    picks = {"picks": {"xyz": _axes(centres[:PICKS]), "labels": labels[:PICKS].tolist()}} if len(labels) else {}
    layers = [{"title": "Picks", "cloud": 0, "labels": [IGNORE] * len(rows), **picks}] if picks else []
    layers.append(
        {"title": "Prediction, training scan", "cloud": 0, "labels": trained.prediction[rows].tolist(), **picks}
    )
    if unseen:
        rows = add("Validation", unseen)
        for title, shown in {"Truth": unseen.labels, "Prediction": unseen.prediction}.items():
            layers.append({"title": f"{title}, validation scan", "cloud": 1, "labels": shown[rows].tolist()})
    legend = {
        "classes": [*data.classes, "ignore"],
        "colours": css_colours(data.dataset),
    }
    content = {"format_version": 1, "unit": METRES_PER_UNIT, **legend, "clouds": clouds, "layers": layers}
    replace_text(path, json.dumps(content, separators=(",", ":")))


def _axes(xyz: NDArray[Any]) -> Any:
    return (xyz.T / METRES_PER_UNIT).round().astype(int).tolist()
