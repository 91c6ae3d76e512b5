"""HPAL's mean teacher, which lets any strategy learn from the points without a label."""

from copy import deepcopy
from dataclasses import replace

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor

from select_lightning.core.scan import IGNORE, Batch
from select_lightning.core.sites import Encoding
from select_lightning.extras.extra import Extra, Labelled, Student


class MeanTeacher(Extra):
    """A moving average of the student. It is never optimised, and normalises by each batch as the student does."""

    name, needs_unlabelled_scans = "teacher", True

    def __init__(self, decay: float, threshold: float) -> None:
        super().__init__()
        self.decay, self.threshold = decay, threshold

    def attach(self, student: Student) -> None:
        self.backbone, self.classifier = deepcopy(student.backbone), deepcopy(student.classifier)
        self.requires_grad_(False)

    def begin_round(self, student: Student, number: int, labelled: Labelled) -> None:
        self._follow(student, decay=0)

    def loss(self, student: Student, batch: Batch, encoding: Encoding) -> Float[Tensor, ""]:
        with torch.no_grad():
            plain = student.encode(replace(batch, motion=None, distortion=None, sites=None), self.backbone)
            taught = self.classifier(plain.features)[plain.site_of_point]
        logits = student.classifier(encoding.features).index_select(0, encoding.site_of_point)
        return teacher_loss(logits, taught, batch.label_of_point() == IGNORE, self.threshold)

    def after_step(self, student: Student) -> None:
        self._follow(student, self.decay)

    def _follow(self, student: Student, decay: float) -> None:
        mine, theirs = (
            [
                value
                for part in (model.backbone, model.classifier)
                for value in part.state_dict().values()
                if value.is_floating_point()
            ]
            for model in (self, student)
        )
        torch._foreach_lerp_(mine, theirs, 1 - decay)


def teacher_loss(
    student: Float[Tensor, "points classes"],
    teacher: Float[Tensor, "points classes"],
    unlabelled: Bool[Tensor, " points"],
    threshold: float,
) -> Float[Tensor, ""]:
    """Cross-entropy against the teacher's confident guesses, plus the divergence from it averaged over all logits."""
    student, teacher = student.float().log_softmax(dim=1), teacher.float().log_softmax(dim=1)
    confidence, guess = teacher.max(dim=1)
    trusted = unlabelled & (confidence.exp() >= threshold)
    pseudo = (F.nll_loss(student, guess, reduction="none") * trusted).sum() / trusted.sum().clamp(min=1)
    return pseudo + F.kl_div(student, teacher, reduction="sum", log_target=True) / student.numel()
