"""Playing the person, from the ground truth."""

import csv
import re
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
from helpers import rows, vertices
from plyfile import PlyData, PlyElement

from select_lightning.cli.main import main
from select_lightning.datasets import SemanticPOSS

HUMAN, LAST = "--query.oracle=human", "--ckpt_path=last"
NAMES = [*SemanticPOSS().classes, "ignore"]


def command(*words):
    return main([str(word) for word in words])


def write_rows(path, table):
    with path.open("w", newline="") as stream:
        writer = csv.DictWriter(stream, ["round", "scan", "point", "label"])
        writer.writeheader()
        writer.writerows(table)


def codes(reader, scan):
    return np.where((truth := reader.truth(scan).numpy()) < 0, 14, truth + 1)


def answer_csv(folder, reader):
    table = [
        row | {"label": NAMES[reader.truth(row["scan"])[int(row["point"])]]} for row in rows(folder / "requests.csv")
    ]
    write_rows(folder / "requests.csv", table[::-1])


def answer_ply(folder, reader):
    """As CloudCompare might save it: in another order, as text, and with points labelled that nobody asked for."""
    for path in folder.rglob("*.ply"):
        cloud = vertices(path)[::-1].copy()
        known = codes(reader, path.relative_to(folder).with_suffix("").as_posix())[cloud["scalar_point"].astype(int)]
        cloud["scalar_label"] = np.where((cloud["scalar_round"] >= 0) | (np.arange(len(cloud)) < 9), known, 0)
        PlyData([PlyElement.describe(cloud, "vertex")], text=True).write(path)


def answer_point_labeler(folder, reader):
    for row in rows(folder / "frames.csv"):
        labels = np.fromfile(path := folder / "labels" / f"{int(row['frame']):06d}.label", "<u4")
        np.where(labels == 15, codes(reader, row["scan"]) | 3 << 16, 0).astype("<u4").tofile(path)


@contextmanager
def served(run_dir, port=0):
    """The real command, which is killed at the end."""
    words = [sys.executable, "-m", "select_lightning", "label", run_dir, f"--port={port}"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.kill()
