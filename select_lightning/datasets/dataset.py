"""What a data set must provide."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from jaxtyping import Float, Int
from torch import Tensor

from select_lightning.core.scan import Scan


class Reader(ABC):
    """One download on disk. It never writes there, and raises InputError for a file it cannot trust."""

    simulated: bool = False

    @abstractmethod
    def index(self, parts: Sequence[str], key: str) -> list[str]:
        """The ids of the scans in some parts of the data set, found without reading points.

        `key` is the setting that named the parts, for error messages.
        """

    @abstractmethod
    def scan(self, scan: str) -> Scan: ...

    @abstractmethod
    def truth(self, scan: str) -> Int[Tensor, " points"]:
        """Each point's class index, or IGNORE. Only the oracle and validation may use the values."""


class Dataset(ABC):
    """The facts of a data set: its classes, its official split and its official score."""

    train_split: Sequence[str]
    val_split: Sequence[str]
    attributes: Sequence[str] = ("intensity",)
    colours: Sequence[str] = ()
    """A CSS colour for each class, for pictures."""

    @property
    @abstractmethod
    def classes(self) -> list[str]: ...

    @abstractmethod
    def parts(self, split: Sequence[int | str]) -> list[str]:
        """A split in one spelling and order, however it was typed."""

    @abstractmethod
    def open(self, root: Path) -> Reader: ...

    @abstractmethod
    def official_miou(self, iou: Float[Tensor, " classes"]) -> float:
        """The benchmark's mean. `iou` is NaN for a class that is in neither truth nor prediction."""
