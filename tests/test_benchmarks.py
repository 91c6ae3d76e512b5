"""The benchmark still runs, and compares like with like. No time is asserted."""

import loop
import queries
import steps
import torch
from measure import link_scans
from peers import PeerNet
from workload import Workload

from select_lightning import SegmentationModule
from select_lightning.models import MinkNet


def test_a_peers_network_has_minknets_parameter_count():
    class Peer:
        def conv(self, kernel, inputs, outputs, level):
            return torch.nn.Linear(kernel.offsets * inputs, outputs, bias=False)

    models = PeerNet(Peer(), 3, width=1), SegmentationModule(list("abc"), MinkNet())
    assert len({sum(weight.numel() for weight in model.parameters()) for model in models}) == 1


def test_every_measurement_runs(root, tmp_path):
    workload = Workload(link_scans(root, tmp_path, 3), True, torch.device("cpu"), 0.05, 2.0, batch_size=2)
    figures = [steps.measure("numba", "SPVCNN", training, workload, 1) for training in (True, False)]
    assert all(value > 0 for pair in [*figures, loop.measure(workload)] for value in pair)


def test_the_strategies_benchmark_runs(root, finished, tmp_path):
    network = [
        "--model.backbone.width=0.07",
        "--data.voxel_size=2",
        f"--model.weights_from={finished}/checkpoints/last.ckpt",
    ]
    arguments = ["--config=poss.yaml", f"--data.root={link_scans(root, tmp_path, 2)}", *network]
    assert all(value > 0 for name in (None, "Entropy") for value in queries.query(arguments, name))
    assert queries.stage_one(arguments).keys() == {"variance", "kmeans"}
