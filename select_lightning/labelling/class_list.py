"""Adding and renaming a run's classes from the page."""

from pathlib import Path
from typing import Any

import yaml

from select_lightning.core.described import build
from select_lightning.core.errors import InputError
from select_lightning.datasets import Custom, Dataset
from select_lightning.io.files import replace_text
from select_lightning.io.run_files import RunFiles
from select_lightning.labels.answers.store import AnswerStore

USER_CODES = 64
"""Where LAS's codes for one's own classes start."""


def with_class(config: dict[str, Any], name: str, label: int | None) -> Dataset:
    """Renames the class `label` in a config, or adds one at the end. Refuses a name that cannot be used."""
    described = config["data"]["dataset"]
    if not isinstance(dataset := build(described), Custom):
        raise InputError(f"The classes of {type(dataset).__name__} are fixed. Only those of your own data can change.")
    names, ids = dataset.classes, list(dataset.raw_ids.values())
    if label is None:
        taken = {*(code for codes in ids for code in codes), *(described["init_args"].get("ignore") or ())}
        names, ids = [*names, name], [*ids, [min(set(range(USER_CODES, USER_CODES + len(taken) + 1)) - taken)]]
    elif dataset.has_labels and not dataset.has_ids:
        raise InputError("The scans' own labels may use this name. Rename it in the run's config.yaml.")
    else:
        names[label] = name
    Custom(names)
    described["init_args"]["classes"] = dict(zip(names, ids, strict=True)) if dataset.has_ids else names
    changed: Dataset = build(described)
    return changed


def store_classes(files: RunFiles, config: dict[str, Any], dataset: Dataset) -> None:
    """The config comes first: after a crash in between, the trainer brings the store up to it."""
    replace_text(files.config, yaml.safe_dump(config, sort_keys=False))
    store = AnswerStore(files.answers)
    store.describe(dataset.classes, store.checksums(), Path(store.fact("root")))
