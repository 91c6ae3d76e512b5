from itertools import cycle, islice

import numpy as np
from matplotlib.colors import TABLEAU_COLORS, XKCD_COLORS, to_hex, to_rgb
from numpy.typing import NDArray

from select_lightning.datasets.dataset import Dataset


def class_colours(dataset: Dataset) -> NDArray[np.float64]:
    """RGB from 0 to 1 for each class. The extra last row is IGNORE's, so labels index it directly."""
    names = islice(cycle([*(dataset.colours or TABLEAU_COLORS), *reversed(XKCD_COLORS)]), len(dataset.classes))
    return np.array([to_rgb(name) for name in (*names, "gainsboro")])


def css_colours(dataset: Dataset) -> list[str]:
    return [to_hex(tuple(colour)) for colour in class_colours(dataset)]


def byte_colours(dataset: Dataset) -> NDArray[np.uint8]:
    return np.rint(255 * class_colours(dataset)).astype(np.uint8)
