"""A file's points as named columns, whatever its format."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from select_lightning.core.errors import InputError
from select_lightning.io.cache import Arrays
from select_lightning.io.delimited import is_number
from select_lightning.io.units import Units

XYZ, RGB = ("x", "y", "z"), ("red", "green", "blue")
_OTHER_NAMES = {
    "x": ("easting", "east", "point_x", "pos_x", "points:0"),
    "y": ("northing", "north", "point_y", "pos_y", "points:1"),
    "z": ("elevation", "altitude", "height", "point_z", "pos_z", "points:2"),
    "intensity": ("i", "remission", "reflectance", "reflectivity"),
    **{name: (name[0], f"diffuse_{name}", f"{name[0]}f") for name in RGB},
}


def sample_of(values: NDArray[Any]) -> NDArray[Any]:
    """Enough for percentiles. The step is odd, since a scanner's rows repeat in powers of two."""
    return values[:: len(values) // 200_000 | 1]


def plain(name: str) -> str:
    """A column's name without its case, its unit, or what CloudCompare puts before it."""
    return re.sub(r"^[/#\s]*(scalar_)?|\s*([(\[].*[)\]])?\s*$", "", name.casefold()).replace(" ", "_")


def spelling_of(name: str, among: Iterable[str]) -> str | None:
    present = set(among)
    return next((known for known in (plain(name), *_OTHER_NAMES.get(plain(name), ())) if known in present), None)


@dataclass(frozen=True)
class Cloud:
    """Every row of the file, in its order and with its own number types."""

    path: Path
    columns: dict[str, NDArray[Any]]
    lines: NDArray[np.int64] | None = None
    """The line that each row stands on, in a text file."""
    comments: tuple[str, ...] = ()
    units: Units | None = None
    declared_float32: bool = False
    """Text whose header gives the coordinates that type."""

    @classmethod
    def named(cls, path: Path, columns: Iterable[tuple[str, NDArray[Any]]]) -> Self:
        """Where two names differ only in spelling, the first counts, and the other keeps its own."""
        found: dict[str, NDArray[Any]] = {}
        for name, values in columns:
            found.setdefault(name if plain(name) in found else plain(name), values)
        return cls(path, found)

    @classmethod
    def of_records(cls, path: Path, records: NDArray[Any]) -> Self:
        kinds = {name: records.dtype[name].kind for name in records.dtype.names or ()}
        return cls.named(path, ((name, records[name]) for name, kind in kinds.items() if kind in "biufU"))

    @classmethod
    def from_arrays(cls, path: Path, arrays: Arrays) -> Self:
        names, comments, units, narrow = json.loads(str(arrays["header"]))
        columns = {name: arrays[str(index)] for index, name in enumerate(names)}
        return cls(path, columns, arrays.get("lines"), tuple(comments), units and Units(*units), narrow)

    def arrays(self) -> Arrays:
        lines = {} if self.lines is None else {"lines": self.lines}
        numbered = {str(index): values for index, values in enumerate(self.columns.values())}
        header = json.dumps([list(self.columns), self.comments, self.units, self.declared_float32])
        return {"header": np.array(header), **numbered, **lines}

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __contains__(self, name: str) -> bool:
        return spelling_of(name, self.columns) is not None

    def column(self, name: str) -> NDArray[Any]:
        if (found := spelling_of(name, self.columns)) is None:
            present = ", ".join(list(self.columns)[:20]) or "none"
            raise InputError(
                f"{self.path} has no field '{name}'; its fields are {present}. Rename one, or the setting."
            )
        return self.columns[found]

    def numbers(self, name: str) -> NDArray[Any]:
        values = self.column(name)
        if values.dtype.kind != "U":
            return values
        row = next((row for row, text in enumerate(values) if not is_number(text)), 0)
        raise InputError(
            f"{self.place(row)}: {name} is {str(values[row])[:40]!r}, which is not a plain number. "
            "Write numbers like -1234.5, with one kind of decimal mark throughout and no thousands separator."
        )

    def xyz(self, rows: NDArray[Any] | slice = slice(None)) -> NDArray[np.float64]:
        """In the file's own units."""
        return np.stack([self.numbers(axis)[rows] for axis in XYZ], axis=1, dtype=np.float64)

    def finite(self, name: str) -> NDArray[Any]:
        """With 0 where there is no number."""
        return np.asarray(np.nan_to_num(self.numbers(name), posinf=0, neginf=0))

    def is_blank(self, name: str) -> bool:
        """Missing, or zeros throughout, which formats with fixed fields hold for what was not measured."""
        together = RGB if name in RGB else [name]
        return any(channel not in self for channel in together) or not any(
            self.finite(channel).any() for channel in together
        )

    def colour(self) -> NDArray[Any]:
        """From 0 to 1, whether the file has fractions, bytes or 16 bits."""
        values = np.column_stack([self.finite(name) for name in RGB])
        high = np.quantile(sample_of(values).max(axis=1), 0.99)
        scaled: NDArray[Any] = values * (1 / next((full for full in (1, 255) if high <= 1.05 * full), 65535))
        return scaled.clip(0, 1)

    def stretched(self, name: str, bounds: Sequence[float] | None = None) -> NDArray[np.float64]:
        """From 0 to 1 between the bounds, or between the column's 1st and 99th percentile."""
        values = self.numbers(name).astype(float)
        known = values[np.isfinite(values)]
        low, high = bounds or (np.quantile(known, (0.01, 0.99)) if len(known) else (0, 0))
        stretched: NDArray[np.float64] = np.nan_to_num((values - low) / (high - low or 1)).clip(0, 1)
        return stretched

    def place(self, row: int) -> str:
        return f"{self.path}, point {row}" if self.lines is None else f"{self.path}, line {self.lines[row]}"
