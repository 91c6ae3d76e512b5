"""The three public classes under a plain Trainer."""

import math
from collections import Counter

import numpy as np
import pytest
import torch
from lightning.pytorch import Callback, Trainer, seed_everything
from lightning.pytorch.callbacks import ModelCheckpoint

from select_lightning import ActiveDataModule, ActiveQueryCallback, SegmentationModule
from select_lightning.core.errors import InputError
from select_lightning.models import SPVCNN, MinkNet
from select_lightning.strategies import Random, Scorer, Select
from select_lightning.training import module as module_file

pytestmark = pytest.mark.filterwarnings("ignore::lightning.fabric.utilities.warnings.PossibleUserWarning")


def parts(root, workers=0, backbone=MinkNet, batch_size=2, model=None, **query):
    seed_everything(3, verbose=False)
    data = ActiveDataModule(root, voxel_size=0.8, batch_size=batch_size, num_workers=workers)
    module = SegmentationModule(data.classes, backbone(width=0.07), **(model or {}))
    return module, data, ActiveQueryCallback(**{"voxel_size": 1, "per_scan": 3, "every_n_epochs": 1, **query})


def train(model, data, *callbacks, ckpt_path=None, **settings):
    quiet = {
        "logger": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "enable_checkpointing": False,
    }
    trainer = Trainer(**{"max_epochs": 3, "accelerator": "cpu", **quiet, **settings}, callbacks=list(callbacks))
    trainer.fit(model, datamodule=data, ckpt_path=ckpt_path)
    return trainer


@pytest.mark.parametrize("workers", [0, 2])
def test_every_bought_point_and_no_other_reaches_the_loss(root, workers, monkeypatch):
    model, data, query = parts(root, workers, per_scan=20)
    reached, real_loss = Counter(), module_file.segmentation_loss

    class Watch(Callback):
        def on_train_batch_start(self, trainer, model, batch, index):
            ids = [(scan, point) for scan, size in zip(batch.scans, batch.sizes, strict=True) for point in range(size)]
            self.points = [ids[index] for index in batch.labelled]

    def loss(logits, labels, *settings):
        for point, _, label in zip(watch.points, logits, labels.tolist(), strict=True):
            reached[model.current_epoch, *point, label] += 1
        return real_loss(logits, labels, *settings)

    monkeypatch.setattr(module_file, "segmentation_loss", loss)
    train(model, data, query, watch := Watch())

    bought = [row for row in data.labels.rows() if row[3] >= 0]
    assert {row[0] for row in bought} == {0, 1, 2}
    assert reached == Counter((epoch, *row[1:]) for row in bought for epoch in range(row[0], 3))


def test_the_rate_warms_up_for_an_epoch_and_gradients_are_clipped(root):
    model, data, query = parts(root, model={"lr_per_sample": True, "clip_norm": 0.01})
    rates, norms = [], []

    class Watch(Callback):
        def on_train_batch_start(self, trainer, *args):
            rates.append(trainer.optimizers[0].param_groups[0]["lr"])

        def on_train_batch_end(self, *args):
            norms.append(torch.nn.utils.get_total_norm([weight.grad for weight in model.parameters()]).item())

    optimizer = train(model, data, query, Watch()).optimizers[0]
    shape = [0, 1 / 3, 2 / 3, *((1 + math.cos(math.pi * step / 9)) / 2 for step in range(6))]
    assert rates == pytest.approx([0.02 * (0.001 + 0.999 * value) for value in shape])
    assert norms == pytest.approx([0.01] * 9, rel=1e-3)
    assert [optimizer.defaults[key] for key in ("momentum", "weight_decay", "nesterov")] == [0.9, 1e-4, False]


def test_the_score_is_over_all_original_points(root):
    model, data, query = parts(root)
    train(model, data, query)
    truth, predicted = data.reader.truth("03/000000").numpy(), model.eval()(data.read("03/000000")).numpy()
    truth, predicted = truth[truth >= 0], predicted[truth >= 0]
    ious = [
        np.sum((truth == c) & (predicted == c)) / max(np.sum((truth == c) | (predicted == c)), 1) for c in range(13)
    ]
    assert model.scores.miou == pytest.approx(100 * np.mean(ious)) and model.scores.miou > 0
    assert query.history[-1].scores == model.scores


@pytest.mark.parametrize("backbone", [MinkNet, SPVCNN])
def test_mixed_precision_trains_validates_and_queries(root, backbone):
    model, data, query = parts(root, backbone=backbone)
    train(model, data, query, precision="bf16-mixed", max_epochs=2)
    assert [entry.voxels for entry in query.history] == [15, 15]
    assert all(math.isfinite(entry.loss) and entry.scores for entry in query.history)


def test_a_query_that_buys_nothing_leaves_no_trace_in_training(root):
    class Hesitant(Select):
        def select(self, pool, per_scan):
            assert list(super().select(pool, per_scan))
            yield from ()

    runs = [parts(root, strategy=Hesitant()), parts(root, rounds=0)]
    for run in runs:
        train(*run)
    assert len(runs[0][2].history) == 3
    torch.testing.assert_close(runs[0][0].state_dict(), runs[1][0].state_dict(), rtol=0, atol=0)


def test_round_zero_is_the_same_for_any_strategy_backbone_and_batch_size(root):
    runs = [parts(root), parts(root, backbone=SPVCNN, batch_size=3, strategy=Random())]
    for run in runs:
        train(*run, max_epochs=1)
    assert list(runs[0][1].labels.rows()) == list(runs[1][1].labels.rows())


def test_a_strategy_sees_only_bought_labels_and_only_the_scans_that_the_budget_reaches(root):
    views = []

    class Smallest(Scorer):
        def score(self, view):
            views.append(view)
            return -view.voxels.sizes.float()

    model, data, query = parts(root, batch_size=1, strategy=Smallest(), per_scan=1, rounds=1, budget=2)
    train(model, data, query)

    assert (len(views), query.history[1].points) == (2, 2)
    for view in views:
        first_round = [row[2] for row in data.labels.rows() if row[:2] == (0, view.batch.scans[0])]
        assert view.batch.labelled.tolist() == sorted(first_round) and len(view.batch.labels) == len(first_round)
        assert view.batch.motion is None


@pytest.mark.parametrize("strategy", [Select, Random])
def test_scans_may_run_out_of_voxels(root, strategy):
    model, data, query = parts(root, strategy=strategy(), voxel_size=100, per_scan=5, budget=None)
    train(model, data, query)
    assert query.history[1].points > 0 and query.history[2].points == 0
    assert len(data.labels) == data.train_points


def test_a_checkpoint_taken_before_its_query_still_gets_it(root, tmp_path):
    whole, resumed = parts(root), parts(root)
    early = ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1, save_on_train_epoch_end=False)
    train(*whole, early, enable_checkpointing=True)
    train(*resumed, ckpt_path=tmp_path / "epoch=0.ckpt")
    assert list(resumed[1].labels.rows()) == list(whole[1].labels.rows())
    torch.testing.assert_close(resumed[0].state_dict(), whole[0].state_dict(), rtol=0, atol=0)
    loaded = SegmentationModule.load_from_checkpoint(tmp_path / "epoch=2.ckpt", backbone=MinkNet(width=0.07))
    torch.testing.assert_close(loaded.state_dict(), whole[0].state_dict(), rtol=0, atol=0)


def test_training_without_the_callback_is_refused(root):
    with pytest.raises(InputError, match="ActiveQueryCallback"):
        train(*parts(root)[:2])
