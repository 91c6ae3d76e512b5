"""The numbers that stand for classes in other tools' files."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from select_lightning.core.errors import InputError
from select_lightning.core.words import name_key
from select_lightning.labels.answers.database import CANNOT_TELL, NO_ANSWER, UNKNOWN_FILE, Ints
from select_lightning.labels.answers.store import AnswerStore

NO_CLASS = {"no answer": NO_ANSWER, "to label": NO_ANSWER, "cannot tell": CANNOT_TELL}
_UNKNOWN = -3


@dataclass(frozen=True)
class Legend:
    """For one export. Tools fill new fields with 0, so that code always means no answer."""

    file: int
    names: dict[int, str]
    codes: Ints
    """By label."""

    @classmethod
    def begin(cls, store: AnswerStore, of_classes: Sequence[int], cannot_tell: int) -> Self:
        file = store.begin_export({cannot_tell: CANNOT_TELL, **{code: label for label, code in enumerate(of_classes)}})
        names = {0: "no answer", **dict(zip(of_classes, store.classes, strict=True)), cannot_tell: "cannot tell"}
        return cls(file, names, np.array([*of_classes, 0, cannot_tell]))

    @property
    def lines(self) -> list[str]:
        return [f"{code} {name}" for code, name in self.names.items()]


def names_in(lines: Iterable[str], prefix: str = "") -> dict[int, str]:
    """From lines such as '2 ground'."""
    return {int(found[1]): found[2] for line in lines if (found := re.fullmatch(rf"{prefix}(\d+) (.+)", line.strip()))}


def decoded(values: NDArray[Any], file: int, names: Mapping[int, str], store: AnswerStore, path: Path) -> Ints:
    """By what the store knows of an export, or else by the `names` that came with the file, as it is another's."""
    if file == UNKNOWN_FILE or (label_of_code := store.codes_of_export(file)) is None:
        if not names:
            raise InputError(f"{path} does not say which class each number is. Put its export's classes.txt beside it.")
        label_of_name = NO_CLASS | store.label_of_name()
        label_of_code = {code: label_of_name.get(name_key(name), _UNKNOWN) for code, name in names.items()}
    codes, which = np.unique(np.nan_to_num(values), return_inverse=True)
    labels = [{0: NO_ANSWER, **label_of_code}.get(code, _UNKNOWN) for code in codes.tolist()]
    if _UNKNOWN not in labels:
        return np.array(labels, int)[which]
    if (code := codes[labels.index(_UNKNOWN)].item()) in names:
        raise InputError(f"{path} has points of the class {names[code]!r}, which this run lacks. Add the class.")
    listed = "labels.xml; start the tool in the exported folder" if path.suffix == ".label" else "classes.txt"
    raise InputError(f"{path} has the unknown class {code:g}. Use the numbers of the exported {listed}.")
