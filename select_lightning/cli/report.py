"""select-lightning report"""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from select_lightning.io.run_files import RunFiles
from select_lightning.reports.exports import shown
from select_lightning.reports.groups import Comparison
from select_lightning.reports.html import write_report


def run(options: Namespace) -> None:
    for folder in options.folders:
        _tabulate_python_runs(folder)
    report(options.folders, options.classes)


def _tabulate_python_runs(folder: Path) -> None:
    """Their tables go beside the newest checkpoint of each, or beside its `checkpoints` folder."""
    paths = sorted(folder.rglob("*.ckpt"), key=lambda path: path.stat().st_mtime)
    newest = {RunFiles(path.parents[path.parent.name == "checkpoints"]): path for path in paths}
    for files, path in newest.items():
        is_current = files.summary.exists() and (
            files.config.exists() or files.summary.stat().st_mtime >= path.stat().st_mtime
        )
        if not is_current:
            from select_lightning.runs.tables import write_tables_of  # torch takes seconds to import

            write_tables_of(path, files)


def report(folders: Sequence[Path], classes: Sequence[str] = ()) -> None:
    comparison = Comparison.read(folders, classes)
    path, width = write_report(comparison, folders[0]), max(len(group.name) for group in comparison.scored)
    for group in comparison.scored:
        score, points = (
            shown(group.at("miou")).replace("\N{PLUS-MINUS SIGN}", "+-"),
            shown(group.at("total_points"), 0, False),
        )
        print(f"{group.name:<{width}}  mIoU {score:<11} {points:>13} points  {comparison.verdict(group)}")
    print(*comparison.cautions(), f"Report: {path}", sep="\n")
