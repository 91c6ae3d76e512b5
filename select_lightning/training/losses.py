"""The paper's loss, on labelled points alone."""

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor


def segmentation_loss(
    logits: Float[Tensor, "points classes"], labels: Int[Tensor, " points"], label_smoothing: float
) -> Float[Tensor, ""]:
    """Cross-entropy plus Lovasz-softmax. With no points it is a zero that still has a gradient."""
    logits = logits.float()
    cross_entropy = F.cross_entropy(logits, labels, reduction="sum", label_smoothing=label_smoothing)
    return cross_entropy / max(len(labels), 1) + lovasz_softmax(logits.softmax(dim=1), labels)


def lovasz_softmax(probabilities: Float[Tensor, "points classes"], labels: Int[Tensor, " points"]) -> Float[Tensor, ""]:
    """The Lovasz extension of 1 - IoU (Berman et al., CVPR 2018), averaged over the classes present."""
    member = labels == torch.arange(probabilities.shape[1], device=labels.device)[:, None]
    errors, order = (member.to(probabilities.dtype) - probabilities.T).abs().sort(dim=1, descending=True, stable=True)
    support = member.sum(dim=1, keepdim=True)
    # Were the worst k points all wrong, 1 - IoU would be k over the class's points and the false alarms among them.
    wrong = torch.arange(1, len(labels) + 1, device=labels.device)
    set_loss = wrong / (support + (~member).gather(1, order).cumsum(dim=1))
    per_class = (errors * set_loss.diff(dim=1, prepend=torch.zeros_like(support))).sum(dim=1)
    present = support[:, 0] > 0
    return (per_class * present).sum() / present.sum().clamp(min=1)
