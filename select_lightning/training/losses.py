"""Cross-entropy and Lovasz-softmax, on the points that have a label."""

from typing import Literal, TypeAlias

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

ClassWeights: TypeAlias = Literal["none", "inverse_sqrt", "inverse"]


def segmentation_loss(
    logits: Float[Tensor, "rows classes"],
    labels: Int[Tensor, " rows"],
    label_smoothing: float,
    lovasz: float = 1,
    weights: Float[Tensor, " classes"] | None = None,
    counts: Int[Tensor, " rows"] | None = None,
) -> Float[Tensor, ""]:
    """A row stands for `counts` points, or for one. With no rows it is a zero that still has a gradient."""
    logits = logits.float()
    if weights is None and counts is None:
        loss = F.cross_entropy(logits, labels, reduction="sum", label_smoothing=label_smoothing) / max(len(labels), 1)
    else:
        shares = (1 if counts is None else counts) * (
            logits.new_ones(len(labels)) if weights is None else weights[labels]
        )
        each = F.cross_entropy(logits, labels, reduction="none", label_smoothing=label_smoothing)
        loss = (shares * each).sum() / shares.sum().clamp(min=1e-12)
    return loss + lovasz * lovasz_softmax(logits.softmax(dim=1), labels, counts) if lovasz else loss


def lovasz_softmax(
    probabilities: Float[Tensor, "rows classes"],
    labels: Int[Tensor, " rows"],
    counts: Int[Tensor, " rows"] | None = None,
) -> Float[Tensor, ""]:
    """The Lovasz extension of 1 - IoU (Berman et al., CVPR 2018), averaged over the classes present."""
    member = labels == torch.arange(probabilities.shape[1], device=labels.device)[:, None]
    errors, order = (member.to(probabilities.dtype) - probabilities.T).abs().sort(dim=1, descending=True, stable=True)
    counts = torch.ones_like(labels) if counts is None else counts
    support, ordered = (member * counts).sum(dim=1, keepdim=True), counts[order]
    # Were the worst k points all wrong, 1 - IoU would be k over the class's points and the false alarms among them.
    set_loss = ordered.cumsum(dim=1) / (support + (ordered * ~member.gather(1, order)).cumsum(dim=1))
    per_class = (errors * set_loss.diff(dim=1, prepend=torch.zeros_like(support))).sum(dim=1)
    present = support[:, 0] > 0
    return (per_class * present).sum() / present.sum().clamp(min=1)


def class_weights(rule: ClassWeights, counts: Int[Tensor, " classes"]) -> Float[Tensor, " classes"] | None:
    """SQN's two rules. A class that has no label yet counts as having one."""
    if rule == "none":
        return None
    shares = counts.clamp(min=1) / counts.sum().clamp(min=1)
    return shares.rsqrt() if rule == "inverse_sqrt" else (shares + 0.02).reciprocal()
