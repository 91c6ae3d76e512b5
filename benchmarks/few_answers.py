"""What auto.yaml scores from a few hundred answers, beside random questions and a random forest."""

import argparse
import json
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from measure import command
from sklearn.ensemble import RandomForestClassifier

from select_lightning import SegmentationModule
from select_lightning.cli.experiment import Experiment
from select_lightning.core.scan import IGNORE, Batch
from select_lightning.training.inference import predicting
from select_lightning.training.scores import Scores

SCORED = "car truck person road parking sidewalk building fence vegetation trunk terrain pole traffic-sign"
AERIAL = {"other": [1, 64], "ground": 2, "low vegetation": [3, 4], "high vegetation": 5, "building": 6}
ROWS = {"auto": [], "random": ["--query.strategy=Random", "--query.first_round=Random"]}


def tasks(options):
    """Each one's arguments, and the splits that it is scored on."""
    frames = {"class_path": "SemanticKITTI", "init_args": {"frames": [0, 2, 4, 6, 8]}}
    kitti = {"root": options.kitti, "dataset": frames, "train_split": [*range(7), 9, 10], "val_split": [7, 8]}
    described = {"classes": AERIAL, "ignore": [9, 65], "label_field": "classification"}
    aerial = {"root": options.aerial, "dataset": {"class_path": "Custom", "init_args": described}}
    aerial |= {"train_split": ["train"], "val_split": ["near"]}
    for name, data, answers, others in (
        ("kitti", kitti, 1200, []),
        ("kitti", kitti, 300, []),
        ("aerial", aerial, 288, ["far"]),
    ):
        if data["root"]:
            words = ["--config=auto.yaml", "--config", json.dumps({"data": data}), f"--query.answers={answers}"]
            yield (
                f"{name}-{answers}",
                [*words, "--wandb.mode=disabled"],
                [data["val_split"], *([part] for part in others), data["train_split"]],
            )


def mean_iou(scores):
    return fmean(scores.iou[name] or 0 for name in SCORED.split()) if "car" in scores.iou else scores.miou


def scores_of(predict, data, splits):
    """Training scans are scored by the model alone, without the answers laid over it."""
    found = []
    for parts in splits:
        classes = len(data.classes)
        counts = torch.zeros(classes**2, dtype=torch.long)
        for name in data.reader.index(data.dataset.parts(parts), "split"):
            scan, truth = data.reader.with_truth(name)
            for tile in data.tiler.tiles_of(scan):
                batch = Batch.of([tile], data.voxel_size)
                counted = (truth[tile.rows] != IGNORE) & ~batch.in_margin(batch.xyz)
                counts += (truth[tile.rows] * classes + predict(batch))[counted].bincount(minlength=classes**2)
        found.append(mean_iou(Scores.of(counts.view(classes, -1), data.dataset)))
    return found


def forest(data, answers, seed):
    """On the same shape features, from random cells with the class of one of their points."""
    rng, features, labels = np.random.default_rng(seed), [], []
    for name, count in zip(*np.unique(rng.choice(data.train_scans, answers), return_counts=True), strict=True):
        scan, truth = data.reader.with_truth(str(name))
        tile = next(data.tiler.tiles_of(scan))
        first = np.unique(tile.cells.of_point, return_index=True)[1]
        cells = rng.choice(len(first), count, replace=False)
        features.append(tile.cells.features[cells])
        labels.append(truth[tile.rows[first[cells]]])
    features, labels = torch.cat(features).float(), torch.cat(labels)
    trees = RandomForestClassifier(random_state=seed).fit(features[labels != IGNORE], labels[labels != IGNORE])
    return lambda batch: torch.from_numpy(trees.predict(batch.cells.features.float()))[batch.cells.of_point]


def measure(name, words, splits, row, seed, folder):
    run = folder / name / row / f"seed{seed}"
    data, extra = Experiment("fit", words).datamodule, ""
    data.setup("fit")
    if row == "forest":
        scores = scores_of(forest(data, int(name.split("-")[1]), seed), data, splits)
    else:
        again = ["--ckpt_path=last"] * run.exists()
        seconds, _ = command("fit", *words, *ROWS[row], f"--seed_everything={seed}", f"--run_dir={run}", *again)
        with predicting(model := SegmentationModule.load_from_checkpoint(run / "checkpoints/last.ckpt")) as predictor:
            scores, quick = (
                scores_of(predictor.predict, data, splits),
                scores_of(model.quick_model.predict, data, splits[:-1]),
            )
        purity = fmean(json.loads((run / "summary.json").read_text())["purity"])
        extra = f"; the quick model alone {np.round(quick, 1)}; purity {purity:.1%}; {seconds:.0f} s"
    print(f"{name} {row} seed {seed}: {np.round(scores, 1)}{extra}", flush=True)
    return scores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kitti", help="a SemanticKITTI download")
    parser.add_argument("--aerial", help="a folder with train/, near/ and far/")
    parser.add_argument("--rows", nargs="+", default=[*ROWS, "forest"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--run_dir", type=Path, default=Path("runs", "few-answers"))
    options = parser.parse_args()
    print("mIoU on the validation scans, on any other split, and on the training scans.")
    for row in options.rows:
        for name, words, splits in tasks(options):
            scores = [measure(name, words, splits, row, seed, options.run_dir) for seed in options.seeds]
            print(f"{name} {row}, mean: {np.mean(scores, axis=0).round(1)}", flush=True)


if __name__ == "__main__":
    main()
