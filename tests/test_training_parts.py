"""What methods add to training."""

import math
from copy import deepcopy

import downloads
import pytest
import torch
import torch.nn.functional as F
from dense import random_cells, sites_of_cells
from helpers import fit_arguments, rows
from lightning.pytorch import Callback
from test_python_api import parts, train

from select_lightning import ActiveDataModule
from select_lightning.cli.experiment import Experiment
from select_lightning.cli.main import main
from select_lightning.core import keys
from select_lightning.core.scan import Pick
from select_lightning.data import indoor
from select_lightning.extras import generator as generator_file
from select_lightning.extras.generator import FeatureGenerator
from select_lightning.extras.propagation import Propagation, propagated
from select_lightning.extras.teacher import teacher_loss
from select_lightning.models import MinkNet, SqnNet
from select_lightning.sparse.torch_engine.grid import TorchGrid
from select_lightning.training.losses import class_weights, segmentation_loss

pytestmark = pytest.mark.filterwarnings("ignore::lightning.fabric.utilities.warnings.PossibleUserWarning")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_teachers_loss_by_hand():
    student, teacher = (
        torch.tensor([[0.5, 0.5], [0.2, 0.8], [0.6, 0.4]]),
        torch.tensor([[0.9, 0.1], [0.3, 0.7], [0.2, 0.8]]),
    )
    divergence = (teacher * (teacher / student).log()).sum() / 6
    for unlabelled, pseudo in (([True, True, False], -math.log(0.5)), ([False, True, False], 0)):
        assert teacher_loss(student.log(), teacher.log(), torch.tensor(unlabelled), 0.75) == pytest.approx(
            pseudo + divergence
        )


def test_the_teacher_sees_the_plain_scan_follows_each_step_and_is_reset_each_round(root):
    model, data, query = parts(root, model={"mean_teacher": True}, every_n_epochs=2)
    same_at_start, seen = [], []
    model.teacher.backbone.register_forward_pre_hook(lambda net, inputs: seen.append((net.training, inputs[0])))

    class Watch(Callback):
        def on_train_epoch_start(self, trainer, model):
            same_at_start.append(torch.equal(model.teacher.classifier.weight, model.classifier.weight))

        def on_train_batch_start(self, *args):
            self.before = deepcopy(model.teacher.backbone.stem[0].weight)

        def on_train_batch_end(self, trainer, model, outputs, batch, index):
            expected = 0.955 * self.before + 0.045 * model.backbone.stem[0].weight
            torch.testing.assert_close(model.teacher.backbone.stem[0].weight, expected, rtol=0, atol=1e-7)
            assert seen[-1][0] and torch.isin(seen[-1][1][:, 0], batch.xyz[:, 0]).all()

    train(model, data, query, Watch())
    assert same_at_start == [True, False, True] and len(seen) == 9


def test_rows_that_stand_for_several_points_give_the_same_loss():
    logits, labels, counts = torch.randn(9, 4), torch.randint(3, (9,)), torch.randint(1, 6, (9,))
    each, weights = torch.repeat_interleave(counts), class_weights("inverse_sqrt", torch.tensor([1, 4, 20, 0]))
    assert weights.tolist() == pytest.approx([5, 2.5, 1.118034, 5])
    assert class_weights("inverse", torch.tensor([2, 23])).tolist() == pytest.approx([10, 1 / 0.94])
    assert segmentation_loss(logits, labels, 0.1, counts=counts) == pytest.approx(
        segmentation_loss(logits[each], labels[each], 0.1)
    )
    assert segmentation_loss(logits, labels, 0, 0, weights, counts) == pytest.approx(
        F.cross_entropy(logits[each], labels[each], weights)
    )


def test_the_generator_learns_each_classs_features_and_is_silent_before():
    labels = torch.arange(200) % 2
    means = torch.tensor([[5.0, 0, 1], [-5, 3, 1]])
    features, head, made = (
        means[labels] + 0.3 * torch.randn(200, 3),
        torch.nn.Linear(3, 2),
        FeatureGenerator().sized(3, 2),
    )
    head.weight.data, head.bias.data = torch.tensor([[1.0, 0, 0], [-1, 0, 0]]), torch.zeros(2)
    assert made.generated_loss(features, labels, head) == 0
    made.fit(features, labels, head)
    assert torch.equal(torch.cdist(made.sample(labels), means).argmin(dim=1), labels)
    head.weight.data.zero_()
    (loss := made.generated_loss(features, labels, head)).backward()
    assert loss.item() == pytest.approx(2 * math.log(2)) and head.weight.grad[0, 0] < 0


def test_the_generator_is_fitted_after_a_query_and_then_changes_training(root, monkeypatch):
    monkeypatch.setattr(generator_file, "FIT_STEPS", 2)
    runs = [parts(root, model={"generator": on}) for on in (True, False)]
    for run in runs:
        train(*run, max_epochs=2)
    with_it, without = ([entry.loss for entry in query.history] for _, _, query in runs)
    assert with_it[0] == pytest.approx(without[0], abs=0.02) and with_it[1] > without[1] + 1


