"""A run that waits for people, as the scans that its requests point into."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from select_lightning.answers.store import AnswerStore
from select_lightning.core.run_files import RunFiles

if TYPE_CHECKING:
    from select_lightning.labelling.scans import AskedScans


def run_parser(command: str, description: str) -> argparse.ArgumentParser:

    parser = argparse.ArgumentParser(f"select-lightning {command}", description=description, allow_abbrev=False)
    parser.add_argument("run_dir", type=Path, metavar="RUN_DIR")
    parser.add_argument("--data.root", dest="root", type=Path, metavar="DIR", help="where the scans are now")
    return parser


def open_asked(run_dir: Path, root: Path | None) -> "AskedScans":
    store = AnswerStore.of_run(run_dir)
    # Only now, so that --help and a wrong folder do not wait for torch.
    from select_lightning.cli.stored import stored_dataset
    from select_lightning.labelling.scans import AskedScans

    config = RunFiles(store.path.parent).configured()
    dataset, places = (
        stored_dataset(config),
        [Path(own).expanduser() for own in (root, store.fact("root"), config["data"]["root"]) if own],
    )
    reader = dataset.open(places[0] if root else next(filter(Path.exists, places), places[0]))
    return AskedScans(store, dataset, reader, config["query"]["voxel_size"])
