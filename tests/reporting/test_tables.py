import io

import pandas as pd

from compendium.reporting.tables import render_csv, render_html, render_latex


def test_cell_text_is_escaped_in_every_format():
    table = pd.DataFrame({"=a": ["@SUM(1)", "-1.5", "<b>$x$ 50% \\input"], "n": [-1.0, 2, 3]})
    parsed = pd.read_csv(io.BytesIO(render_csv(table)))
    assert list(parsed) == ["'=a", "n"] and parsed.iloc[:2, 0].tolist() == ["'@SUM(1)", "-1.5"]
    assert "<b>" not in render_html(table, "<b>") and "$x$" not in render_html(table, "")
    latex = render_latex(table, "").decode()
    assert r"\$x\$ 50\%" in latex and r"\input" not in latex


def test_label_follows_the_caption_and_holds_no_special_character():
    latex = render_latex(pd.DataFrame({"a": [1]}), "Scores.", "roll/my log{%/table1_a").decode()
    assert r"\caption{Scores.}\label{tab:roll-my-log-table1_a}" in latex