def test_propagation_spreads_the_majority_and_stays_apart_from_bought_labels(root):
    cluster = torch.tensor([0, 0, 0, 0, 1, 1, 2, 3, 3])
    spread = propagated(cluster, torch.tensor([0, 1, 2, 4, 7]), torch.tensor([2, 1, 2, -1, 0]))
    assert spread.tolist() == [2, 2, 2, 2, -1, -1, -1, 0, 0]

    data = ActiveDataModule(root, num_workers=0, train_split=[0])
    data.setup("fit")
    data.feed.extras = [Propagation(5)]
    data.labels.add(0, [Pick("00/000000", torch.tensor([5]))], torch.tensor([2]))
    data.pseudo_labels.add(0, [Pick("00/000000", torch.tensor([5, 900]))], torch.tensor([7, 7]))
    (batch,) = data.train_dataloader()
    assert (batch.labelled.tolist(), batch.labels.tolist(), len(data.labels)) == ([5], [2], 1)
    assert batch.guesses[[5, 900]].tolist() == [-1, 7] and 10 < (batch.guesses == 2).sum() < len(batch.xyz) - 10


def test_sqns_head_has_no_decoder_and_averages_the_three_nearest_sites():
    assert not any("decoder" in name for name in SqnNet().state_dict())
    assert [tuple(layer.weight.shape[1:]) for layer in SqnNet().head] == [
        (480, 256),
        (256, 128),
        (128, 64),
        (64, 64),
        (64, 32),
    ]
    sites = sites_of_cells(random_cells(0, 12, 0.5))
    fine, coarse = keys.unpack(sites.keys[0]) + 0.5, 4 * (keys.unpack(sites.keys[2]) + 0.5)
    shares = TorchGrid(sites).nearest(torch.eye(len(coarse)), 2)
    distance = torch.cdist(fine, coarse) + 99 * (keys.scan_of(sites.keys[0])[:, None] != keys.scan_of(sites.keys[2]))
    assert shares.unique().tolist() == pytest.approx([0, 1 / 3])
    torch.testing.assert_close((shares * distance).sum(dim=1), distance.topk(3, largest=False).values.mean(dim=1))


def test_indoor_augmentation_is_smooth_upright_and_never_mirrors():
    xyz = torch.cartesian_prod(*[torch.linspace(0, 4, 9)] * 3)
    noise = [
        indoor.smooth_noise(torch.rand(4000, 3) * 8 + shift, 0.2, torch.Generator().manual_seed(0)) for shift in (0, 5)
    ]
    # Two 3-boxes are the kernel (1, 2, 3, 2, 1) / 9 along each axis, and interpolation takes a little more.
    assert all(0.8 < own.std() / (19 / 81) ** 1.5 < 1 for own in noise)
    for seed in range(12):
        moved, colour = indoor.distorted(xyz, torch.full_like(xyz, 0.5), seed)
        affine = torch.linalg.lstsq(F.pad(xyz, (0, 1), value=1), moved).solution
        assert torch.det(affine[:3]) > 0.5 and affine[2, 2] > 0.7 and abs(colour.mean(dim=0) - 0.5).max() < 0.11
        assert (F.pad(xyz, (0, 1), value=1) @ affine - moved).abs().max() < 1
    assert not torch.equal(moved, indoor.distorted(xyz, colour, 0)[0]) and torch.equal(
        moved, indoor.distorted(xyz, colour, seed)[0]
    )


def test_hpals_network_and_schedule(tmp_path):
    root, rates = downloads.s3dis(tmp_path), []
    whole = Experiment("fit", ["--config=s3dis.yaml", f"--data.root={root}"])
    assert sum(weight.numel() for weight in whole.model.parameters() if weight.requires_grad) == 21_724_461
    assert isinstance(whole.model.backbone, MinkNet)
    assert [
        epoch * whole.datamodule.steps_per_epoch for epoch in whole.query.query_epochs(whole.build_trainer([]))
    ] == [60_000, 120_000, 180_000, 240_000]

    class Watch(Callback):
        def on_train_batch_start(self, trainer, *args):
            rates.append(trainer.optimizers[0].param_groups[0]["lr"])

    small = [
        "--model.backbone.width=0.07",
        "--data.steps_per_epoch=5",
        "--model.cosine_steps=2",
        "--data.num_workers=0",
    ]
    short = Experiment("fit", ["--config=s3dis.yaml", f"--data.root={root}", *small])
    trainer = train(short.model, short.datamodule, short.query, Watch(), max_epochs=1)
    assert rates == pytest.approx([0.1, 0.05, 0, 0.05, 0.1]) and trainer.optimizers[0].defaults["dampening"] == 0.1


@pytest.mark.parametrize(("budget", "points"), [("--query.share=0.03", 16), ("--config=hpal/20_points.yaml", 20)])
def test_hpals_budgets_buy_single_points(tmp_path, budget, points):
    settings = [
        "--query.per_scan=null",
        budget,
        "--data.steps_per_epoch=1",
        "--query.every_n_epochs=1",
        "--data.subsample=null",
    ]
    assert (
        main(
            fit_arguments(
                downloads.s3dis(tmp_path), tmp_path / "run", *settings, "--trainer.max_epochs=3", preset="s3dis"
            )
        )
        == 0
    )
    assert [(row["voxels"], row["points"]) for row in rows(tmp_path / "run" / "rounds.csv")] == [(str(points),) * 2] * 3
