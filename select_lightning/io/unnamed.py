"""Columns without names. Only the usual layouts are taken, and only if the values bear them out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from select_lightning.core.errors import InputError
from select_lightning.io.cloud import RGB, XYZ, Cloud, sample_of

NAME_THE_COLUMNS = "Name its columns in data.dataset.columns, or with predict's --columns."
USUAL_COLUMNS = {3: XYZ, 4: (*XYZ, "intensity"), 6: XYZ + RGB, 7: (*XYZ, "intensity", *RGB)}
_FEWEST_TO_JUDGE = 20


def name_columns(path: Path, columns: Sequence[NDArray[Any]], names: Sequence[str] | None) -> Cloud:
    if names is not None and len(names) != len(columns):
        raise InputError(f"{path} has {len(columns)} columns, but {len(names)} are named. {NAME_THE_COLUMNS}")
    if names is None and len(columns) not in USUAL_COLUMNS:
        raise InputError(f"{path} has {len(columns)} columns without names. {NAME_THE_COLUMNS}")
    cloud = Cloud.named(path, zip(names or USUAL_COLUMNS[len(columns)], columns, strict=True))
    if names is None and len(columns) > 3 and (doubt := _doubt(cloud)):
        raise InputError(f"{path} is not {', '.join(cloud.columns)}, by its values: {doubt}. {NAME_THE_COLUMNS}")
    return cloud


def has_another_width(values: NDArray[np.float32], width: int) -> bool:
    """In a file of bare numbers, each column has its own range. A wrong width mixes them all."""
    ranks = values[: 1 << 14].argsort(kind="stable").argsort()

    def explained(columns: int) -> float:
        return float(ranks[: len(ranks) // columns * columns].reshape(-1, columns).mean(axis=0).var() / ranks.var())

    return len(ranks) >= 8 * _FEWEST_TO_JUDGE and max(map(explained, (3, 5, 6, 7, 9))) > 1.5 * explained(width) + 0.05


def _doubt(cloud: Cloud) -> str | None:
    table = np.nan_to_num(np.array([sample_of(cloud.numbers(name)) for name in cloud.columns], float))
    first, second, others = table[0], table[1], table[3:]
    is_signed = cloud.path.suffix.lower() == ".pts" and "intensity" in cloud  # from -2048, by that format
    if (others[is_signed:] < 0).any():
        return "some past the third column are negative"
    if "red" in cloud and (others[-3:][others[-3:] > 1] % 1).any():
        return "the last three columns are no colour"
    if len(first) < _FEWEST_TO_JUDGE:
        return None
    is_numbering = (np.diff(first) > 0).all() or (len(np.unique(first)) == len(first) and (second % 1).any())
    if is_numbering and not (first % 1).any():
        return "the first column numbers the points"
    if "red" not in cloud or cloud.path.suffix.lower() == ".pts":
        return None
    shades, scales = (
        [len(np.unique(column)) for column in others[-3:]],
        np.digitize(others[-3:].max(axis=1), (1.001, 256)),
    )
    if max(shades) > 16 and (4 * min(shades) < max(shades) or np.ptp(scales)):
        return "the last three columns are too unlike to be a colour"
    if (
        len(others) == 4
        and others.std(axis=1).all()
        and (alike := np.corrcoef(others)[1])[0] > max(alike[3] + 0.1, 0.6)
    ):
        return "the colour seems to start at the fourth column"
    return None
