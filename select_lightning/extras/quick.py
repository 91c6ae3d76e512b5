"""A small model that learns from the labelled cells alone, in seconds. It picks the rounds, and teaches the network."""

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor, nn

from select_lightning.core.cells import Cells
from select_lightning.core.errors import require
from select_lightning.core.scan import IGNORE, Batch
from select_lightning.core.sites import Encoding
from select_lightning.extras.cell_net import HIDDEN, CellNet
from select_lightning.extras.extra import Extra, Labelled, Student
from select_lightning.geometry.points import mean_by

STEPS, BATCH, LR, DECAY = 700, 256, 5e-3, 1.0


class QuickModel(Extra):
    name, picks_rounds = "quick_model", True

    def attach(self, student: Student) -> None:
        require(student.cell_net is not None, "model.quick_model", True, "false unless data.shape_cell is set")
        assert student.cell_net
        self.cell_net = CellNet(len(student.cell_net.centre))
        self.classifier = nn.Linear(HIDDEN, student.classifier.out_features)
        self.requires_grad_(False)

    def begin_round(self, student: Student, number: int, labelled: Labelled) -> None:
        """From scratch, and on the CPU, so that every process ends with the same weights."""
        features, labels, weights = labelled.labelled_cells()
        if not len(labels):
            return
        assert student.cell_net
        fresh = nn.Sequential(net := CellNet(features.shape[1]), nn.Linear(HIDDEN, self.classifier.out_features))
        net.centre, net.spread = student.cell_net.centre.cpu(), student.cell_net.spread.cpu()
        optimizer = torch.optim.AdamW(fresh.parameters(), LR, weight_decay=DECAY, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LR, total_steps=STEPS, pct_start=0.2)
        with torch.enable_grad():
            for rows in draw(weights, STEPS * BATCH).split(BATCH):
                optimizer.zero_grad()
                F.cross_entropy(fresh(features[rows]), labels[rows], label_smoothing=0.05).backward()
                optimizer.step()
                schedule.step()
        self.cell_net.load_state_dict(net.state_dict())
        self.classifier.load_state_dict(fresh[1].state_dict())
        # A fresh network starts as this model, and learns what the surroundings add.
        if not student.global_step and student.inherited_classes is None:
            student.cell_net.load_state_dict(net.state_dict())
            weight = F.pad(self.classifier.weight, (student.classifier.in_features - HIDDEN, 0))
            student.classifier.load_state_dict({"weight": weight, "bias": self.classifier.bias})

    def encode(self, batch: Batch, dropout: bool = False) -> Encoding:
        assert batch.cells
        return Encoding(self.cell_net.train(dropout)(batch.cells.features), batch.cells.of_point)

    def classify(self, features: Float[Tensor, "rows hidden"]) -> Float[Tensor, "rows classes"]:
        logits: Tensor = self.classifier(features)
        return logits

    def logits(self, batch: Batch) -> tuple[Float[Tensor, "cells classes"], Int[Tensor, " points"]]:
        assert batch.cells
        return self._by_segment(batch.cells.to(self.classifier.weight.device)).log().cpu(), batch.cells.of_point.cpu()

    def predict(self, batch: Batch) -> Int[Tensor, " points"]:
        logits, cells = self.logits(batch)
        return logits.argmax(dim=1)[cells]

    def loss(self, student: Student, batch: Batch, encoding: Encoding) -> Float[Tensor, ""]:
        assert batch.cells
        unlabelled = batch.label_of_point() == IGNORE
        taught = F.normalize(self._by_segment(batch.cells)[batch.cells.of_point[unlabelled]].square(), p=1)
        logits = student.classifier(encoding.features.index_select(0, encoding.site_of_point[unlabelled]))
        has_learnt = self.cell_net.centre.any()  # under full supervision there is no round to learn in
        return has_learnt * F.cross_entropy(logits.float(), taught, reduction="sum") / max(len(taught), 1)

    def _by_segment(self, cells: Cells) -> Float[Tensor, "cells classes"]:
        probabilities = self.classify(self.cell_net.eval()(cells.features)).float().softmax(dim=1)
        return mean_by(probabilities, cells.segment)[cells.segment]


def draw(
    weights: Float[Tensor, " rows"], count: int, generator: torch.Generator | None = None
) -> Int[Tensor, " count"]:
    """With replacement. Unlike torch.multinomial, it takes any number of rows."""
    ends = weights.double().cumsum(dim=0)
    return torch.searchsorted(ends, ends[-1] * torch.rand(count, dtype=torch.double, generator=generator))
