"""Notebook output that is shown but not saved as a result file."""

from IPython.display import Image, Markdown, display
from matplotlib.figure import Figure

from compendium.reporting import images


def display_markdown(text: str) -> None:
    """Show prose computed from the run.

    Parameters
    ----------
    text : str
        Markdown. It must not contain a user's file or column names, which belong in tables.
    """
    display(Markdown(text))


def display_figure(figure: Figure, data_label: str) -> None:
    """Show a figure without saving it.

    Parameters
    ----------
    figure : Figure
    data_label : str
        The note under the figure, such as "Simulated data".
    """
    images.add_data_label(figure, data_label)
    display(Image(images.render_figure(figure, data_label, "").preview, alt=data_label))


class FindingDisplay:
    """An output at the top of a notebook, filled in when the finding is known."""

    def __init__(self) -> None:
        self._handle = display(Markdown("*The finding appears here.*"), display_id=True)

    def update(self, text: str) -> None:
        """Replace the output.

        Parameters
        ----------
        text : str
            The finding of this run, in Markdown.
        """
        self._handle.update(Markdown(f"**This run.** {text}"))
