"""How a run grows with its pool: a tiny network on links to a few small scans, with no budget."""

import argparse
import json
import tempfile
from pathlib import Path

from measure import command, link_scans

from select_lightning.datasets.simulator import simulate

TINY = ["--model.backbone=MinkNet", "--model.backbone.width=0.05", "--data.voxel_size=2", "--data.batch_size=64"]
SHORT = ["--trainer.max_epochs=2", "--trainer.limit_train_batches=2", "--query.every_n_epochs=1", "--query.budget=null"]


def measure(source, folder, scans, strategy):
    pool = f"--data.root={link_scans(source, folder, scans)}", "--data.train_split=[0]", "--data.val_split=[]"
    run = f"--run_dir={folder / 'run'}", f"--query.strategy={strategy}", "--wandb.mode=disabled"
    seconds, peak = command("fit", "--config=poss.yaml", *TINY, *SHORT, *pool, *run)
    query = json.loads((folder / "run" / "summary.json").read_text())["timings"]["rounds"][1]
    return {
        "all but the query, s": seconds - query,
        "query, s": query,
        "checkpoint, MB": (folder / "run" / "checkpoints" / "last.ckpt").stat().st_size / 1e6,
        "peak memory, MB": 1000 * peak,
        "status, s": command("status", folder / "run")[0],
        "report, s": command("report", folder / "run")[0],
        "check, s": command("check", "--config=poss.yaml", *TINY, *pool, *run)[0],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, nargs=2, default=[3_000, 30_000])
    parser.add_argument("--strategy", default="Select")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        simulate(scratch / "few", frames=1, column_step=100)
        small, large = (measure(scratch / "few", scratch / str(own), own, options.strategy) for own in options.scans)
    print(f"{'Scans':<22}{options.scans[0]:>10,}{options.scans[1]:>10,}{options.scans[1] / options.scans[0]:>8.1f}x")
    for key in small:
        print(f"{key:<22}{small[key]:>10.2f}{large[key]:>10.2f}{large[key] / small[key]:>8.1f}x")


if __name__ == "__main__":
    main()
