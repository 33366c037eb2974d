"""Tables as Markdown and LaTeX, in which every name stays text."""

import re

from wsc_jax.compare.tables import Table

# An underscore between two letters or digits is never emphasis.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # `\\` would take them as options.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "—": "---",
}


def markdown(table: Table) -> str:
    lines = [[_markdown_text(cell) for cell in line] for line in (table.header, *table.rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    body = [f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines]
    notes = map(_markdown_text, table.notes)
    return "\n".join([f"### {_markdown_text(table.caption)}", "", *body, "", *notes, ""])


def latex(table: Table) -> str:
    """A `table` environment that needs the package booktabs."""
    header, *rows = (
        " & ".join(map(_latex_text, line)) + r" \\" for line in (table.header, *table.rows)
    )
    caption = _latex_text(" ".join([f"{table.caption}.", *table.notes]))
    return "\n".join(
        [
            *(r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"),
            rf"\begin{{tabular}}{{l{'c' * (len(table.header) - 1)}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            *(r"\end{tabular}", r"\end{table}", ""),
        ]
    )


def one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _markdown_text(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", one_line(text))


def _latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in one_line(text))
