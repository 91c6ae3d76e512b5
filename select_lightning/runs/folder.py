"""The run folder: who may start or resume in it."""

import filecmp
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from select_lightning.core.errors import InputError
from select_lightning.core.settings import growth
from select_lightning.io.files import replace_text, replacing
from select_lightning.io.run_files import RunFiles
from select_lightning.training import checkpoints


@dataclass(frozen=True)
class RunFolder(RunFiles):
    @property
    def used(self) -> bool:
        return any(path.exists() for path in (self.config, self.checkpoint, self.picks, self.rounds, self.summary))

    @property
    def finished(self) -> bool:
        """With everything written: the scene comes last."""
        return self.scene.exists() and self.summarised()["status"] == "finished"

    def locate(self, ckpt_path: str | None) -> Path | None:
        if ckpt_path == "last":
            return self.checkpoint if self.checkpoint.exists() else None
        return None if ckpt_path is None else Path(ckpt_path).expanduser()

    def starting_point(self, config: dict[str, Any], ckpt_path: str | None) -> Path | None:
        """The checkpoint to go on from, or None for epoch 0. Refuses a start that would spoil what is here."""
        if ckpt_path is None:
            if self.used:
                raise InputError(
                    f"run_dir '{self.path}' already holds a run. Add --ckpt_path last to resume it, "
                    "or choose another --run_dir."
                )
            return None
        if self.config.exists():
            growth(self.configured(), config, f"the run in {self.path}")
        if start := self.locate(ckpt_path):
            return start
        if not self.config.exists():
            raise InputError(
                f"run_dir '{self.path}' holds no run to resume. Check --run_dir, or leave out --ckpt_path to start one."
            )
        # The tables are written after the checkpoint, so a later round in them means that one has been lost.
        # People's answers are in their own store, so such a run can start over.
        if not self.answers.exists() and self.rounds.exists() and len(self.rounds.read_text().splitlines()) > 2:
            raise InputError(
                f"{self.checkpoint} is missing, and starting over would replace the run's labels. "
                "Restore it, pass a copy as --ckpt_path, or choose another --run_dir."
            )
        return None

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Keep other commands out. The system frees the lock when this process dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another fit or label is running in {self.path}. Stop it, or choose another --run_dir."
            ) from None
        with held:
            yield

    def adopt(self, checkpoint: Path) -> Path | None:
        """Make a file the folder's checkpoint. Returns where the one before it went: it may hold more labels."""
        replaced = None
        if self.checkpoint.exists():
            if checkpoint.samefile(self.checkpoint) or filecmp.cmp(checkpoint, self.checkpoint, shallow=False):
                return None
            replaced = self.checkpoint.rename(self._spare_name())
        with checkpoint.open("rb") as source, replacing(self.checkpoint) as target:
            shutil.copyfileobj(source, target)
        return replaced

    def replace_checkpoint(self, grown: dict[str, Any]) -> Path:
        """Returns where the one before it went."""
        with self.checkpoint.open("rb") as source, replacing(kept := self._spare_name()) as target:
            shutil.copyfileobj(source, target)
        checkpoints.AtomicCheckpointIO().save_checkpoint(grown, self.checkpoint)
        return kept

    def set_checkpoint_aside(self) -> None:
        if self.checkpoint.exists():
            self.checkpoint.rename(self._spare_name())

    def _spare_name(self) -> Path:
        names = (self.checkpoint.with_name(f"replaced-{number}.ckpt") for number in count(1))
        return next(name for name in names if not name.exists())

    def write_config(self, config: dict[str, Any]) -> None:
        original = RunFiles(Path(self.configured()["run_dir"])) if self.config.exists() else self
        if original.wandb_id.exists() and original.path.resolve() != self.path.resolve():
            self.wandb_id.unlink(missing_ok=True)  # a copy is a run of its own in W&B too
        replace_text(self.config, yaml.safe_dump(config, sort_keys=False))
