"""The loss, the augmentation and the score."""

import math
from collections import Counter
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from helpers import batch_of
from hypothesis import given
from hypothesis import strategies as st

from select_lightning.data.augmentation import Augmentation, moved
from select_lightning.datasets import SemanticPOSS
from select_lightning.training.losses import lovasz_softmax, segmentation_loss
from select_lightning.training.scores import Scores


def lovasz_by_definition(probabilities, labels):
    """The integral over thresholds of 1 - IoU, with the points whose error passes the threshold counted wrong."""
    losses = []
    for label in labels.unique():
        truth = labels == label
        errors = (truth.double() - probabilities[:, label]).abs()
        loss, below = 0, 0
        for threshold in errors.sort().values:
            predicted = truth ^ (errors >= threshold)
            loss += (threshold - below) * (1 - (truth & predicted).sum() / (truth | predicted).sum())
            below = threshold
        losses.append(loss)
    return sum(losses) / len(losses)


@given(st.integers(1, 25), st.integers(0, 999))
def test_the_loss_is_smoothed_cross_entropy_plus_the_lovasz_extension(points, seed):
    torch.manual_seed(seed)
    logits, labels = torch.randn(points, 5, requires_grad=True), torch.randint(4, (points,))
    expected = F.cross_entropy(logits, labels, label_smoothing=0.1) + lovasz_by_definition(logits.softmax(1), labels)
    loss = segmentation_loss(logits, labels, 0.1)
    torch.testing.assert_close(loss, expected.float())
    torch.testing.assert_close(torch.autograd.grad(loss, logits), torch.autograd.grad(expected, logits))


def test_on_hard_predictions_lovasz_is_one_minus_miou():
    loss = lovasz_softmax(F.one_hot(torch.tensor([0, 0, 1, 1]), 3).float(), torch.tensor([0, 0, 0, 1]))
    assert loss.item() == pytest.approx(1 - (2 / 3 + 1 / 2) / 2)


def test_a_batch_without_labels_has_a_zero_loss_with_a_gradient():
    weight = torch.ones(2, 3, requires_grad=True)
    loss = segmentation_loss(torch.empty(0, 2) @ weight, torch.empty(0, dtype=torch.long), 0.1)
    loss.backward()
    assert loss == 0 and not weight.grad.any()


def test_augmentation_draws_the_published_distribution():
    generator = torch.Generator().manual_seed(0)
    motions = torch.stack([Augmentation().draw(generator) for _ in range(2000)])
    linear, scale = motions[:, :, :3], motions[:, 2, 2]
    torch.testing.assert_close(linear @ linear.mT, scale[:, None, None] ** 2 * torch.eye(3))
    assert (scale.min().item(), scale.max().item()) == pytest.approx((0.9, 1.1), abs=0.002)
    assert motions[:, :, 3].std().item() == pytest.approx(0.1, rel=0.05)
    assert torch.atan2(linear[:, 1, 0], linear[:, 0, 0]).histc(4, -math.pi, math.pi).min() > 440
    flips = Counter(tuple(Augmentation(yaw=False).draw(generator).diagonal()[:2].sign().tolist()) for _ in range(2000))
    assert len(flips) == 4 and min(flips.values()) > 440


def test_each_scan_gets_its_own_motion_in_full_precision():
    motion = torch.tensor([[[0, -1, 0, 1], [1, 0, 0, 0], [0, 0, 1, 0]], [[2, 0, 0, 0], [0, 2, 0, 0], [0, 0, 2, 5.0]]])
    batch = replace(batch_of([70.01, 2, 3], [70.01, 2, 3]), motion=motion)
    with torch.autocast("cpu"):
        torch.testing.assert_close(moved(batch), torch.tensor([[-1, 70.01, 3], [140.02, 4, 11]]))


def test_the_official_mean_counts_absent_classes_as_zero():
    confusion = torch.zeros(13, 13, dtype=torch.long)
    confusion[0, :3] = torch.tensor([6, 1, 1])  # eight cars, one taken for a person, of which there are none
    confusion[1, :2] = torch.tensor([1, 1])
    scores = Scores.of(confusion, SemanticPOSS())
    assert (scores.iou["car"], scores.iou["bike"]) == pytest.approx((100 * 6 / 9, 100 / 3))
    assert scores.iou["person"] is None and scores.iou["pole"] is None
    assert (scores.miou, scores.miou_present, scores.miou_commonest_class) == pytest.approx((100 / 13, 50, 80 / 13))
    assert (scores.support["car"], scores.support["person"]) == (8, 0)
