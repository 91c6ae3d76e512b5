"""A pool of made-up scans whose predictions and features are written down, so that the right pick is known."""

import math
from dataclasses import dataclass, replace

import torch

from select_lightning.core.scan import Batch, Pick, Scan
from select_lightning.core.sites import Encoding
from select_lightning.geometry import Voxel
from select_lightning.labels.table import LabelTable
from select_lightning.strategies import View

SURE = (0.98, 0.01, 0.01)


@dataclass
class Point:
    name: str
    xyz: tuple
    p: tuple = SURE
    f: tuple = (0, 0)
    label: int | None = None


def at(name, x, *probabilities, f=(0, 0), label=None, y=0.5, z=0.5):
    """A voxel of 1 m with a point for each row of probabilities."""
    return [Point(name, (x + 0.5 + n / 1000, y, z), p, f, label) for n, p in enumerate(probabilities or [SURE])]


def crowd(count=150, points=1, **values):
    """Voxels that nothing speaks for, so that chance does not find the right one."""
    return [point for n in range(count) for point in at("crowd", -9 - 3 * n, *[SURE] * points, **values)]


class Written:
    """A point's features are `f`. They and its logits travel as its attributes."""

    def encode(self, batch, dropout=False):
        self.logits = batch.attributes[:, 2:]
        return Encoding(batch.attributes[:, :2].contiguous(), torch.arange(len(batch.xyz)))

    def classify(self, features):
        return self.logits.clone() if len(features) == len(self.logits) else torch.zeros(len(features), 3)


class Scene:
    allowance, round_number, unit, names = math.inf, 1, Voxel(1.0), ("a", "b", "c", "d", "e")

    answers = math.inf

    def __init__(self, scans, model=None, poses=None, seed=0, **settings):
        self.points, self.scans, self.model, self.poses, self.seed = (
            scans,
            list(scans),
            model or Written(),
            poses or {},
            seed,
        )
        self.table, self.guessed = LabelTable(self.scans), {}
        for scan, points in scans.items():
            for row, point in enumerate(points):
                if point.label is not None:
                    self.table.add(0, [Pick(scan, torch.tensor([row]))], torch.tensor([point.label]))
        self.class_counts = self.table.class_counts(3)
        vars(self).update(settings)

    def picked(self, strategy, per_scan=1):
        torch.manual_seed(self.seed)
        return [self.name(pick) for pick in strategy.select(self, per_scan) if pick.guesses is None]

    def name(self, pick):
        return self.points[pick.scan][pick.points[0]].name

    def views(self, divide):
        for scan, points in self.points.items():
            attributes = torch.tensor([[*point.f, *(math.log(max(p, 1e-30)) for p in point.p)] for point in points])
            batch = Batch.of([Scan(scan, torch.tensor([point.xyz for point in points]).float(), attributes)], 0.05)
            labelled, labels = self.table.of_batch(batch)
            batch = replace(batch, labelled=labelled, labels=labels)
            if len(voxels := divide(batch)):
                yield View(
                    batch, voxels, self.model, self.seed, self.unit, self.names, self.round_number, self.class_counts
                )

    def map(self, visit, recorded_order=False):
        return map(visit, self.views(lambda batch: self.unit.divide(batch, batch.labelled)))

    def map_labelled(self, visit):
        return map(visit, self.views(self.unit.labelled))

    def split(self, size):
        return [self]

    def affords(self, pick):
        return True

    def generator(self):
        return torch.Generator().manual_seed(self.seed)

    def pose(self, scan):
        pose = torch.eye(4, dtype=torch.double)
        pose[0, 3] = self.poses.get(scan, 0)
        return pose

    def pseudo_labelled(self, scan):
        return torch.tensor(self.guessed.get(scan, []), dtype=torch.long)
