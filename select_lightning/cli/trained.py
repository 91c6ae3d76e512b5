"""A checkpoint as the model and the data settings that it was trained with."""

from argparse import Namespace
from typing import Any

from select_lightning.cli.experiment import Experiment
from select_lightning.training import checkpoints
from select_lightning.training.loading import load_weights


def open_trained(options: Namespace) -> tuple[Experiment, dict[str, Any]]:
    checkpoint = checkpoints.read(path := options.ckpt_path)
    experiment = Experiment(options.command, options.settings, checkpoints.config_of(checkpoint, path))
    load_weights(experiment.model, checkpoint, path)
    experiment.datamodule.calibrate_as(checkpoint["ActiveDataModule"])
    return experiment, checkpoint
