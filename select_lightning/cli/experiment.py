"""From command-line arguments to a model, data, query and Trainer. The constructors are the config's schema."""

import logging
import os
import warnings
from pathlib import Path
from typing import Any

import torch
import yaml
from lightning.fabric.plugins.environments.slurm import SLURMEnvironment
from lightning.fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.cli import ArgsType, LightningArgumentParser, LightningCLI

from select_lightning.active import ActiveQueryCallback
from select_lightning.cli.config_file import listed
from select_lightning.cli.parser import CHOICES, explain, parse
from select_lightning.core.errors import InputError, require
from select_lightning.models.backbone import LIDAR_INPUTS
from select_lightning.runs.terminal import Terminal
from select_lightning.runs.wandb_mirror import WandbSettings
from select_lightning.sparse.choice import AMPERE
from select_lightning.training import ActiveDataModule, SegmentationModule
from select_lightning.training.checkpoints import AtomicCheckpointIO

TRAINER_DEFAULTS = {
    "max_epochs": 60,
    "devices": 1,
    "logger": False,
    "num_sanity_val_steps": 0,  # the survey has already read every validation scan
    "enable_model_summary": False,
    "log_every_n_steps": 50,
}


class Experiment(LightningCLI):
    """Parses and builds; the commands decide what runs."""

    model: SegmentationModule
    datamodule: ActiveDataModule

    def __init__(self, command: str, arguments: list[str], base: dict[str, Any] | None = None) -> None:
        """`base` is a config that the arguments override."""
        self._base = base
        for name in ("lightning.pytorch", "lightning.fabric"):
            logging.getLogger(name).setLevel(logging.WARNING)
        warnings.filterwarnings("ignore", ".*LeafSpec.*")  # Lightning's own use of a deprecated torch class
        warnings.filterwarnings("ignore", "(?s).*(v5.0.0|JSONARGPARSE_DEPRECATION)")  # a release that we exclude
        super().__init__(
            SegmentationModule,
            ActiveDataModule,
            args=arguments,
            run=False,
            parser_kwargs={"prog": f"select-lightning {command}", "allow_abbrev": False, "exit_on_error": False},
            trainer_defaults=TRAINER_DEFAULTS,
            seed_everything_default=0,
            save_config_callback=None,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--run_dir", type=Path, default=Path("runs", "default"), help="The folder for the run.")
        parser.add_argument("--ckpt_path", type=str | None, help="A checkpoint file, or 'last' for the run folder's.")
        parser.add_lightning_class_args(ActiveQueryCallback, "query")
        parser.add_class_arguments(WandbSettings, "wandb")
        parser.link_arguments("data.classes", "model.classes", apply_on="instantiate")
        parser.set_defaults({key: {"class_path": default.__name__} for key, (_, default) in CHOICES.items()})

    def parse_arguments(self, parser: LightningArgumentParser, args: ArgsType) -> None:
        assert isinstance(args, list)
        self.config = parse(parser, args, self._base)
        seed = self.config.seed_everything
        require(0 <= seed < 2**32, "seed_everything", seed, "from 0 to 4,294,967,295")

    def instantiate_classes(self) -> None:
        try:
            self.config_init = self.parser.instantiate(self.config)
            backbone, needed = self.config.model.backbone.get("init_args", {}), self.config_init.data.in_channels
            if backbone.get("in_channels") == LIDAR_INPUTS != needed:  # the default follows the data
                backbone["in_channels"] = needed
                self._set_seed()
                self.config_init = self.parser.instantiate(self.config)
        except ValueError as error:
            raise InputError(explain(str(error), self.parser)) from None
        self.datamodule, self.model = self.config_init.data, self.config_init.model
        self.query: ActiveQueryCallback = self.config_init.query
        self.wandb: WandbSettings = self.config_init.wandb
        self.terminal = Terminal(bars=self.config.trainer.enable_progress_bar is not False)
        self.datamodule.progress = self.query.progress = self.terminal.progress

    def resolved_config(self) -> dict[str, Any]:
        """Every setting as plain values. Given back as --config, it describes the same run."""
        config: dict[str, Any] = yaml.safe_load(self.parser.dump(self.config, skip_unset=False))
        data = self.datamodule
        config["data"] |= {"train_split": data.train_split, "val_split": data.val_split}
        return {
            key: config[key] for key in ("run_dir", "seed_everything", "data", "model", "query", "wandb", "trainer")
        }

    def build_trainer(self, callbacks: list[Callback]) -> Trainer:
        settings = dict(vars(self.config_init.trainer))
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
        self.model.require_supported(trainer, self.datamodule)
        if not trainer.is_global_zero:
            self.terminal.mute()
        return trainer
