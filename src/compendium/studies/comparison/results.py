"""The result of a comparison: its scores and tests, and the files for a paper."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from compendium.errors import InputError
from compendium.reporting import bibtex, directories, images, provenance, tables
from compendium.reporting.layout import FigureWidth, resize_figure
from compendium.reporting.models import ModelStyles, get_model_styles
from compendium.reporting.style import apply_style
from compendium.studies.comparison import formatting, plots, protocol
from compendium.studies.comparison.records import find_record
from compendium.studies.comparison.scoring import RecordResult, build_scores, build_tests
from compendium.studies.registry import COMPARISON, get_study

_TABLE_FILES = {
    "scores": "table.tex",
    "skill": "skill.tex",
    "tests": "tests.tex",
    "bands": "bands.tex",
    "times": "times.tex",
    "records": "records.tex",
}


class Comparison:
    """What `compare_models` returns. `docs/comparison.md` describes the columns and the files.

    Attributes
    ----------
    scores : DataFrame
        The columns of `scores.csv`, then `stored`. The pooled rows' `case` is "all vessels".
    tests : DataFrame
        Paired tests of each of your models, or else of `improved`, against every other model.
    target : str
    horizons : list of float
        In seconds, as requested.
    styles : ModelStyles
        The label, colour and marker of each model that has scores.
    data_label : str
        Says whether the data are measured or simulated.
    notes : list of str
        What a reader of the scores must also know. Each table's caption ends with these.
    """

    def __init__(
        self,
        results: Sequence[RecordResult],
        horizons: Sequence[float],
        names: Sequence[str],
        user_names: Sequence[str],
    ) -> None:
        self._results, self.target, self.horizons = results, results[0].test.target, list(horizons)
        names = [name for name in names if any(name in result.losses for result in results)]
        stored = {name for result in results for name in result.stored}
        self.styles = ModelStyles()
        for name in names:
            if name in user_names:
                self.styles.add(name, name)
            else:
                style = get_model_styles(COMPARISON)[name]
                label = style.label + " (stored)" * (name in stored)
                self.styles[name] = style._replace(label=label)
        candidates = list(user_names) or [name for name in names if name == "improved"]
        pairs = [
            (name, rival)
            for index, name in enumerate(candidates)
            for rival in names
            if rival not in candidates[: index + 1]
        ]
        self.scores = build_scores(results, names, horizons)
        self.tests = build_tests(results, pairs, horizons)
        self.data_label = formatting.format_data_label({r.case: r.test.log for r in results})
        self.notes = formatting.list_notes(results, horizons)

    def __repr__(self) -> str:
        table, caption = self.build_tables()["scores"]
        return f"{caption}\n{table.to_string(index=False)}"

    def _repr_html_(self) -> str:
        return tables.render_html(*self.build_tables()["scores"])

    def build_tables(self) -> dict[str, tuple[pd.DataFrame, str]]:
        """Build the formatted tables, each with its caption.

        Returns
        -------
        dict of str to (DataFrame, str)
            `scores`, `times` and `records` and, where they have rows, `skill`, `tests` and `bands`.
        """
        built = {
            "scores": formatting.tabulate_scores(self.scores, self.styles),
            "skill": formatting.tabulate_skill(self.scores, self.styles),
            "tests": formatting.tabulate_tests(self.tests, self.styles),
            "bands": formatting.tabulate_bands(self.scores, self.styles),
            "times": formatting.tabulate_times(self.scores, self.styles),
            "records": formatting.tabulate_records(self._results),
        }
        return {
            name: (table, " ".join([caption, *(self.notes if name != "records" else [])]))
            for name, (table, caption) in built.items()
            if len(table)
        }

    def plot(self) -> Figure:
        """Plot each model's RMSE over the autoregression's, with a panel for each horizon."""
        with mpl.rc_context():
            apply_style()
            return plots.plot_ratios(self.scores, self.styles)

    def format_bibtex(self) -> str:
        """Format BibTeX for the compendium, the methods and the public records that were used."""
        found = (find_record(result.test.log) for result in self._results)
        data = dict.fromkeys(bibtex.format_record_entry(record) for record in found if record)
        return "\n\n".join([bibtex.format_software_entry(), get_study(COMPARISON).bibtex, *data])

    def save(
        self, output_directory: str | os.PathLike[str], width: FigureWidth | None = None
    ) -> Path:
        """Write the scores, the tests, the LaTeX tables, the figure and the references.

        Parameters
        ----------
        output_directory : str or Path
            Any file that is replaced there is first copied under `superseded/<time>/`.
        width : {"column", "page"}, optional
            The figure's width. By default it suits the number of horizons.

        Returns
        -------
        Path
            `output_directory`.
        """
        if not isinstance(output_directory, str | os.PathLike):
            raise InputError(f"output_directory must be a path; got {output_directory!r}")
        directory = Path(output_directory).expanduser()
        directories.check_output_directory(directory)
        # A table that this comparison lacks is removed, so that no earlier one is taken for it.
        previous = directory / "comparison.json"
        files: dict[str, bytes | None] = dict.fromkeys(
            _TABLE_FILES.values() if previous.exists() else ()
        )
        for name, (table, caption) in self.build_tables().items():
            identifier = f"{COMPARISON}/{self.target}/{name}"
            text = f"{caption} {self.data_label}."
            files[_TABLE_FILES[name]] = tables.render_latex(table, text, identifier)
        with mpl.rc_context():
            apply_style()
            resize_figure(figure := self.plot(), width)
            images.add_data_label(figure, self.data_label)
            code = f"code {provenance.get_commit() or 'as installed'}"
            files["comparison.pdf"] = images.render_figure(figure, COMPARISON, code).pdf
        files |= {
            "scores.csv": tables.render_csv(self.scores),
            "tests.csv": tables.render_csv(self.tests),
            "references.bib": f"{self.format_bibtex()}\n".encode(),
            previous.name: json.dumps(self._describe_run(), indent=1).encode() + b"\n",
        }
        try:
            directories.publish_files(directory, {directory / n: c for n, c in files.items()})
        except OSError as error:
            raise InputError(f"cannot write results to {directory}: {error.strerror}") from None
        return directory

    def _describe_run(self) -> dict[str, object]:
        return {
            "target": self.target,
            "horizons_s": self.horizons,
            "models": list(self.styles),
            "protocol": {
                "max_rate_hz": protocol.MAX_RATE_HZ,
                "max_duration_s": protocol.MAX_DURATION_S,
                "train_share": protocol.TRAIN_SHARE,
                "origin_count": protocol.ORIGIN_COUNT,
                "band_coverage": protocol.BAND_COVERAGE,
            },
            "records": {
                result.case: {"sha256": result.test.log.sha256, "vessel": result.vessel}
                for result in self._results
            },
            "commit": provenance.get_commit(),
            "versions": provenance.get_versions(),
        }
