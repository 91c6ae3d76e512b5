"""select-lightning export"""

from pathlib import Path

from select_lightning.cli.asked import open_asked, run_parser
from select_lightning.core.words import counted


def run(arguments: list[str]) -> None:
    parser = run_parser("export", "Write the open requests, to be labelled in another tool.")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR")
    parser.add_argument("--format", type=str.lower, choices=("csv", "ply", "point_labeler"), default="csv")
    parser.add_argument("--all", action="store_true", help="answered requests too, to review or correct them")
    options = parser.parse_args(arguments)
    scans = open_asked(options.run_dir, options.root)
    from select_lightning.labelling.exchange import export

    if not (rows := export(scans, options.output.expanduser(), options.format, options.all)):
        print("Every request is answered, so nothing was written. Add --all to review the answers.")
        return
    voxels, files = len({row.request for row in rows}), len({row.scan for row in rows})
    print(
        f"Wrote {counted(voxels, 'voxel')} ({counted(len(rows), 'point')} in {counted(files, 'scan')}) "
        f"to {options.output}."
    )
    print(f"Then: select-lightning import {options.run_dir} --input {options.output}")
