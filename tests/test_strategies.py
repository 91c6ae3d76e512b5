from collections import Counter
from dataclasses import dataclass

import pytest
import torch
from helpers import batch_of

from select_lightning.core.errors import InputError
from select_lightning.core.sites import Encoding
from select_lightning.geometry import Voxel
from select_lightning.strategies import Random, Select, View
from select_lightning.strategies.select import class_balance, confidence, predicted_counts
from select_lightning.strategies.subset import feature_variance

# The worked example: the voxel, the features and the logits of each point.
EXAMPLE = [
    ("A", (0, 0, 6), (3, 1, 0)),
    ("A", (0, 2, 4), (2, 0, 1)),
    ("B", (1, 1, 1), (0.1, 0, 0)),
    ("C", (4, 0, 0), (1, 1.5, 0)),
    ("C", (2, 0, 0), (0, 2, 1)),
    ("C", (3, 0, 3), (1.8, 0.4, 0)),
    ("D", (0, 4, 0), (0, 0.5, 1)),
]
FEATURES, LOGITS = (torch.tensor([point[column] for point in EXAMPLE]).float() for column in (1, 2))
XYZ = [("ABCD".index(voxel), 0, 0) for voxel, _, _ in EXAMPLE]
LABELLED = torch.tensor([10, 0, 3])


class ExampleModel:
    def encode(self, batch, dropout=False):
        return Encoding(FEATURES, torch.arange(len(batch.xyz)) % len(FEATURES))

    def classify(self, features):
        return LOGITS[torch.cdist(features, FEATURES).argmin(dim=1)]


@dataclass
class ExamplePool:
    scans: int = 1
    class_counts: torch.Tensor = LABELLED
    model: object = None
    allowance: int = 99
    seed: int = 0

    def map(self, visit):
        batch = batch_of(*[XYZ] * self.scans)
        yield visit(View(batch, Voxel(1).divide(batch), self.model or ExampleModel(), self.seed))

    def affords(self, pick):
        return len(pick.points) <= self.allowance


def picked(strategy, pool=None, per_scan=1):
    return "".join(EXAMPLE[pick.points[0]][0] for pick in strategy.select(pool or ExamplePool(), per_scan))


def test_the_worked_example_stage_by_stage():
    voxels = Voxel(1).divide(batch_of(XYZ))
    counts = predicted_counts(voxels, LOGITS)
    assert feature_variance(voxels.mean(FEATURES)).tolist() == pytest.approx([4.66667, 0, 1.55556, 3.55556], abs=1e-5)
    assert confidence(voxels, LOGITS).tolist() == pytest.approx([2.5, 0.1, 1.3, 1.0])
    assert counts.tolist() == [[2, 0, 0], [1, 0, 0], [1, 2, 0], [0, 0, 1]]
    assert class_balance(LABELLED, counts).tolist() == pytest.approx([1.036913, 1.040305, 1.064249, 1.054990], abs=1e-6)


def test_the_worked_example_picks():
    assert picked(Select(subset=3, shortlist=2, passes=1)) == "C"
    assert picked(Select(subset=3, shortlist=1, passes=1)) == "D"  # stage 3 has no choice
    assert picked(Select(subset=4, shortlist=2, passes=1)) == "D"  # stage 1 drops nothing


@pytest.mark.parametrize(
    ("stages", "pick"),
    [([1], "A"), ([2], "B"), ([3], "C"), ([1, 2], "D"), ([2, 3], "D"), ([1, 3], "C"), ([1, 2, 3], "C")],
)
def test_any_stages_of_the_worked_example(stages, pick):
    assert picked(Select(subset=3, shortlist=2, passes=1, stages=stages)) == pick


def test_a_stage_keeps_everything_when_it_has_too_few_and_stage_one_never_starves_stage_two():
    assert sorted(picked(Select(subset=1, passes=1), per_scan=9)) == list("ABCD")


def test_picks_count_towards_the_balance_of_later_scans_unless_the_budget_passes_them_over():
    strategy, counts = Select(subset=3, shortlist=2, passes=1), torch.tensor([3, 0, 2])
    assert picked(strategy, ExamplePool(2, counts)) == "CD"
    assert picked(strategy, ExamplePool(2, counts, allowance=2)) == "CC"


def test_class_balance_tells_candidates_apart_among_many_labels():
    balance = class_balance(torch.tensor([300_000, 300_010, 299_990]), torch.eye(3).long())
    assert balance.argsort(descending=True).tolist() == [2, 0, 1]


@pytest.mark.parametrize(("place", "backbone_passes"), [("classifier", [False]), ("backbone", [False] + [True] * 4)])
def test_one_clean_pass_and_four_with_dropout(place, backbone_passes):
    encoded, classified = [], []

    class Spy:
        def encode(self, batch, dropout=False):
            encoded.append(dropout)
            return Encoding(torch.ones(7, 2000), torch.arange(7))

        def classify(self, features):
            classified.append(float((features == 0).float().mean()))
            return LOGITS.clone()

    torch.manual_seed(0)
    picked(Select(dropout_in=place), ExamplePool(model=Spy()))
    assert encoded == backbone_passes
    assert classified == pytest.approx([0] + [0.3 * (place == "classifier")] * 4, abs=0.02)


def test_passes_without_dropout_are_refused():
    with pytest.raises(InputError, match=r"query\.strategy\.dropout"):
        Select(dropout=0)


def test_random_is_uniform_over_voxels_and_not_over_points():
    counts = Counter(picked(Random(), ExamplePool(seed=seed)) for seed in range(1000))
    assert all(210 < counts[voxel] < 290 for voxel in "ABCD")
