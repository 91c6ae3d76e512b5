"""Who answers a round's picks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from select_lightning.active.round import Round
from select_lightning.core.parallel import in_order
from select_lightning.core.scan import IGNORE, Pick
from select_lightning.data import ActiveDataModule
from select_lightning.labels.table import Entry
from select_lightning.training.inference import Predictor


class Oracle(ABC):
    def __init__(self, data: ActiveDataModule) -> None:
        self.data = data

    def prepare_first_round(self, picks_afresh: bool) -> None:  # noqa: B027
        """On the first process."""

    @abstractmethod
    def ask(self, history: list[Round], picks: Sequence[Pick], given: Sequence[Entry], predictor: Predictor) -> bool:
        """For the last round of the history, whose totals it fills in. False if the run has to wait for the answers."""

    def catch_up(self, history: list[Round], is_finished: bool) -> bool:
        """At each start, on every process. False if the run still has to wait."""
        return True


class LabelFiles(Oracle):
    """Stands in for a person. It is the one door from training scans' ground truth to the labels."""

    def __init__(self, data: ActiveDataModule, has_one_class: bool) -> None:
        super().__init__(data)
        self.has_one_class = has_one_class

    def ask(self, history: list[Round], picks: Sequence[Pick], given: Sequence[Entry], predictor: Predictor) -> bool:
        data, entry = self.data, history[-1]
        answers, asked = [pick.answers for pick in picks], dict[str, list[int]]()
        for number, pick in enumerate(picks):
            if pick.answers is None:
                asked.setdefault(pick.scan, []).append(number)
        for numbers, truth in zip(asked.values(), in_order(data.reader.truth, asked, data.num_workers), strict=True):
            for number in numbers:
                answers[number] = truth[picks[number].points]
        labels = [torch.as_tensor(answer).numpy() for answer in answers]
        entry.mixed = sum(len(set(known.tolist()) - {IGNORE}) > 1 for known in labels)
        if self.has_one_class and asked:
            truths, labels = np.concatenate(labels), [np.full_like(known, _commonest(known)) for known in labels]
            entry.purity = float(
                (truths == np.concatenate(labels))[truths != IGNORE].sum() / max((truths != IGNORE).sum(), 1)
            )
        bought = (
            Entry(entry.number, pick.scan, pick.points.numpy(), known)
            for pick, known in zip(picks, labels, strict=True)
        )
        data.labels.extend([*bought, *given])
        entry.given = len(data.labels) - sum(earlier.points for earlier in history)
        entry.total_points = data.train_points if data.reveals_everything else len(data.labels)
        entry.points = entry.total_points if data.reveals_everything else entry.points
        return True


def _commonest(labels: NDArray[np.int64]) -> int:
    known = labels[labels != IGNORE]
    return int(np.bincount(known).argmax()) if len(known) else IGNORE
