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
from select_lightning.training import SegmentationModule

POINTS, PICKS, METRES_PER_UNIT = 15_000, 2_000, 0.01


def write_scene(
    path: Path, module: SegmentationModule, unseen: Scene | None, data: ActiveDataModule, unit: Unit
) -> None:
    """The training scan depends on the data alone, so that every row of a comparison shows the same one."""
    clouds: list[dict[str, Any]] = []

    def add(title: str, scene: Scene) -> NDArray[np.int64]:
        rows = points_in_view(scene.xyz, POINTS, data.dataset)
        clouds.append({"title": f"{title} scan {scene.scan}", "xyz": _axes(scene.xyz[rows])})
        return rows

    training, scan = data.splits["training"], data.train_scans[len(data.train_scans) // 2]
    trained = Scene.of(data.read(scan, training.tiles([scan])[0]), module)
    rows, round_of_label = add("Training", trained), data.labels.rounds_of(scan, trained.rows[trained.labelled])
    queried, first = (_picks(trained.with_labels(kept), unit) for kept in (round_of_label > 0, round_of_label == 0))
    shown = {"Picks": np.full(len(rows), IGNORE)}
    if training.reads_truth:  # training is over, and only the report sees this
        shown["Picks over the truth"] = data.reader.truth(scan).numpy()[trained.rows[rows]]
    shown["Picks over the prediction"] = trained.prediction[rows]
    layers = [
        {"title": title, "cloud": 0, "labels": labels.tolist(), "picks": queried, "first_picks": first}
        for title, labels in shown.items()
    ]
    if unseen:
        rows = add("Validation", unseen)
        for title, labels in {"Truth": unseen.labels, "Prediction": unseen.prediction}.items():
            layers.append({"title": f"{title}, validation scan", "cloud": 1, "labels": labels[rows].tolist()})
    legend = {
        "classes": [*data.classes, "ignore"],
        "colours": css_colours(data.dataset),
    }
    content = {"format_version": 2, "unit": METRES_PER_UNIT, **legend, "clouds": clouds, "layers": layers}
    replace_text(path, json.dumps(content, separators=(",", ":")))


def _picks(scene: Scene, unit: Unit) -> dict[str, Any]:
    centres, labels = scene.picked_voxels(unit)
    kept = np.random.default_rng(0).permutation(len(labels))[:PICKS]
    return {"xyz": _axes(centres[kept]), "labels": labels[kept].tolist()}


def _axes(xyz: NDArray[Any]) -> Any:
    return (xyz.T / METRES_PER_UNIT).round().astype(int).tolist()
