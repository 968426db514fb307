"""The figures and tables that a notebook shows, kept in memory until it saves them."""

import os
import pickle
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import HTML, Image, display
from matplotlib.figure import Figure

from compendium.reporting import directories, images, provenance, tables
from compendium.reporting.display import display_figure
from compendium.reporting.layout import resize_figure
from compendium.reporting.plotted_values import extract_plotted_values
from compendium.reporting.style import apply_style


class ArtifactWriter:
    """Shows figures and tables, and saves them to `<output_directory>/<study>/<record>/`.

    Parameters
    ----------
    output_directory : Path
    study, record : str
    origin : {"simulated", "measured", "user", "mixed"}
        "measured" is a public record, whose samples must not be saved.
    data_label : str
        The note on each figure and table about its data.
    notebook : Path, optional
        The released notebook. If the kernel ran other code, the provenance says so and
        `edited_code.py` holds that code.
    **metadata
        Further entries of `run.json`.
    """

    def __init__(
        self,
        output_directory: Path,
        study: str,
        record: str,
        origin: str,
        data_label: str,
        notebook: Path | None = None,
        **metadata: Any,
    ) -> None:
        apply_style()
        self.record, self.origin, self.data_label = record, origin, data_label
        self._output_directory, self._notebook = output_directory, notebook
        self._files: dict[str, bytes] = {}
        self._manifest: dict[str, Any] = {
            "format": directories.FORMAT,
            "study": study,
            "record": record,
            "origin": origin,
            "data_label": data_label,
            **metadata,
            "commit": provenance.get_commit(),
            "versions": provenance.get_versions(),
            "figures": {},
            "tables": {},
        }

    def add_figure(
        self,
        name: str,
        figure: Figure,
        caption: str,
        label: str | None = None,
        derived: bool = False,
    ) -> None:
        """Show a figure, and keep it as PDF and PNG with its plotted values as CSV.

        Parameters
        ----------
        name : str
            The files' stem.
        figure : Figure
        caption : str
        label : str, optional
            Replaces `data_label`, for a figure that does not show the run's data.
        derived : bool
            True if a public record's samples cannot be recovered from the plotted values.
            Otherwise such a record's figure has no CSV.
        """
        label = label or self.data_label
        if derived or self.origin != "measured":
            values = extract_plotted_values(figure, f"{self._get_id(name)}. {caption} {label}.")
            self._files[f"{name}.csv"] = tables.render_csv(values, digits=6)
        self._add_image(name, figure, caption, label)

    def add_diagram(self, name: str, figure: Figure, caption: str) -> None:
        """Show a figure that plots no data. The parameters are those of `add_figure`.

        A public record's run does not keep it, since the simulated run does.
        """
        if self.origin in ("measured", "mixed"):
            display_figure(figure, "Diagram")
        else:
            self._add_image(name, figure, caption, "Diagram")

    def add_table(
        self, name: str, table: pd.DataFrame, caption: str, label: str | None = None
    ) -> None:
        """Show a table, and keep it as CSV and LaTeX.

        Parameters
        ----------
        name : str
            The files' stem.
        table : DataFrame
            Its index is not shown.
        caption : str
        label : str, optional
            Replaces `data_label`, for a table that does not show the run's data.
        """
        self._check_current()
        caption = f"{caption} {label or self.data_label}."
        self._files[f"{name}.csv"] = tables.render_csv(table)
        self._files[f"{name}.tex"] = tables.render_latex(table, caption, self._get_id(name))
        self._manifest["tables"][name] = caption
        display(HTML(tables.render_html(table, f"{name}. {caption}")))

    def save(self, **results: pd.DataFrame) -> None:
        """Write the figures, the tables and `run.json`.

        Parameters
        ----------
        **results : DataFrame
            Each is written as `<keyword>.csv`.
        """
        self._update_provenance()
        if duplicates := self._manifest["figures"].keys() & self._manifest["tables"].keys():
            raise ValueError(f"a figure and a table have the same name: {sorted(duplicates)}")
        self._files |= {f"{name}.csv": tables.render_csv(table) for name, table in results.items()}
        result = directories.Result(self._manifest, self._files)
        if result_file := os.environ.get(directories.RESULT_FILE_VARIABLE):
            Path(result_file).write_bytes(pickle.dumps(result))
        else:
            directory = directories.publish_result(self._output_directory, result)
            # Relative, so that a shared notebook holds no path of its author's machine.
            path = directory.relative_to(self._output_directory).as_posix()
            print(f"Saved under {path}/ in the output directory.")

    def _get_id(self, name: str) -> str:
        return f"{self._manifest['study']}/{self.record}/{name}"

    def _check_current(self) -> None:
        """Raise `InputError` if the manifest no longer describes the notebook's parameters."""

    def _update_provenance(self) -> None:
        self._check_current()
        parameters = {*self._manifest["parameters"], "out", "results"}
        if code := provenance.get_edited_code(self._notebook, parameters):
            self._files["edited_code.py"] = code.encode()
            self._manifest["edited_code"] = directories.hash_bytes(code.encode())

    def _add_image(self, name: str, figure: Figure, caption: str, label: str) -> None:
        self._update_provenance()
        resize_figure(figure, self._manifest["parameters"].get("figure_width"))
        images.add_data_label(figure, label)
        description = provenance.format_provenance(self._manifest)
        rendered = images.render_figure(figure, self._get_id(name), description)
        self._files |= {f"{name}.pdf": rendered.pdf, f"{name}.png": rendered.png}
        self._manifest["figures"][name] = f"{caption} {label}."
        display(Image(rendered.preview, alt=caption))
        display(HTML(tables.render_caption(f"{name}. {caption}")))
