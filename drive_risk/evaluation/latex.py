"""Tables of text for a paper. Whatever they hold stays text."""

import re

import pandas as pd

_SPECIAL = {char: f"\\{char}" for char in "&%$#_{}"} | {
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"},
}


def escaped(text: object) -> str:
    """A bracket or star at the start of a row would be read as an argument of the line break before it."""
    plain = "".join(_SPECIAL.get(char, char) for char in " ".join(str(text).split()))
    return re.sub(r"(?<![\w.-])-(?=\d|inf)", "$-$", plain).replace("--", "-{}-")


def latex_table(texts: pd.DataFrame, caption: str) -> str:
    """A `table` with booktabs' rules. Its first column is the index."""
    safe = texts.map(_cell).rename(index=escaped, columns=escaped).rename_axis(index=None)
    layout = {"column_format": "l" + "r" * texts.shape[1], "hrules": True, "position_float": "centering"}
    return safe.style.to_latex(caption=escaped(caption), **layout)


def _cell(text: object) -> str:
    """An interval goes beneath its value, or a few columns would be wider than a page."""
    value, bracket, interval = str(text).partition(" [")
    if not bracket:
        return escaped(text)
    lines = rf"{escaped(value)} \\ \scriptsize {escaped('[' + interval)}"
    return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{lines}\end{{tabular}}"
