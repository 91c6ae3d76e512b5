"""select-lightning validate"""

import argparse
import re
from pathlib import Path
from typing import Any

from select_lightning.cli.experiment import Experiment
from select_lightning.core.errors import InputError, require
from select_lightning.runs.folder import stored_config
from select_lightning.runs.settings import flattened
from select_lightning.runs.terminal import Narrator
from select_lightning.training import checkpoints

_SHAPING_KEYS = ("data.dataset", "model.backbone")


def run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="select-lightning validate",
        description="Score a checkpoint with its own data and model settings. Options of fit, such as --data.root "
        "or --data.val_split, override them. Nothing is written.",
        allow_abbrev=False,
    )
    parser.add_argument("--ckpt_path", type=Path, required=True, metavar="FILE")
    known, overrides = parser.parse_known_args(arguments)
    path = known.ckpt_path.expanduser()
    checkpoint = checkpoints.read(path)
    config = stored_config(checkpoint, path)
    base = {section: _portable(config[section]) for section in ("data", "model")}

    experiment = Experiment("validate", overrides, base)
    used = dict(flattened(experiment.resolved_config()))
    for key, name in flattened(config):
        if key in _SHAPING_KEYS and "." in str(name) and used[key] != name:
            raise InputError(f"{path} was trained with the class {name}. To import it, pass --{key} {name}")
    model, data = experiment.model, experiment.datamodule
    require(len(data.val_split) > 0, "data.val_split", data.val_split, "a list of the sequences to score")
    try:
        model.load_state_dict(checkpoint["state_dict"])
    except RuntimeError:
        saved = ", ".join(f"{key} {value}" for key, value in flattened(config) if key.startswith(_SHAPING_KEYS))
        raise InputError(f"The weights in {path} fit only the network they were trained with: {saved}.") from None
    experiment.build_trainer([Narrator(experiment.terminal, None)]).validate(model, datamodule=data, verbose=False)
    assert model.scores is not None
    experiment.terminal.show_scores(model.scores)


def _portable(section: dict[str, Any]) -> dict[str, Any]:
    """Without the other machine's engine. A checkpoint may come from anyone, so it names no module to import either."""
    return {key: value for key, value in section.items() if key != "engine" and _imports_nothing(key, value)}


def _imports_nothing(key: str, value: Any) -> bool:
    if key == "class_path":
        return re.fullmatch(r"select_lightning\.(datasets|models)\.\w+", str(value)) is not None
    if isinstance(value, dict):
        return all(_imports_nothing(*item) for item in value.items())
    return key == "root" or not isinstance(value, str)  # the parser would follow a string as a class or a file
