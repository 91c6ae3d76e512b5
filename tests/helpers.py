import csv
import json

import torch
from plyfile import PlyData

from select_lightning.cli.main import main
from select_lightning.core.scan import Batch, Scan

SMALL = {
    "data.voxel_size": 0.8,
    "data.batch_size": 2,
    "data.num_workers": 0,
    "model.backbone.width": 0.07,
    "model.backbone.dropout": 0.2,
    "query.voxel_size": 1.0,
    "query.per_scan": 3,
    "query.every_n_epochs": 2,
    "query.rounds": 2,
    "trainer.max_epochs": 5,
    "trainer.accelerator": "cpu",
    "wandb.mode": "disabled",
}


def fit_arguments(root, run_dir, *extra, preset="poss.yaml", command="fit"):
    settings = {"config": preset, **SMALL, "data.root": root, "run_dir": run_dir}
    return [command, *(f"--{key}={value}" for key, value in settings.items()), *map(str, extra)]


def fit(root, run_dir, *extra, **options):
    return main(fit_arguments(root, run_dir, *extra, **options))


def check(root, run_dir, *extra, **options):
    return fit(root, run_dir, *extra, **options, command="check")


def predict(run_dir, source, output, *extra):
    places = {"ckpt_path": run_dir / "checkpoints" / "last.ckpt", "input": source, "output": output}
    return main(
        ["predict", *(f"--{key}={value}" for key, value in places.items()), *extra, "--trainer.accelerator=cpu"]
    )


def vertices(path):
    return PlyData.read(path, mmap=False)["vertex"].data


def summary(run_dir):
    return json.loads((run_dir / "summary.json").read_text())


def rows(path):
    with path.open() as stream:
        return list(csv.DictReader(stream))


def weights(run_dir):
    return torch.load(run_dir / "checkpoints" / "last.ckpt", weights_only=True)["state_dict"]


def assert_same_run(one, other):
    for name in ("picks.csv", "rounds.csv"):
        assert (one / name).read_text() == (other / name).read_text()
    torch.testing.assert_close(weights(one), weights(other), rtol=0, atol=0)


def sequence(root, name):
    return root / "dataset" / "sequences" / name


def batch_of(*clouds, voxel_size=1.0):
    clouds = [torch.as_tensor(xyz, dtype=torch.float32).reshape(-1, 3) for xyz in clouds]
    scans = [Scan(f"scan{index}", xyz, xyz.sum(dim=1, keepdim=True).sin()) for index, xyz in enumerate(clouds)]
    return Batch.of(scans, voxel_size)


def error_of(status, capsys):
    """The message of a command that was refused."""
    message = capsys.readouterr().err
    assert status == 2
    assert message.startswith("error: ") and message.count("\n") == 1 and len(message) < 600
    return message
