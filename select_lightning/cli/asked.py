"""A run that waits for people, as the scans that its requests point into."""

from pathlib import Path

from select_lightning.answers.store import AnswerStore
from select_lightning.core.run_files import RunFiles
from select_lightning.datasets.stored import stored_dataset
from select_lightning.labelling.scans import AskedScans


def open_asked(run_dir: Path, root: Path | None) -> AskedScans:
    """Without a `root`, the scans are where they were, or where the config says from here."""
    store, config = AnswerStore.of_run(run_dir), RunFiles(run_dir).configured()
    store.upgrade()
    places = [Path(own).expanduser() for own in (store.fact("root"), config["data"]["root"]) if own]
    dataset = stored_dataset(config)
    reader = dataset.open(root or next(filter(Path.exists, places), places[0]))
    return AskedScans(store, dataset, reader, config["query"]["voxel_size"])
