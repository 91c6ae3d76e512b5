"""Tables that pdflatex sets within the width of the text, whatever the names in them."""

import re
import unicodedata

NAME_WIDTH, LONGEST_WORD = 0.26, 5
_SIGNS = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\N{PLUS-MINUS SIGN}": r"$\pm$",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "\N{EN DASH}": "--",
    "\N{LATIN SMALL LETTER SHARP S}": r"\ss{}",
    **{letter: f"{{{letter}}}" for letter in "[]*"},
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_GREEK_CAPITALS = ("Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Upsilon", "Phi", "Psi", "Omega")


def page_wide(tables: list[list[list[str]]], note: str) -> str:
    """Each table has a header, and names in its first column."""
    lines = [r"\begingroup\scriptsize\setlength{\tabcolsep}{0pt}\setlength{\parindent}{0pt}"]
    for header, *rows in tables:
        widths = [NAME_WIDTH, *[min((1 - NAME_WIDTH) / (len(header) - 1), 0.15) - 0.001] * (len(header) - 1)]
        heads = (
            rf"\parbox[b]{{{width:.3f}\linewidth}}{{\tiny\raggedleft {escaped(name)}}}"
            for name, width in zip(header[1:], widths[1:], strict=True)
        )
        lines += [
            rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
            r"\toprule",
            " & ".join(["", *heads]) + r" \\",
            r"\midrule",
        ]
        for name, *cells in rows:
            first = rf"\parbox[t]{{{NAME_WIDTH}\linewidth}}{{\raggedright {escaped(name)}\strut}}"
            lines.append(" & ".join([first, *("".join(map(_letter, cell)) for cell in cells)]) + r" \\")
        lines += [r"\bottomrule", r"\end{tabular}\par\smallskip"]
    return "\n".join([*lines, rf"\raggedright {escaped(note)}\par\endgroup", ""])


def escaped(text: str) -> str:
    """A long word may break anywhere."""
    words = re.split(r"\s+", text)
    return " ".join((r"\penalty9000{}" * (len(word) > LONGEST_WORD)).join(map(_letter, word)) for word in words)


def _letter(letter: str) -> str:
    if letter in _SIGNS or (letter.isascii() and letter.isprintable()):
        return _SIGNS.get(letter, letter)
    base, marks = (parts := unicodedata.normalize("NFKD", letter))[0], parts[1:]
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return rf"\{_ACCENTS[marks[0]]}{{{base}}}"
    if "\u0391" <= base <= "\u03c9" and (
        greek := re.fullmatch(r"GREEK (\w+) LETTER (\w+)", unicodedata.name(base, ""))
    ):
        name = greek[2].lower().replace("lamda", "lambda")
        name = name.title() if greek[1] == "CAPITAL" else name
        return rf"$\{name}$" if name in _GREEK_CAPITALS or (name.islower() and name != "omicron") else name
    return f"(U+{ord(letter):04X})"
