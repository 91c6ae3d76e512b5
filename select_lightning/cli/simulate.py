"""select-lightning simulate"""

from argparse import Namespace

from select_lightning.datasets.simulator import simulate


def run(options: Namespace) -> None:
    given = {name: value for name, value in vars(options).items() if name in ("frames", "column_step", "seed")}
    scans = simulate(options.folder, **given)
    print(f"Wrote {scans:,} simulated scans to {options.folder}. Use them with --data.root {options.folder}")
