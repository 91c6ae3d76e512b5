"""The table of scores, for a spreadsheet, a README and a paper."""

import re

from select_lightning.core.parallel import in_batches
from select_lightning.io.table import table_text
from select_lightning.reports import latex
from select_lightning.reports.comparison import Comparison
from select_lightning.reports.groups import Spread

CLASSES_ACROSS = 10


def shown(spread: Spread | None, digits: int = 1, with_spread: bool = True) -> str:
    if spread is None:
        return "\N{EN DASH}"
    return spread.text(digits) if with_spread else f"{spread.mean:,.{digits}f}"


def as_csv(comparison: Comparison) -> str:
    def numbers(spread: Spread | None) -> list[float | None]:
        return (
            [None, None] if spread is None else [value and round(value, 4) for value in (spread.mean, spread.deviation)]
        )

    classes, notes = comparison.classes, " ".join(comparison.notes)
    scores = {"miou": "miou"} | (
        {"score": f"mean_iou_of_{len(comparison.scored_classes)}_classes"} if comparison.chosen_classes else {}
    )
    rows = (
        [
            group.name,
            len(group.runs),
            *(number for key in ("total_points", *scores) for number in numbers(group.at(key))),
            *(numbers(spread)[0] for spread in (*map(group.iou, classes), group.at("answers"), group.scans_reached)),
            group.test and str(group.test),
            notes,
        ]
        for group in comparison.groups
    )
    spread_out = (name + end for name in ("points", *scores.values()) for end in ("", "_sd"))
    return table_text(["run", "seeds", *spread_out, *classes, "answers", "scans_reached", "scored_on", "notes"], rows)


def as_markdown(comparison: Comparison) -> str:
    def plain(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$!#=])", r"\\\1", text).replace("\n", " ")

    both = zip(_scores(comparison), _by_class(comparison, comparison.classes), strict=True)
    header, *rows = ([plain(cell) for cell in [*left, *right[1:]]] for left, right in both)
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "".join(
        [*(f"| {' | '.join(line)} |\n" for line in lines), *(f"\n{plain(note)}\n" for note in comparison.notes)]
    )


def as_latex(comparison: Comparison) -> str:
    """It needs the booktabs package. The classes have tables of their own, so that none is wider than the text."""
    tables = [
        _scores(comparison),
        *(_by_class(comparison, names) for names in in_batches(comparison.classes, CLASSES_ACROSS)),
    ]
    return latex.page_wide(tables, " ".join(comparison.notes))


def _scores(comparison: Comparison) -> list[list[str]]:
    scores = {"score": comparison.score_name} | ({"miou": "Official mIoU"} if comparison.chosen_classes else {})
    rows = (
        [
            group.name,
            str(len(group.runs)),
            *(
                shown(spread, 0, False)
                for spread in (group.at("answers"), group.at("total_points"), group.scans_reached)
            ),
            *(shown(group.at(key)) for key in scores),
        ]
        for group in comparison.groups
    )
    return [["Run", "Seeds", "Answers", "Points", "Scans reached", *scores.values()], *rows]


def _by_class(comparison: Comparison, classes: list[str]) -> list[list[str]]:
    rows = ([group.name, *(shown(group.iou(name), 1, False) for name in classes)] for group in comparison.groups)
    return [["Run", *classes], *rows]


EXPORTS = {"csv": as_csv, "md": as_markdown, "tex": as_latex}
