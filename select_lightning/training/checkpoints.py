"""The checkpoint format: versioned, written atomically, and verified before it is trusted."""

import zipfile
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from select_lightning.core.errors import InputError
from select_lightning.io.files import replacing

FORMAT_VERSION = 3
SECTION = "select_lightning"


def stamp(checkpoint: dict[str, Any], **entries: object) -> None:
    checkpoint.setdefault(SECTION, {}).update(format_version=FORMAT_VERSION, **entries)


def upgrade(checkpoint: object, name: str) -> None:
    """Bring a checkpoint to today's format, in memory."""
    if not isinstance(checkpoint, dict) or SECTION not in checkpoint:
        raise InputError(f"{name} was not written by select-lightning. Pass a run's checkpoints/last.ckpt.")
    if (version := checkpoint[SECTION]["format_version"]) > FORMAT_VERSION:
        raise InputError(f"{name} has format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade it.")
    data, query = checkpoint.get("ActiveDataModule"), checkpoint.get("callbacks", {}).get("ActiveQueryCallback")
    classes = list(checkpoint["hyper_parameters"]["classes"])
    if version < 2:  # it knew SemanticKITTI, with intensity up to 1, and SemanticPOSS, with intensity up to 255
        stamp(checkpoint, inputs={"x": 1, "y": 1, "z": 1, "intensity": 1 if "motorcyclist" in classes else 255})
        if data:
            data["pseudo_labels"] = {name: column[:0] for name, column in data["labels"].items()}
        if query:
            query["waiting"] = False
    if version < 3:
        stamp(checkpoint, steps_per_epoch=None)
        if data:
            data.update(classes=classes, calibration={"is_format_2": True})
            for survey in data["surveys"].values():  # see Reader.require_unchanged
                sums = survey["checksums"].view(-1, 2)
                survey["checksums"] = torch.cat([sums, ~sums[:, :1]], dim=1)
        if query:
            seconds = checkpoint["callbacks"].pop("Recorder", {}).get("seconds", {})
            query.update(epochs_done=checkpoint["epoch"] + 1, steps_done=checkpoint["global_step"])
            query.update(seconds=seconds, stopped_at_limit=None)


def read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"Checkpoint {path} is not a file. Pass a run's checkpoints/last.ckpt, or 'last'.")
    damaged = InputError(f"Checkpoint {path} is damaged or is not a checkpoint. Use another copy, or start a new run.")
    with path.open("rb") as stream:
        try:
            # torch.load skips the archive's checksums, and would take flipped bits for weights.
            if zipfile.ZipFile(stream).testzip():
                raise damaged
            stream.seek(0)
            checkpoint: dict[str, Any] = torch.load(stream, map_location="cpu", weights_only=True)
        except Exception:  # damage surfaces as almost any error, depending on the byte that it hit
            raise damaged from None
    try:
        upgrade(checkpoint, f"Checkpoint {path}")
    except (KeyError, TypeError, AttributeError):
        raise damaged from None
    return checkpoint


def config_of(checkpoint: dict[str, Any], path: Path) -> dict[str, Any]:
    config: dict[str, Any] | None = checkpoint[SECTION].get("config")
    if config is None:
        raise InputError(
            f"Checkpoint {path} was saved from Python by an earlier release, and holds no config. "
            "Open it with a Trainer."
        )
    return config


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own save goes through the system's temporary folder, and is not atomic across file systems."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None) -> None:
        with replacing(Path(path)) as stream:
            try:
                torch.save(checkpoint, stream)
            except RuntimeError as error:  # after a failed write, torch fails again as it closes the archive
                raise error.__context__ or error from None

    def load_checkpoint(self, path: str | Path, map_location: Any = None, weights_only: Any = None) -> dict[str, Any]:
        return read(Path(path))
