"""Table renderers for CSV, LaTeX and HTML. Each escapes the text in its cells."""

import html
import re

import pandas as pd
from pylatexenc.latexencode import unicode_to_latex


def render_csv(table: pd.DataFrame, digits: int = 9) -> bytes:
    escaped = table.rename(columns=_escape_formula)
    for index, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            column = escaped.iloc[:, index]
            escaped.isetitem(
                index, column.map({v: _escape_formula(v) for v in column.dropna().unique()})
            )
    return escaped.to_csv(index=False, float_format=f"%.{digits}g", lineterminator="\n").encode()


def render_latex(table: pd.DataFrame, caption: str, identifier: str = "") -> bytes:
    """Render a `table` environment that needs the packages booktabs and adjustbox.

    An `identifier` such as `roll/gould/table1` gives it the label `tab:roll-gould-table1`.
    """
    label = re.sub(r"[^A-Za-z0-9_]+", "-", identifier)
    # The braces keep a row that starts with "[" or "*" from being read as part of "\\".
    rows = [
        " & ".join(f"{{{escape_latex(_format_cell(value))}}}" for value in row) + r" \\"
        for row in [table.columns, *table.itertuples(index=False)]
    ]
    alignment = "".join("r" if pd.api.types.is_numeric_dtype(t) else "l" for t in table.dtypes)
    lines = [
        r"% Needs \usepackage{booktabs, adjustbox}",
        r"\begin{table}\centering",
        rf"\caption{{{escape_latex(caption)}}}" + rf"\label{{tab:{label}}}" * bool(label),
        r"\begin{adjustbox}{max width=\linewidth, max totalheight=0.9\textheight}",
        rf"\begin{{tabular}}{{{alignment}}}",
        *(r"\toprule", rows[0], r"\midrule", *rows[1:], r"\bottomrule"),
        r"\end{tabular}\end{adjustbox}\end{table}",
    ]
    return "\n".join([*lines, ""]).encode()


def render_html(table: pd.DataFrame, caption: str) -> str:
    cells = (
        table.map(_format_cell)
        .rename(columns=_format_cell)
        .to_html(index=False, border=0, justify="left")
    )
    return f'<div style="overflow-x: auto">{render_caption(caption)}{_escape_mathjax(cells)}</div>'


def render_caption(caption: str) -> str:
    return f"<p><em>{_escape_mathjax(html.escape(caption))}</em></p>"


def escape_latex(text: str) -> str:
    return unicode_to_latex(
        " ".join(text.split()), unknown_char_policy="replace", unknown_char_warning=False
    )


def _escape_mathjax(markup: str) -> str:
    # MathJax does not pair delimiters across elements.
    return re.sub(r"[$\\]", r"<span>\g<0></span>", markup)


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return (
            "" if pd.isna(value) else f"{value:.0f}" if 1e3 <= abs(value) < 1e7 else f"{value:.3g}"
        )
    return "" if value is None else str(value)


def _escape_formula(value: object) -> object:
    """Prefix text that a spreadsheet would evaluate as a formula."""
    if isinstance(value, str) and re.match(r"\s*[=+\-@](?![\d.]+(e[-+]?\d+)?$)", value):
        return f"'{value}"
    return value
