"""The one door from training scans' ground truth to the labels."""

from collections.abc import Sequence

import torch
from jaxtyping import Int
from torch import Tensor

from select_lightning.core.parallel import in_order
from select_lightning.core.scan import Pick
from select_lightning.datasets.dataset import Reader


class GroundTruthOracle:
    """Stands in for a person by reading the data set's label files, and reveals only the points asked for."""

    def __init__(self, reader: Reader, threads: int = 0) -> None:
        self._reader, self._threads = reader, threads

    def answer(self, picks: Sequence[Pick]) -> Int[Tensor, " points"]:
        """The class of every point of the picks, in their order."""
        asked: dict[str, list[int]] = {}
        for number, pick in enumerate(picks):
            if pick.answers is None:
                asked.setdefault(pick.scan, []).append(number)
        none = torch.empty(0, dtype=torch.long)
        answers = [*(none if pick.answers is None else pick.answers for pick in picks), none]
        for numbers, truth in zip(asked.values(), in_order(self._reader.truth, asked, self._threads), strict=True):
            for number in numbers:
                answers[number] = truth[picks[number].points]
        return torch.cat(answers)
