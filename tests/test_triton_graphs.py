"""Captured training steps: real CUDA graphs on a GPU, and a recording of them without one."""

from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from dense import random_cells, sites_of_cells
from engines import DEVICE, EveryOperation, Shallow, assert_close, assert_matches_torch
from helpers import batch_of
from lightning.pytorch import Trainer, seed_everything
from lightning.pytorch.callbacks import LambdaCallback
from torch import nn

from select_lightning import ActiveDataModule, ActiveQueryCallback, SegmentationModule
from select_lightning.data.staging import sites_of, stage
from select_lightning.sparse import choice, create_engine
from select_lightning.strategies import Random

pytest.importorskip("triton")

import recorded_graphs

from select_lightning.sparse.triton_engine import layer


@pytest.fixture(autouse=True)
def graphs(monkeypatch):
    torch.manual_seed(0)
    if DEVICE == "cpu":
        recorded_graphs.install(monkeypatch)


def cloud(share, seed=0):
    return sites_of_cells(random_cells(seed, 6, share).to(DEVICE), levels=2)


def test_a_replay_follows_its_batch_and_an_overflow_makes_the_capacity_grow():
    engine, network, capacities = create_engine("triton"), EveryOperation(3, 5), []
    for seed, share in enumerate([0.1, 0.2, 0.4, 0.03]):
        assert_matches_torch(engine, network, cloud(share, seed))
        capacities.append(engine.capacities[0])
        nn.init.normal_(network.cube.weight)
    assert capacities == [128, 128, 256, 256]


class OnEngine(nn.Module):
    def __init__(self, network, engine):
        super().__init__()
        self.network, self.engine = network, create_engine(engine)

    def forward(self, sites):
        return self.engine.encode(self.network, sites).features.square().mean()


def test_gradients_accumulate_and_reach_ddps_hooks(tmp_path):
    network, batches, reduced = EveryOperation(3, 5).to(DEVICE), [cloud(0.1, seed) for seed in range(2)], []
    reference = OnEngine(deepcopy(network), "torch")

    def doubled(state, bucket):
        reduced.append(bucket.index())
        (result := torch.futures.Future()).set_result(2 * bucket.buffer())
        return result

    torch.distributed.init_process_group("gloo", init_method=f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        ours = nn.parallel.DistributedDataParallel(OnEngine(network, "triton"))
        ours.register_comm_hook(None, doubled)
        with ours.no_sync():
            ours(batches[0]).backward()
        ours(batches[1]).backward()
    finally:
        torch.distributed.destroy_process_group()
    for sites in batches:
        (2 * reference(sites)).backward()

    assert reduced == [0]
    assert_close(*({name: w.grad for name, w in model.named_parameters()} for model in (ours.module, reference)), 1e-4)


def test_a_pass_that_was_overwritten_refuses_its_backward_pass():
    model = OnEngine(EveryOperation(1, 1).to(DEVICE), "triton")
    first, _ = model(cloud(0.02)), model(cloud(0.02, seed=1))
    with pytest.raises(RuntimeError, match="overwritten"):
        first.backward()


@pytest.mark.filterwarnings("ignore::lightning.fabric.utilities.warnings.PossibleUserWarning")
def test_lightning_trains_and_validates_to_the_same_weights_on_both_engines(root):
    models = []
    for engine in ("triton", "torch"):
        seed_everything(0, verbose=False)
        data = ActiveDataModule(root, voxel_size=12, batch_size=1, num_workers=0, train_split=[0, 1, 2])
        models.append(SegmentationModule(data.classes, Shallow(), engine, lr=0.1))
        quiet = {
            "logger": False,
            "enable_checkpointing": False,
            "enable_progress_bar": False,
            "num_sanity_val_steps": 0,
        }
        query = ActiveQueryCallback(Random(), per_scan=20)
        Trainer(max_epochs=1, accelerator=DEVICE, devices=1, callbacks=[query], **quiet).fit(models[-1], data)
    assert_close(models[0].state_dict(), models[1].state_dict(), 1e-4)
    assert models[0].scores.miou == pytest.approx(models[1].scores.miou, abs=0.01)
    assert deepcopy(models[0]).engine == "triton"


def test_a_training_step_never_waits_for_the_device():
    module = SegmentationModule(list("abc"), Shallow(), "triton").to(DEVICE)
    batch = replace(batch_of(torch.randn(30, 3)), labelled=torch.arange(6), labels=torch.arange(6) % 3)
    batch = replace(batch := stage(batch, module.device), sites=sites_of(batch))
    optimizer = torch.optim.SGD(module.parameters(), 0.1)
    before = module.backbone.layers.cube.weight.clone()
    module.training_step(batch).backward()  # captures

    with recorded_graphs.Graph():
        module.training_step(batch).backward()
        nn.utils.clip_grad_norm_(module.parameters(), 10)
        optimizer.step()
    assert not torch.equal(module.backbone.layers.cube.weight, before)


def fit_on_auto(root, monkeypatch, engine="auto"):
    monkeypatch.setitem(choice.FASTEST, "cpu", "triton")
    seed_everything(0, verbose=False)
    data = ActiveDataModule(root, voxel_size=12, batch_size=1, num_workers=0, train_split=[0, 1], val_split=[])
    module, used = SegmentationModule(data.classes, Shallow(), engine, lr=0.1), []
    note = LambdaCallback(on_train_end=lambda *_: used.append(module.engine_in_use))
    callbacks = [ActiveQueryCallback(Random(), per_scan=20), note]
    Trainer(max_epochs=1, accelerator=DEVICE, devices=1, callbacks=callbacks, barebones=True).fit(module, data)
    return used[0], {**module.state_dict(), "next draw": torch.rand(1)}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_auto_keeps_a_sound_triton_and_its_check_leaves_no_trace(root, monkeypatch, caplog):
    used, results = fit_on_auto(root, monkeypatch)
    assert used == "triton" and "failed its check" not in caplog.text
    assert_close(results, fit_on_auto(root, monkeypatch, "triton")[1], 0 if DEVICE == "cpu" else 1e-4)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("kernel", "spoil", "said"),
    [
        ("convolve", lambda y: y.flip(1).contiguous(), "the outputs differ"),
        ("weight_gradient", lambda dw: dw.flip(0), "the gradients of"),
        ("weight_gradient", lambda dw: dw * torch.nan, "the gradients of"),
        ("weight_gradient", lambda dw: 1 / 0, "it raised ZeroDivisionError"),
    ],
)
def test_auto_turns_to_torch_when_a_kernel_is_wrong(root, monkeypatch, caplog, kernel, spoil, said):
    sound = getattr(layer, kernel)
    monkeypatch.setattr(layer, kernel, lambda *args, **kwargs: spoil(sound(*args, **kwargs)))
    used, results = fit_on_auto(root, monkeypatch)
    assert used == "torch" and caplog.text.count("Going on with torch") == 1 and said in caplog.text
    assert_close(results, fit_on_auto(root, monkeypatch, "torch")[1], 0 if DEVICE == "cpu" else 1e-4)
