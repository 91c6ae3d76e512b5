"""One round's work on the model's device: the picks, and what training needs once they are answered."""

import torch
from torch import Tensor

from select_lightning.active.budget import afford
from select_lightning.active.pool import TrainingPool
from select_lightning.core.scan import IGNORE, Pick
from select_lightning.labels import LabelTable
from select_lightning.strategies import QueryStrategy, Scorer, View
from select_lightning.training import SegmentationModule

GENERATOR_SCANS = 1000
"""BGADL's generator learns from the labels of this many scans at most."""


def choose(strategy: QueryStrategy, pool: TrainingPool, per_scan: int | None, pseudo_labels: LabelTable) -> list[Pick]:
    """The picks that the allowance pays for. The strategy's pseudo-labels replace those of the round before."""
    if per_scan is None:
        assert isinstance(strategy, Scorer)
        offered = afford(strategy.select_across(pool, None), pool.allowance)
    else:
        offered = afford(strategy.select(pool, per_scan), pool.allowance)
    pseudo_labels.load(())
    if guesses := [pick.guesses for pick in offered if pick.guesses is not None]:
        pseudo_labels.add(pool.round_number, [pick for pick in offered if pick.guesses is not None], torch.cat(guesses))
    return [pick for pick in offered if pick.guesses is None]


def prepare_training(module: SegmentationModule, pool: TrainingPool) -> None:
    def labelled(view: View) -> tuple[Tensor, Tensor]:
        labels = view.batch.label_of_point()
        known = view.voxels.points[labels[view.voxels.points] != IGNORE]
        return view.encoding.features[view.encoding.site_of_point[known]].cpu(), labels[known].cpu()

    module.begin_round()
    if not (module.generator and pool.round_number):
        return
    found = list(pool.sample(GENERATOR_SCANS).map_labelled(labelled))
    if any(len(labels) for _, labels in found):
        torch.manual_seed(pool.generator().initial_seed())
        features, labels = (torch.cat(own) for own in zip(*found, strict=True))
        module.generator.fit(features, labels, module.classifier)
