"""From a checkpoint to a module that is ready to predict."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from select_lightning.core.described import build, flattened, loaded_class
from select_lightning.core.errors import InputError
from select_lightning.data import ActiveDataModule
from select_lightning.training import checkpoints

if TYPE_CHECKING:
    from select_lightning.training.module import SegmentationModule


def load_module(cls: type, path: Path, settings: dict[str, Any]) -> Any:
    """`settings` override those that are stored."""
    checkpoint = checkpoints.read(path)
    config, hyperparameters = checkpoint[checkpoints.SECTION].get("config", {}), checkpoint["hyper_parameters"]
    stored = {
        **config.get("model", hyperparameters),
        "classes": hyperparameters["classes"],
        "engine": "auto",
        "extras": None,
    }
    kind = loaded_class(stored.pop("class_path")) if "class_path" in stored else cls
    strict, *_ = settings.pop("strict", True), settings.pop("weights_only", None)
    module = (cls if issubclass(cls, kind) else kind)(
        **build({name: value for name, value in stored.items() if name not in settings}), **settings
    )
    load_weights(module, checkpoint, path, strict is not False)
    if config:
        data = ActiveDataModule(
            **build({name: value for name, value in config["data"].items() if name != "augmentation"})
        )
        data.calibrate_as(checkpoint["ActiveDataModule"])
        module.tiler = data.tiler
    return module


def load_weights(module: "SegmentationModule", checkpoint: dict[str, Any], path: Path, strict: bool = True) -> None:
    module.on_load_checkpoint(checkpoint)
    try:
        module.load_state_dict(checkpoint["state_dict"], strict)
    except RuntimeError:
        model = checkpoint[checkpoints.SECTION].get("config", {}).get("model", {})
        network = ", ".join(f"{key} {value}" for key, value in flattened(model, "model.") if "backbone" in key)
        raise InputError(
            f"The weights in {path} fit only the network they were trained with: {network or 'name its backbone'}."
        ) from None
