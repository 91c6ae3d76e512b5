"""The standard class codes of LAS 1.4."""

import re
from collections.abc import Sequence
from itertools import count

from select_lightning.core.words import name_key

NOISE, FIRST_USER_CODE = (7, 18), 64
_NAMES = {
    1: "unclassified, unassigned",
    2: "ground",
    3: "low vegetation",
    4: "medium vegetation",
    5: "high vegetation",
    6: "building",
    7: "low point, low noise, low point noise, noise",
    9: "water",
    10: "rail",
    11: "road surface",
    13: "wire guard, wire guard shield",
    14: "wire conductor, wire conductor phase",
    15: "transmission tower",
    16: "wire structure connector",
    17: "bridge deck",
    18: "high noise",
    19: "overhead structure",
    20: "ignored ground",
    21: "snow",
    22: "temporal exclusion",
}


def standard_codes(classes: Sequence[str]) -> list[int]:
    """A name from the standard's table takes its code, and the others take the range that it leaves to users."""
    code_of = {_letters(name): code for code, names in _NAMES.items() for name in names.split(",")}
    codes, user_codes = list[int](), count(FIRST_USER_CODE)
    for name in classes:
        code = code_of.get(_letters(name))
        codes.append(next(user_codes) if code is None or code in codes else code)
    return codes


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name_key(name)).removesuffix("s")
