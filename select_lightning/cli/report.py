"""select-lightning report"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from select_lightning.reports.exports import shown
from select_lightning.reports.groups import Comparison
from select_lightning.reports.html import write_report


def run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "select-lightning report",
        description="Write report.html, and its table as CSV, Markdown and LaTeX, in the first folder.",
    )
    parser.add_argument("folders", type=Path, nargs="+", metavar="DIR", help="a run_dir of fit or compare")
    parser.add_argument("--classes", nargs="+", default=[], metavar="NAME", help="take mIoU over these alone")
    options = parser.parse_args(arguments)
    report([folder.expanduser() for folder in options.folders], options.classes)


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
