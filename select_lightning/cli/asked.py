"""A run that waits for people, as the scans that its requests point into."""

from pathlib import Path

from select_lightning.core.described import build
from select_lightning.io.run_files import RunFiles
from select_lightning.labelling.scans import ProjectScans
from select_lightning.labels.answers.store import AnswerStore


def open_project(run_dir: Path, root: Path | None) -> ProjectScans:
    """Without a `root`, the scans are where they were, or where the config says from here."""
    store, config = AnswerStore.of_run(run_dir), RunFiles(run_dir).configured()
    store.upgrade()
    places = [Path(place).expanduser() for place in (store.fact("root"), config["data"]["root"]) if place]
    dataset = build(config["data"]["dataset"])
    reader = dataset.open(root or next(filter(Path.exists, places), places[0]))
    return ProjectScans(store, dataset, reader, config["query"]["voxel_size"])
