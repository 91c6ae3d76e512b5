"""From command-line arguments to a model, data, query and Trainer. The constructors are the config's schema."""

import logging
import os
import warnings
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal

import torch
import yaml
from jsonargparse import ArgumentError, Namespace
from lightning.fabric.plugins.environments.slurm import SLURMEnvironment
from lightning.fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, Trainer, seed_everything
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.cli import LightningArgumentParser, LRSchedulerTypeTuple, instantiate_class

from select_lightning.active import ActiveQueryCallback
from select_lightning.cli.auto import choices
from select_lightning.cli.config_file import listed
from select_lightning.cli.parser import Arguments
from select_lightning.cli.schema import CHOICES, GROUPS, first_fault
from select_lightning.core.described import build
from select_lightning.core.errors import InputError, require
from select_lightning.data import ActiveDataModule, Augmentation
from select_lightning.models.backbone import LIDAR_INPUTS
from select_lightning.runs.terminal import Terminal
from select_lightning.runs.wandb_mirror import WandbSettings
from select_lightning.sparse.choice import AMPERE
from select_lightning.training import SegmentationModule
from select_lightning.training.checkpoints import AtomicCheckpointIO
from select_lightning.training.requirements import require_supported

TRAINER_DEFAULTS = {
    "max_epochs": 60,
    "devices": 1,
    "logger": False,
    "num_sanity_val_steps": 0,  # the first read has already checked every validation scan
    "enable_model_summary": False,
    "log_every_n_steps": 50,
}
_SETTLED = {
    "data.propagate_over": None,
    "model.class_weights": "none",
    "model.mean_teacher": False,
    "model.generator": False,
}
"""On the command line nothing is left open: a strategy's own values are among the arguments."""


class Experiment:
    """Parses and builds; the commands decide what runs."""

    def __init__(self, command: str, arguments: list[str], stored: dict[str, Any] | None = None) -> None:
        """`stored` is a checkpoint's config, which the arguments override."""
        for name in ("lightning.pytorch", "lightning.fabric"):
            logging.getLogger(name).setLevel(logging.WARNING)
        warnings.filterwarnings("ignore", ".*LeafSpec.*")  # Lightning's own use of a deprecated torch class
        warnings.filterwarnings("ignore", "(?s).*(v5.0.0|JSONARGPARSE_DEPRECATION)")  # a release that we exclude
        given = Arguments(arguments, stored)
        self.parser = _parser_for(command, given.model_class)
        self.config = config = self._parsed(given)
        self.chosen: dict[str, Any] = {}
        """By auto.yaml."""
        if config.auto:
            self.chosen = choices(config, lambda: _data_of(config))
            given.choose(self.chosen)
            self.config = config = self._parsed(given)
        require(
            0 <= config.seed_everything < 2**32, "seed_everything", config.seed_everything, "from 0 to 4,294,967,295"
        )
        seed_everything(config.seed_everything, workers=True, verbose=False)

        self.datamodule = _data_of(config)
        if "reads_shape" in config.model:
            config.model.reads_shape = bool(config.data.shape_cell)
        if (backbone := config.model.backbone.get("init_args", {})).get("in_channels") == LIDAR_INPUTS:
            backbone["in_channels"] = self.datamodule.in_channels  # the default follows the data
        self.model: SegmentationModule = given.model_class(classes=self.datamodule.classes, **_built(config.model))
        if config.optimizer:
            self.model.make_optimizer = partial(instantiate_class, init=config.optimizer.as_dict())
        if config.lr_scheduler:
            self.model.make_scheduler = partial(instantiate_class, init=config.lr_scheduler.as_dict())
        self.query, self.wandb = ActiveQueryCallback(**_built(config.query)), WandbSettings(**_built(config.wandb))
        self.terminal = Terminal(bars=config.trainer.enable_progress_bar is not False)
        self.datamodule.progress = self.query.progress = self.terminal.progress

    def _parsed(self, given: Arguments) -> Namespace:
        try:
            return self.parser.parse_args(given.words)
        except ArgumentError as error:
            raise InputError(
                first_fault(given.settings, self.parser.prog) or " ".join(str(error).split())[:400]
            ) from None

    def resolved_config(self) -> dict[str, Any]:
        """Every setting as plain values. Given back as --config, it describes the same run."""
        config: dict[str, Any] = yaml.safe_load(self.parser.dump(self.config, skip_unset=False))
        config["data"] |= {"train_split": self.datamodule.train_split, "val_split": self.datamodule.val_split}
        config["model"] = {key: path for key, path in self.model.settings.items() if key == "class_path"} | config[
            "model"
        ]
        return {key: config.get(key) for key in ("run_dir", "seed_everything", *GROUPS, "optimizer", "lr_scheduler")}

    def build_trainer(self, callbacks: list[Callback]) -> Trainer:
        settings = _built(self.config.trainer)
        if settings["accelerator"] == "auto":  # Lightning's choice would include Apple's GPU, which has no float64
            settings["accelerator"] = "cuda" if torch.cuda.is_available() else "cpu"
        if settings["precision"] is None and settings["accelerator"] != "cpu":
            # bfloat16 needs no loss scaling, which would make the host wait in every step.
            has_bfloat16 = torch.cuda.is_available() and torch.cuda.get_device_capability() >= AMPERE
            settings["precision"] = "bf16-mixed" if has_bfloat16 and self.model.engine != "torchsparse" else "16-mixed"
        if not self.datamodule.val_split:
            settings["limit_val_batches"] = 0
        plugins = listed(settings["plugins"])
        if SLURMEnvironment.detect() and not TorchElasticEnvironment.detect() and not plugins:
            # Its requeueing would save in the middle of an epoch, and then resume from that file unasked.
            plugins = [SLURMEnvironment(auto_requeue=False)]
        settings |= {
            "callbacks": [*callbacks, *listed(settings["callbacks"])],
            "plugins": [AtomicCheckpointIO(), *plugins],
            "default_root_dir": settings["default_root_dir"] or self.config.run_dir,
            "enable_progress_bar": False,
            "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in callbacks),
        }
        try:
            trainer = Trainer(**settings)
        except (MisconfigurationException, ValueError) as error:
            raise InputError(f"The trainer settings are not usable: {error}") from None
        if (launched := int(os.environ.get("WORLD_SIZE", os.environ.get("SLURM_STEP_NUM_TASKS", 1)))) > 1:
            expected = f"{launched}, the number of processes that were launched"
            require(
                trainer.world_size == launched, "trainer.devices times trainer.num_nodes", trainer.world_size, expected
            )
        require_supported(self.model, trainer, self.datamodule)
        if not trainer.is_global_zero:
            self.terminal.mute()
        return trainer


