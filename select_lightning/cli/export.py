"""select-lightning export"""

from argparse import Namespace

from select_lightning.cli.asked import open_asked
from select_lightning.core.words import counted
from select_lightning.labelling.exchange import export


def run(options: Namespace) -> None:
    scans = open_asked(options.run_dir, options.root)

    if not (rows := export(scans, options.output, options.format, options.all)):
        print("Every request is answered, so nothing was written. Add --all to review the answers.")
        return
    voxels, files = len({row.request for row in rows}), len({row.scan for row in rows})
    print(
        f"Wrote {counted(voxels, 'voxel')} ({counted(len(rows), 'point')} in {counted(files, 'scan')}) "
        f"to {options.output}."
    )
    print(f"Then: select-lightning import {options.run_dir} --input {options.output}")
