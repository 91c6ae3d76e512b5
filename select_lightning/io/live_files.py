"""What the labelling page's server and its trainer tell each other, beside the answers. All of it can be made again."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from select_lightning.io.files import replace_text, replacing

PREDICTED = np.dtype([("label", "<i2"), ("confidence", "u1")])


@dataclass
class Wishes:
    """From the server."""

    scans: list[str] = field(default_factory=list)
    """Those that people are looking at."""
    people: int = 1
    finish: bool = False


@dataclass
class Activity:
    """From the trainer."""

    doing: str = "Starting"
    done: int = 0
    total: int = 0
    asks_more: bool = True
    output: str | None = None
    """Where the classified files are, once they are written."""


@dataclass(frozen=True)
class LiveFiles:
    run_dir: Path

    @property
    def path(self) -> Path:
        return self.run_dir / ".live"

    @property
    def log(self) -> Path:
        return self.run_dir / "trainer.log"

    @property
    def output(self) -> Path:
        return self.run_dir / "classified"

    def wishes(self) -> Wishes:
        return Wishes(**self._read("Wishes"))

    def activity(self) -> Activity:
        return Activity(**self._read("Activity"))

    def tell(self, message: Wishes | Activity) -> None:
        replace_text(self.path / f"{type(message).__name__}.json", json.dumps(asdict(message)))

    def save(self, kind: str, scan: str, rows: NDArray[Any]) -> None:
        """`kind` is "predicted" or "units", with a value for each row of the scan's file."""
        with replacing(self._array(kind, scan)) as stream:
            np.save(stream, rows)

    def load(self, kind: str, scan: str) -> NDArray[Any] | None:
        with suppress(FileNotFoundError):
            return np.asarray(np.load(self._array(kind, scan), mmap_mode="r"))
        return None

    def saved_at(self, kind: str, scan: str) -> int:
        with suppress(FileNotFoundError):
            return self._array(kind, scan).stat().st_mtime_ns
        return 0

    def clear(self) -> None:
        """Scans and classes may have changed since."""
        for path in (*self.path.glob("*.npy"), *self.path.glob("*.json")):
            path.unlink()

    def _array(self, kind: str, scan: str) -> Path:
        return self.path / f"{kind}-{hashlib.sha256(scan.encode()).hexdigest()[:24]}.npy"

    def _read(self, name: str) -> Any:
        with suppress(FileNotFoundError):
            return json.loads((self.path / f"{name}.json").read_bytes())
        return {}
