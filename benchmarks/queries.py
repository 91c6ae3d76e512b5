"""Each strategy's query as a multiple of an inference pass, and its peak memory, on a small and a large pool."""

import argparse
import math
import os
import resource
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from lightning.pytorch import Callback
from measure import alone, command, link_scans, peak_gb

from select_lightning import strategies
from select_lightning.active.pool import TrainingPool
from select_lightning.cli.experiment import Experiment
from select_lightning.datasets.simulator import simulate
from select_lightning.io import cache
from select_lightning.strategies.subset import subset_scores
from select_lightning.training.inference import predicting

NAMES = ["Select", "Frugal", "Random", "Entropy", "Margin", "Annotator", "CoreSet", "Badge", "Bgadl"]
NAMES += ["Redal", "Lidal", "Ssdr", "Basal", "Milan", "Sqn", "Hpal"]
POOL = ["--data.train_split=[0]", "--data.val_split=[]", "--data.num_workers=0", "--query.budget=null"]


class Paused(Exception):
    pass


class PauseBeforeTraining(Callback):
    def on_train_start(self, trainer, module):
        raise Paused


def after_round_0(arguments, name="Select"):
    """Every strategy gets the same network, whatever its overlay says."""
    experiment = Experiment("fit", [*arguments, *POOL])
    experiment.query.source.strategy = getattr(strategies, name)()
    trainer = experiment.build_trainer([experiment.query, PauseBeforeTraining()])
    with suppress(Paused):
        trainer.fit(experiment.model, datamodule=experiment.datamodule)
    return experiment.model.to(trainer.strategy.root_device), experiment.datamodule, experiment.query


def query(arguments, name):
    """Seconds and peak GB of a query, or of a plain inference pass for None."""
    model, data, callback = after_round_0(arguments, name or "Select")
    clock = time.process_time if model.device.type == "cpu" else time.perf_counter  # other work must not count
    started = clock()
    if name:
        callback.run_round(model.trainer, epochs_done=1)
    else:
        with predicting(model) as predictor:
            for batch in data.pool_dataloader(data.train_scans):
                predictor.predict(batch)
    return clock() - started, peak_gb(resource.getrusage(resource.RUSAGE_SELF))


def stage_one(arguments):
    """The seconds of SELECT's stage 1 alone, after the network has run."""
    model, data, callback = after_round_0(arguments)
    seconds = {"variance": 0.0, "kmeans": 0.0}

    def visit(view):
        view.encoding.features.cpu()
        for rule in seconds:
            started = time.process_time()
            view.voxels.best(subset_scores(view, rule, 200), 200).cpu()
            seconds[rule] += time.process_time() - started

    with predicting(model) as predictor:
        list(
            TrainingPool(data, predictor, callback.progress, data.train_scans[:4], 1, callback.unit, math.inf).map(
                visit
            )
        )
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--root", type=Path, help="a SemanticKITTI download; small simulated scans without one")
    parser.add_argument("--width", type=float, default=0.25, help="of MinkNet")
    parser.add_argument("--voxel_size", type=float, default=0.3, help="in metres")
    parser.add_argument("--scans", type=int, nargs="*", default=[45, 450], help="the sizes of the pool")
    parser.add_argument("--strategies", nargs="+", default=NAMES)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ[cache.VARIABLE] = str(scratch / "cache")
        if options.root is None:
            simulate(scratch / "few", frames=8, column_step=16)

        def arguments(scans):
            root = scratch / str(scans)
            if not root.exists():
                link_scans(options.root or scratch / "few", root, scans)
            network = f"--model.backbone.width={options.width}", f"--data.voxel_size={options.voxel_size}"
            preset = f"--config={'kitti' if options.root else 'poss'}.yaml"
            return [preset, f"--data.root={root}", "--model.backbone=MinkNet", *network]

        # An untrained network is equally unsure everywhere, which no run meets.
        brief = "--query.strategy=Full", "--trainer.max_epochs=20", "--data.batch_size=1", "--wandb.mode=disabled"
        command("fit", *arguments(4), "--config=recommended.yaml", *POOL, *brief, f"--run_dir={scratch / 'run'}")
        trained = [f"--model.weights_from={scratch / 'run/checkpoints/last.ckpt'}", "--model.scale_inputs=true"]
        seconds = alone(stage_one, [*arguments(4), *trained])
        print(f"SELECT's stage 1 is {seconds['kmeans'] / seconds['variance']:.0f} times faster than k-means.")
        for scans in options.scans:
            inference, peak = alone(query, [*arguments(scans), *trained], None)
            print(f"{scans} scans: inference takes {inference:.1f} s and {peak:.2f} GB")
            for strategy in options.strategies:
                taken, peak = alone(query, [*arguments(scans), *trained], strategy)
                print(f"  {strategy:<10}{taken / inference:6.2f}x{peak:6.2f} GB", flush=True)


if __name__ == "__main__":
    main()
