"""The table of scores, for a spreadsheet, a README and a paper."""

import re

from select_lightning.io.table import table_text
from select_lightning.reports.groups import Comparison, Spread

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "\N{PLUS-MINUS SIGN}": r"$\pm$",
}
_LATEX |= {
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "\n": " ",
}
_LATEX |= {letter: f"\\{letter}" for letter in "&%$#_{}"}


def shown(spread: Spread | None, digits: int = 1, with_spread: bool = True) -> str:
    if spread is None:
        return "\N{EN DASH}"
    return spread.text(digits) if with_spread else f"{spread.mean:,.{digits}f}"


def as_csv(comparison: Comparison) -> str:
    def numbers(spread: Spread | None) -> list[float | None]:
        return (
            [None, None] if spread is None else [value and round(value, 4) for value in (spread.mean, spread.deviation)]
        )

    classes = comparison.classes
    rows = (
        [
            group.name,
            len(group.runs),
            *numbers(group.at("total_points")),
            *numbers(group.at("miou")),
            *(numbers(group.iou(name))[0] for name in classes),
        ]
        for group in comparison.scored
    )
    return table_text(["run", "seeds", "points", "points_sd", "miou", "miou_sd", *classes], rows)


def as_markdown(comparison: Comparison) -> str:
    header, *rows = (
        [re.sub(r"([\\`*_\[\]<>|&~$!#=])", r"\\\1", cell).replace("\n", " ") for cell in row]
        for row in _rows(comparison)
    )
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def as_latex(comparison: Comparison) -> str:
    """It needs the booktabs package."""
    table = _rows(comparison)
    header, *rows = (" & ".join(cell.translate(str.maketrans(_LATEX)) for cell in row) + r" \\" for row in table)
    opening = rf"\begin{{tabular}}{{l{'r' * (len(table[0]) - 1)}}}"
    return "\n".join([opening, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])


def _rows(comparison: Comparison) -> list[list[str]]:
    classes = comparison.classes
    rows = [
        [
            group.name,
            str(len(group.runs)),
            shown(group.at("total_points"), 0, False),
            shown(group.at("miou")),
            *(shown(group.iou(name), 1, False) for name in classes),
        ]
        for group in comparison.scored
    ]
    return [["Run", "Seeds", "Points", "mIoU", *classes], *rows]


EXPORTS = {"csv": as_csv, "md": as_markdown, "tex": as_latex}
