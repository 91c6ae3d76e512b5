"""One page that needs nothing else to open."""

import json
from base64 import b64encode
from dataclasses import asdict
from importlib.resources import files
from itertools import cycle
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from select_lightning.core.errors import InputError
from select_lightning.io.files import replace_text
from select_lightning.reports.comparison import Comparison
from select_lightning.reports.exports import EXPORTS, shown
from select_lightning.reports.groups import Group

_COLOURS = (
    "#1f6fc5", "#e5700b", "#1e9150", "#c8323c", "#8559c0", "#8c564b", "#d6479f", "#0e9aa7", "#8a8f00", "#30384a",
    "#6fb1f0", "#f0b040", "#7bcf7b", "#f08f8f", "#c0a5e8", "#c49c94", "#005f56", "#999999", "#ff1f5b", "#5d3a9b",
)  # fmt: skip


def write_report(comparison: Comparison, folder: Path, name: str) -> Path:
    """Writes the page, and the table beside it."""
    exports = {suffix: write(comparison) for suffix, write in EXPORTS.items()}
    colours = [colour for colour, _ in zip(cycle(_COLOURS), comparison.groups)]
    pages = Environment(loader=PackageLoader(__package__, "page"), autoescape=True, undefined=StrictUndefined)
    page = pages.get_template("report.html").render(
        comparison=comparison,
        rows=list(zip(comparison.groups, colours, strict=True)),
        shown=shown,
        series=[_series(group, colour, comparison) for group, colour in zip(comparison.groups, colours, strict=True)],
        downloads={suffix: b64encode(text.encode()).decode() for suffix, text in exports.items()},
        plotly=files("plotly").joinpath("package_data", "plotly.min.js").read_text(encoding="utf-8"),
    )
    for suffix, text in {**exports, "html": page}.items():
        replace_text(folder / f"{name}.{suffix}", text)
    return folder / f"{name}.html"


def _series(group: Group, colour: str, comparison: Comparison) -> dict[str, Any]:
    numbers = range(max(len(run.rounds) for run in group.runs))
    curve = [
        {"round": number, "points": points.mean, "answers": answers.mean, **asdict(score)}
        for number in numbers
        if (score := group.at("score", number))
        and (points := group.at("total_points", number))
        and (answers := group.at("answers", number))
    ]
    scene = next((run.files.scene for run in group.runs if run.files.scene.exists()), None)
    try:
        views = scene and json.loads(scene.read_bytes())
    except ValueError:
        raise InputError(f"{scene} is damaged. Remove it, or resume the run to write it again.") from None
    return {
        "name": group.name,
        "colour": colour,
        "ceiling": group.is_ceiling,
        "curve": curve,
        "scene": views,
        "iou": [(iou := group.iou(name)) and iou.mean for name in comparison.classes],
        "comparable": [group.test is not None and group.test == other.test for other in comparison.groups],
        "gains": [(gain := group.gain_over(other)) and gain._asdict() for other in comparison.groups],
    }
