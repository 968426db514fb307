"""The finding across all records that opens each study's notebook."""

import os
from pathlib import Path

import nbformat
import pandas as pd

from compendium.pipeline.cache import SUMMARY_TAG
from compendium.reporting.directories import write_atomically
from compendium.reporting.ledger import format_verdicts
from compendium.studies.overview import Overview, label_run
from compendium.studies.registry import get_study


def write_summaries(figures: Path) -> None:
    """Rewrite each study notebook's summary cell from the reference results in `figures`."""
    overview = Overview(figures)
    for study in overview.claims:
        path = get_study(study).notebook
        notebook = nbformat.read(path, 4)
        for cell in notebook.cells:
            if SUMMARY_TAG in cell.metadata.get("tags", []):
                cell.source = format_summary(overview, study, path.parent)
        write_atomically(path, (nbformat.writes(notebook) + "\n").encode())


def format_summary(overview: Overview, study: str, directory: Path) -> str:
    """Format a study's verdicts and headline scores as Markdown, with links from `directory`."""
    verdicts = format_verdicts(overview.verdicts).query("study == @study").drop(columns="study")
    verdicts["verdict"] = "**" + verdicts["verdict"] + "**"
    scores = overview.tabulate_headlines().query("study == @study")
    base = Path(os.path.relpath(overview.output_directory, directory), study).as_posix()
    rows = []
    for row in scores.to_dict("records"):
        values = pd.Series([row["paper"], row["baseline"], row["improved"]])
        cells = [
            f"**{value:.3g}**" if value == values.min() else f"{value:.3g}" for value in values
        ]
        cells = ["not run" if cell == "nan" else cell for cell in cells]
        cells[1] += f" ({row['best baseline']})"
        link = f"[{label_run(row['record'], row['case'])}]({base}/{row['record']}/notebook.ipynb)"
        rows.append([link, row["data"], *cells])
    columns = ["run", "data", "paper's method", "best baseline", "our recommendation"]
    return "\n\n".join(
        [
            "## Finding across all records",
            "Each claim has one verdict. Brackets hold 95% intervals, and "
            "[the overview](00_overview.ipynb) has the rules and each record's numbers.",
            _format_table(verdicts),
            f"{scores['score'].iloc[0]}, with the lowest in bold. Each name links to that run; "
            "the outputs below are those of the simulation.",
            _format_table(pd.DataFrame(rows, columns=columns)),
        ]
    )


def _format_table(table: pd.DataFrame) -> str:
    rows = [table.columns.str.capitalize(), ["---"] * table.shape[1], *table.to_numpy()]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows
    )
