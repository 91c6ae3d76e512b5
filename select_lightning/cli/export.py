"""select-lightning export"""

from argparse import Namespace

from select_lightning.cli.asked import open_project
from select_lightning.core.words import counted
from select_lightning.labelling.exchange import export


def run(options: Namespace) -> None:
    scans = open_project(options.run_dir, options.root)

    if not (requests := export(scans, options.output, options.format, options.all)):
        print("Every request is answered, so nothing was written. Add --all to review the answers.")
        return
    points, files = sum(len(request.points) for request in requests), len({request.scan for request in requests})
    print(
        f"Wrote {counted(len(requests), 'voxel')} ({counted(points, 'point')} in {counted(files, 'scan')}) "
        f"to {options.output}."
    )
    if options.format == "point_labeler":
        print("Start point_labeler from inside that folder, where it finds labels.xml and settings.cfg.")
    print(f"Then: select-lightning import {options.run_dir} --input {options.output}")
