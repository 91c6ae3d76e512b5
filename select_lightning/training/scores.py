"""IoU from a confusion matrix over original points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from jaxtyping import Int
from torch import Tensor

from select_lightning.core.classes import match_classes
from select_lightning.core.scan import IGNORE, Batch
from select_lightning.data import ActiveDataModule
from select_lightning.datasets.dataset import Dataset


@dataclass(frozen=True)
class Scores:
    """All in percent. A class is absent when no validation point belongs to it."""

    miou: float
    """The data set's official mean."""
    miou_present: float
    """The mean over the classes that are not absent."""
    miou_commonest_class: float
    """The official mean of always predicting the commonest class."""
    iou: dict[str, float | None]
    support: dict[str, int]

    @classmethod
    def of(cls, confusion: Int[Tensor, "truth predicted"], dataset: Dataset) -> Self:
        confusion = confusion.cpu()
        support, iou = confusion.sum(dim=1), _iou(confusion)
        constant = torch.zeros_like(confusion)
        constant[:, support.argmax()] = support
        return cls(
            miou=dataset.official_miou(iou),
            miou_present=float(iou[support > 0].mean().nan_to_num()),
            miou_commonest_class=dataset.official_miou(_iou(constant)),
            iou={name: float(iou[c]) if support[c] else None for c, name in enumerate(dataset.classes)},
            support=dict(zip(dataset.classes, support.tolist(), strict=True)),
        )

    @property
    def frequency_weighted_iou(self) -> float:
        return sum((iou or 0) * self.support[name] for name, iou in self.iou.items()) / max(
            sum(self.support.values()), 1
        )

    @classmethod
    def of_model(cls, predict: Callable[[Batch], Tensor], data: ActiveDataModule) -> Self | None:
        """On the validation scans, outside the Trainer's own loop."""
        classes = len(data.classes)
        counts = torch.zeros(classes**2, dtype=torch.long)
        for batch in data.val_dataloader():
            assert isinstance(batch, Batch) and batch.labels is not None
            counts += (batch.labels * classes + predict(batch))[batch.labels != IGNORE].bincount(minlength=classes**2)
        return (
            cls.of(torch.stack(data.ranks.gather(counts)).sum(dim=0).view(classes, -1), data.dataset)
            if data.val_scans
            else None
        )

    def under(self, classes: Sequence[str]) -> Self:
        """For a list of classes that has changed since. A new class was absent."""
        earlier = dict(zip(match_classes(list(self.iou), classes), self.iou, strict=True))
        names = {name: earlier.get(index, "") for index, name in enumerate(classes)}
        iou = {name: self.iou.get(old) for name, old in names.items()}
        return replace(self, iou=iou, support={name: self.support.get(old, 0) for name, old in names.items()})

    def metrics(self, prefix: str) -> dict[str, float]:
        """The scores under the names that loggers show."""
        by_class = {f"{prefix}/iou/{name}": iou for name, iou in self.iou.items() if iou is not None}
        return {f"{prefix}/miou": self.miou, f"{prefix}/miou_present": self.miou_present, **by_class}


def _iou(confusion: Int[Tensor, "truth predicted"]) -> Tensor:
    hits = confusion.diagonal().double()
    return 100 * hits / (confusion.sum(dim=0) + confusion.sum(dim=1) - hits)
