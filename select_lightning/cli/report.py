"""select-lightning report"""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from select_lightning.reports.exports import shown
from select_lightning.reports.groups import Comparison
from select_lightning.reports.html import write_report


def run(options: Namespace) -> None:
    report(options.folders, options.classes)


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
