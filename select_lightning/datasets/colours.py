from itertools import cycle

import numpy as np
from matplotlib.colors import TABLEAU_COLORS, XKCD_COLORS, to_hex, to_rgb
from numpy.typing import NDArray

from select_lightning.core.words import name_key
from select_lightning.datasets.dataset import Dataset

_EXPECTED = {
    "tab:green": ("vegetation", "high vegetation", "tree", "trees", "plants"),
    "tab:olive": ("low vegetation", "grass"),
    "tab:brown": ("ground", "terrain", "floor"),
    "tab:red": ("building", "buildings", "roof"),
    "tab:gray": ("road",),
    "tab:blue": ("water", "car", "vehicle"),
}


def class_colours(dataset: Dataset) -> NDArray[np.float64]:
    """RGB from 0 to 1 for each class. The extra last row is IGNORE's, so labels index it directly."""
    plain, expected = [name_key(name) for name in dataset.classes], dict[int, str]()
    for colour, words in () if dataset.colours else _EXPECTED.items():
        for word in [name_key(word) for word in words if name_key(word) in plain][:1]:
            expected[plain.index(word)] = colour
    palette = (*(dataset.colours or TABLEAU_COLORS), *reversed(XKCD_COLORS))
    others = cycle(colour for colour in palette if colour not in expected.values())
    names = [expected.get(label) or next(others) for label in range(len(plain))]
    return np.array([to_rgb(name) for name in (*names, "gainsboro")])


def css_colours(dataset: Dataset) -> list[str]:
    return [to_hex(tuple(colour)) for colour in class_colours(dataset)]


def byte_colours(dataset: Dataset) -> NDArray[np.uint8]:
    return np.rint(255 * class_colours(dataset)).astype(np.uint8)
