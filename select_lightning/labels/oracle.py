"""The one door from training scans' ground truth to the labels."""

from collections.abc import Sequence
from itertools import groupby

import torch
from jaxtyping import Int
from torch import Tensor

from select_lightning.core.scan import Pick
from select_lightning.datasets.dataset import Reader


class GroundTruthOracle:
    """Stands in for a person by reading the data set's label files, and reveals only the points asked for."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def answer(self, picks: Sequence[Pick]) -> Int[Tensor, " points"]:
        """The class of every point of the picks, in their order."""
        answers = [
            self._reader.truth(scan)[torch.cat([pick.points for pick in own])]
            for scan, own in groupby(picks, key=lambda pick: pick.scan)
        ]
        return torch.cat([torch.empty(0, dtype=torch.long), *answers])
