"""A checkpoint as the model and the data settings that it was trained with."""

from argparse import Namespace
from typing import Any

from select_lightning.cli.experiment import Experiment
from select_lightning.cli.stored import portable
from select_lightning.core.errors import InputError
from select_lightning.runs.folder import stored_config
from select_lightning.runs.settings import flattened
from select_lightning.training import checkpoints

_SHAPING_KEYS = ("data.dataset", "model.backbone")


def open_trained(options: Namespace) -> tuple[Experiment, dict[str, Any]]:
    checkpoint = checkpoints.read(path := options.ckpt_path)
    config = stored_config(checkpoint, path)
    experiment = Experiment(
        options.command, options.settings, {section: portable(config[section]) for section in ("data", "model")}
    )
    used, saved = dict(flattened(experiment.resolved_config())), dict(flattened(config))
    for key in _SHAPING_KEYS:
        if "." in str(saved[key]) and used[key] != saved[key]:
            raise InputError(f"{path} was trained with the class {saved[key]}. To import it, pass --{key} {saved[key]}")
    try:
        experiment.model.on_load_checkpoint(checkpoint)
        experiment.model.load_state_dict(checkpoint["state_dict"])
    except RuntimeError:
        network = ", ".join(f"{key} {value}" for key, value in saved.items() if key.startswith("model.backbone"))
        raise InputError(f"The weights in {path} fit only the network they were trained with: {network}.") from None
    experiment.datamodule.calibrate_as(checkpoint["ActiveDataModule"])
    return experiment, checkpoint
