"""A data set from a stored config. That may come from anyone, so no class outside this package is imported."""

from typing import Any

from select_lightning import datasets
from select_lightning.core.errors import InputError


def stored_dataset(config: dict[str, Any]) -> datasets.Dataset:
    described = config["data"]["dataset"]
    if (name := described["class_path"].removeprefix("select_lightning.datasets.")) not in datasets.__all__:
        raise InputError(f"The run's data set is the class {name}, which this command does not import.")
    dataset: datasets.Dataset = getattr(datasets, name)(**described.get("init_args", {}))
    return dataset
