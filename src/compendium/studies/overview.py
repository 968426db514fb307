"""The reference runs of all studies, read together."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from compendium.errors import InputError
from compendium.logs import RECORDS
from compendium.reporting import directories, ledger
from compendium.reporting.artifacts import ArtifactWriter
from compendium.reporting.headline import draw_headline_panel, select_headline_scores
from compendium.reporting.models import get_model_styles
from compendium.reporting.style import create_figure
from compendium.studies.registry import OVERVIEW, SIMULATED, STUDIES, get_study


class Overview:
    """The reference runs in an output directory.

    Parameters
    ----------
    output_directory : Path
        Holds `<study>/<record>/`, as `compendium run` writes them.

    Attributes
    ----------
    runs : list of StoredRun
        Each study's measured records, then its simulation.
    claims : dict of str to dict of str to Claim
        The claims of each study that has a run.
    ledger : DataFrame
        A row for each claim, record and case.
    verdicts : DataFrame
        A row for each claim, with its overall verdict.
    """

    def __init__(self, output_directory: Path) -> None:
        self.output_directory = output_directory
        self.runs = [run for study in STUDIES for run in _find_runs(output_directory / study)]
        if not self.runs:
            raise InputError(f"{output_directory} holds no results: `compendium run` writes them")
        self.claims = {run.study: get_study(run.study).claims for run in self.runs}
        self.ledger = ledger.read_ledger(self.runs, self.claims)
        self.verdicts = ledger.pool_ledger(self.ledger, self.claims)

    def create_writer(self) -> ArtifactWriter:
        """Create the writer of `overview/all/`, with the provenance of every run."""
        manifests = {
            f"{run.study}/{run.record}": directories.read_manifest(run.directory)
            for run in self.runs
        }
        return ArtifactWriter(
            self.output_directory,
            "overview",
            "all",
            "mixed",
            "Simulated and measured data, as marked",
            OVERVIEW,
            source="overview",
            studies=list(self.claims),
            parameters={name: manifest["parameters"] for name, manifest in manifests.items()},
            seeds=sorted({seed for manifest in manifests.values() for seed in manifest["seeds"]}),
            inputs=sorted({item for manifest in manifests.values() for item in manifest["inputs"]}),
        )

    def tabulate_headlines(self) -> pd.DataFrame:
        """Tabulate each run's headline score for `paper`, the best baseline and `improved`."""
        rows = []
        for study in self.claims:
            styles, summary = get_model_styles(study), get_study(study).summary
            for run, case, scores in self._list_headlines(study):
                values = scores.set_index("model")["value"].reindex(summary["models"])
                baselines = values[[styles[model].role == "baseline" for model in values.index]]
                best = baselines.sort_values().index[0]
                rows.append(
                    {"study": study, "record": run.record, "data": run.origin}
                    | {"score": summary["label"], "paper": values["paper"]}
                    | {"baseline": values[best], "improved": values["improved"]}
                    | {"best baseline": styles[best].label, "case": case}
                )
        return pd.DataFrame(rows)

    def plot_headlines(self) -> Figure:
        """Plot each run's headline score, with a panel for each study."""
        rows = {
            study: [
                (label_run(run.record, case) + " (mixed)" * (run.origin == "mixed"), scores)
                for run, case, scores in self._list_headlines(study)
            ]
            for study in self.claims
        }
        heights = [0.3 + 0.215 * len(study_rows) for study_rows in rows.values()]
        figure, grid = create_figure(
            len(rows),
            height=0.3 + sum(heights) + 0.15 * len(rows),
            squeeze=False,
            height_ratios=heights,
        )
        for axes, (study, study_rows) in zip(grid.flat, rows.items(), strict=True):
            draw_headline_panel(axes, study_rows, study, get_study(study).summary)
            axes.set_title(study.capitalize(), loc="left", fontweight="bold")
            handles = dict(zip(*axes.get_legend_handles_labels()[::-1], strict=True))
            axes.legend(handles.values(), handles, loc="upper left", bbox_to_anchor=(1, 1))
        return figure

    def _list_headlines(self, study: str) -> list[tuple[ledger.StoredRun, str, pd.DataFrame]]:
        return [
            (run, case, scores)
            for run in self.runs
            if run.study == study
            for case, scores in select_headline_scores(
                pd.read_csv(run.directory / "scores.csv"), get_study(study).summary
            ).items()
        ]


def label_run(record: str, case: str) -> str:
    """Label a headline row.

    Parameters
    ----------
    record, case : str
        As in `Overview.tabulate_headlines`. `case` may be empty.
    """
    return f"{record}: {case}" if case else record


def _find_runs(study_directory: Path) -> list[ledger.StoredRun]:
    records = get_study(study_directory.name).records
    names = [name for name in records if directories.read_manifest(study_directory / name)]
    runs = [
        ledger.StoredRun(
            study_directory / record.name,
            record.origin,
            record.casts_verdict and record.part_of not in names,
        )
        for record in (RECORDS[name] for name in names if name != SIMULATED)
    ]
    simulated = ledger.StoredRun(study_directory / SIMULATED, SIMULATED)
    return runs + [simulated] * (SIMULATED in names)
