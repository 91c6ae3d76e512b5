"""HPAL's mean teacher, which lets any strategy learn from the points without a label."""

from copy import deepcopy

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor, nn

from select_lightning.models import Backbone


class Teacher(nn.Module):
    """A moving average of the student. It is never optimised, and normalises by each batch as the student does."""

    def __init__(self, backbone: Backbone, classifier: nn.Linear) -> None:
        super().__init__()
        self.backbone, self.classifier = deepcopy(backbone), deepcopy(classifier)
        self.requires_grad_(False)

    def follow(self, student: nn.Module, decay: float) -> None:
        """With a decay of 0 it becomes the student."""
        theirs = student.state_dict()
        own = {name: value for name, value in self.state_dict().items() if value.is_floating_point()}
        torch._foreach_lerp_(list(own.values()), [theirs[name] for name in own], 1 - decay)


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
