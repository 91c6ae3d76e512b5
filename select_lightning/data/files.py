"""Whole files for prediction, read one ahead."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from select_lightning.core.errors import InputError
from select_lightning.core.parallel import in_order
from select_lightning.core.scan import Scan
from select_lightning.datasets import Dataset
from select_lightning.io.cloud import Cloud


@dataclass(frozen=True)
class ScanFile:
    path: Path
    content: tuple[Cloud, Scan] | InputError | OSError
    """Or why it cannot be read: one bad file does not cost the others their labels."""


@dataclass(frozen=True)
class FileLoader:
    dataset: Dataset
    paths: Sequence[Path]

    def __iter__(self) -> Iterator[ScanFile]:
        return in_order(self._read, self.paths, threads=1)

    def _read(self, path: Path) -> ScanFile:
        try:
            return ScanFile(path, (cloud := self.dataset.read_cloud(path), self.dataset.to_scan(str(path), cloud)))
        except (InputError, OSError) as error:
            return ScanFile(path, error)
