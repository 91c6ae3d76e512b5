"""select-lightning report"""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from select_lightning.io.run_files import RunFiles
from select_lightning.reports.comparison import Comparison
from select_lightning.reports.exports import shown
from select_lightning.reports.html import write_report


def run(options: Namespace) -> None:
    for folder in options.folders:
        _tabulate_python_runs(folder)
    report(options.folders, options.classes, options.output)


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


def report(folders: Sequence[Path], classes: Sequence[str] = (), output: Path | None = None) -> None:
    comparison = Comparison.read(folders, classes)
    others = [] if output else [folder.resolve().name for folder in folders[1:]]
    path = write_report(comparison, output or folders[0], "-".join(["report", *["with"] * bool(others), *others])[:60])
    width = max(len(group.name) for group in comparison.groups)
    for group in comparison.groups:
        score = shown(group.at("score")).replace("\N{PLUS-MINUS SIGN}", "+-")
        answers, points = (shown(group.at(key), 0, False) for key in ("answers", "total_points"))
        cost = f"{answers:>7} answers {points:>10} points"
        print(f"{group.name:<{width}}  {comparison.score_name} {score:<11} {cost}  {comparison.verdict(group)}")
    print(*comparison.cautions, f"Report: {path}", sep="\n")
