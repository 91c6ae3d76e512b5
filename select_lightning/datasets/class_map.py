"""From the values in a label file to class indices."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jaxtyping import Int
from numpy.typing import NDArray
from torch import Tensor

from select_lightning.core.errors import InputError
from select_lightning.core.scan import IGNORE
from select_lightning.core.words import name_key
from select_lightning.io.delimited import is_number

MAX_ID = 0xFFFF
_UNKNOWN = -2


class ClassMap:
    """Takes ids, also as whole-valued floats, and class names. -1, NaN and an empty cell are ignored points."""

    def __init__(self, raw_ids: Mapping[str, Sequence[int]], ignored: Sequence[int | str], remedy: str) -> None:
        self._remedy = remedy
        self._of_name = dict.fromkeys(("", "ignore", *(name_key(str(value)) for value in ignored)), IGNORE)
        self._of_id = np.full(MAX_ID + 3, _UNKNOWN)  # then one place for ids out of range, and the last for -1
        self._of_id[[-1, *(value for value in ignored if isinstance(value, int))]] = IGNORE
        for index, (name, ids) in enumerate(raw_ids.items()):
            self._of_name[name_key(name)] = self._of_id[list(ids)] = index

    def __call__(self, values: NDArray[Any], source: Path) -> Int[Tensor, " points"]:
        labels = self._of_texts(values) if values.dtype.kind == "U" else self._of_numbers(values)
        if labels.min(initial=0) == _UNKNOWN:
            row = int(labels.argmin())
            value = repr(str(values[row])[:40]) if values.dtype.kind == "U" else f"id {values[row]:.10g}"
            raise InputError(
                f"{source}: point {row} has class {value}, which the data set does not define. {self._remedy}"
            )
        return torch.from_numpy(labels)

    def _of_numbers(self, values: NDArray[Any]) -> NDArray[np.int64]:
        if values.dtype.kind == "f":
            values = np.nan_to_num(values, nan=-1).clip(-2, MAX_ID + 1)
            values = np.where(values % 1 == 0, values, MAX_ID + 1)
        ids = values.astype(np.int64)
        ids[(ids < -1) | (ids > MAX_ID)] = MAX_ID + 1
        labels: NDArray[np.int64] = self._of_id[ids]
        return labels

    def _of_texts(self, values: NDArray[np.str_]) -> NDArray[np.int64]:
        texts, which = np.unique(values, return_inverse=True)
        by_id = self._of_numbers(np.array([float(text) if is_number(text) else np.inf for text in texts]))
        labels = [self._of_name.get(name_key(text), other) for text, other in zip(texts, by_id, strict=True)]
        return np.array(labels, np.int64)[which]