def _parser_for(command: str, model_class: type) -> LightningArgumentParser:
    parser = LightningArgumentParser(
        prog=f"select-lightning {command}", description="Settings", allow_abbrev=False, exit_on_error=False
    )
    parser.add_argument("-c", "--config", action="config", help="A preset or a file. Later ones override earlier ones.")
    parser.add_argument("--run_dir", type=Path, default=Path("runs", "default"), help="The folder for the run.")
    parser.add_argument("--ckpt_path", type=str | None, help="A checkpoint file, or 'last' for the run folder's.")
    parser.add_argument("--seed_everything", type=int, default=0, help="Governs the weights, the order and every pick.")
    parser.add_argument(
        "--auto", type=bool | Literal["inputs"], default=False, help="Choose the inputs and the grid from the data."
    )
    for key, kind in (GROUPS | {"model": model_class}).items():
        parser.add_class_arguments(kind, key, skip={"classes"}, instantiate=False, fail_untyped=False, sub_configs=True)
    parser.add_optimizer_args((torch.optim.Optimizer,))
    parser.add_lr_scheduler_args(LRSchedulerTypeTuple)
    parser.set_defaults({key: {"class_path": default.__name__} for key, (_, default) in CHOICES.items()})
    defaults = {**_SETTLED, **{f"trainer.{name}": value for name, value in TRAINER_DEFAULTS.items()}}
    parser.set_defaults({key: value for key, value in defaults.items() if key in parser.get_defaults()})
    return parser


def _built(group: Namespace) -> dict[str, Any]:
    arguments: dict[str, Any] = build(group.as_dict(), resolve_name)
    return arguments


def _data_of(config: Namespace) -> ActiveDataModule:
    data = _built(config.data)
    data["augmentation"] = Augmentation(**data["augmentation"])
    return ActiveDataModule(**data)
