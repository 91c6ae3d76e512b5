"""Where a run folder keeps what."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from select_lightning.core.errors import InputError

SUMMARY_VERSION = 1


@dataclass(frozen=True)
class RunFiles:
    path: Path

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoints" / "last.ckpt"

    @property
    def picks(self) -> Path:
        return self.path / "picks.csv"

    @property
    def rounds(self) -> Path:
        return self.path / "rounds.csv"

    @property
    def summary(self) -> Path:
        return self.path / "summary.json"

    @property
    def picture(self) -> Path:
        return self.path / "picture.png"

    @property
    def scene(self) -> Path:
        return self.path / "scene.json"

    @property
    def wandb_id(self) -> Path:
        return self.path / "wandb_id.txt"

    @property
    def answers(self) -> Path:
        return self.path / "answers.sqlite"

    @property
    def holds_a_run(self) -> bool:
        return any(path.exists() for path in (self.rounds, self.answers, self.checkpoint))

    def configured(self) -> dict[str, Any]:
        """The content of config.yaml."""
        try:
            stored = yaml.safe_load(self.config.read_bytes())
        except yaml.YAMLError:
            stored = None
        if not isinstance(stored, dict):
            raise InputError(f"{self.config} is damaged. Remove it, and resume the run to write it again.")
        return stored

    def summarised(self) -> dict[str, Any]:
        """The content of summary.json."""
        try:
            summary: dict[str, Any] = json.loads(self.summary.read_bytes())
            newer = summary["format_version"] > SUMMARY_VERSION
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{self.summary} is damaged. Resume the run with --ckpt_path last to write it again."
            ) from None
        if newer:
            raise InputError(f"{self.summary} is from a newer release. Upgrade select-lightning.")
        return summary
