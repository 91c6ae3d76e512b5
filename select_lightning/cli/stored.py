"""A stored config may come from anyone, so nothing that it names outside this package is imported."""

import re
from typing import Any

_WORDS = ("root", "optimizer", "class_weights")
_OF_THE_TRAINING_MACHINE = ("engine", "weights_from")


def portable(section: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value for key, value in section.items() if key not in _OF_THE_TRAINING_MACHINE and _is_inert(key, value)
    }


def _is_inert(key: str, value: Any) -> bool:
    if not isinstance(value, dict):
        return key in _WORDS or not isinstance(value, str)  # the parser would follow a string as a class or a file
    if "class_path" not in value:
        return key not in ("dataset", "backbone") and all(_is_inert(*item) for item in value.items())
    # These classes take plain values only, so their arguments are never followed.
    ours = re.fullmatch(r"select_lightning\.(datasets|models)\.\w+", str(value["class_path"]))
    return ours is not None and set(value) <= {"class_path", "init_args"}
