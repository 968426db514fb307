"""The figures, tables and verdicts of one study on one record."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from IPython.display import HTML, display

from compendium.evaluation.intervals import Estimate
from compendium.logs import Log
from compendium.reporting import directories, images, tables
from compendium.reporting.artifacts import ArtifactWriter
from compendium.reporting.models import get_model_styles
from compendium.studies.registry import get_study
from compendium.studies.settings import StudySettings


class StudyReport(ArtifactWriter):
    """An `ArtifactWriter` that takes its directory and provenance from a study's settings.

    Parameters
    ----------
    settings : StudySettings
    logs : sequence of Log
        Every log that the run reads. The first names the record.
    data_label : str, optional
        Replaces the note on each figure and table about its data.
    record : str, optional
        Replaces the record's name.

    Attributes
    ----------
    styles : ModelStyles
        The label, colour and marker of each of the study's models.
    """

    def __init__(
        self,
        settings: StudySettings,
        logs: Sequence[Log],
        data_label: str | None = None,
        record: str | None = None,
    ) -> None:
        directories.check_output_directory(Path(settings.out))
        self._settings, self.study = settings, get_study(settings.study)
        self.styles = get_model_styles(settings.study)
        origin, sources = logs[0].origin, np.atleast_1d(settings.data).tolist()
        record = directories.sanitize_name(
            record or (logs[0].name if origin == "user" else sources[0])
        )
        if origin == "user":
            sources = [str(Path(source).resolve()) for source in sources]
        super().__init__(
            Path(settings.out),
            settings.study,
            record,
            origin,
            data_label or images.format_data_label(origin, record),
            self.study.notebook,
            source=directories.hash_bytes(json.dumps(sources).encode()),
            parameters=settings.model_dump(mode="json", exclude={"out"}),
            seeds=settings.model_seeds,
            inputs=list(dict.fromkeys(log.sha256 for log in logs if log.sha256)),
        )

    def display_verdicts(self, claims: pd.DataFrame) -> None:
        """Show each verdict with its number and its rule.

        Parameters
        ----------
        claims : DataFrame
            With the columns of `claims.csv`.
        """
        by_text = {claim.text: claim for claim in self.study.claims.values()}
        values = [f"{Estimate(*row):.3g}" for row in claims[["measured", "low", "high"]].to_numpy()]
        table = claims.assign(
            ours=pd.Series(values, claims.index).replace("nan", ""),
            quantity=[by_text[text].quantity for text in claims["claim"]],
            rule=[by_text[text].rule for text in claims["claim"]],
        )
        columns = ["case"] * (claims["case"].nunique() > 1)
        columns += ["claim", "verdict", "published", "ours", "quantity", "rule"]
        caption = "Verdicts on this record, with 95% intervals."
        display(HTML(tables.render_html(table[columns], caption)))

    def _check_current(self) -> None:
        self._settings.check_unchanged()
