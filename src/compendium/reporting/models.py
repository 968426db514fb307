"""Each model's label, colour, marker and role, from `data/models.toml`."""

from functools import cache
from typing import Any, Literal, NamedTuple

from compendium.errors import InputError
from compendium.reporting import style
from compendium.resources import read_data_file

# From Paul Tol's muted palette, which colour-blind readers can also tell apart.
_USER_COLORS = ("#882255", "#332288", "#999933", "#117733", "#aa4499")
_USER_MARKERS = ("P", "X", "*", "p", "H", "d")


class ModelStyle(NamedTuple):
    """How figures and tables present one model."""

    label: str
    color: str
    marker: str
    linestyle: str
    role: Literal["paper", "improved", "baseline", "ablation", "reference", "user"]


class ModelStyles(dict[str, ModelStyle]):
    """One study's model styles, by model name. An unknown name raises `InputError`.

    Examples
    --------
    >>> styles = get_model_styles("roll")
    >>> styles["paper"].label
    'Echo state network'
    """

    def __missing__(self, name: str) -> ModelStyle:
        raise InputError(
            f"unknown model {name!r}: choose from {', '.join(self)}, "
            f"or call report.styles.add({name!r}, label) first"
        )

    def add(
        self, name: str, label: str, color: str | None = None, marker: str | None = None
    ) -> None:
        """Register a model of your own.

        Parameters
        ----------
        name : str
            Its name in `scores.csv`.
        label : str
            Its name in figures and tables.
        color, marker : str
            As in matplotlib. By default each model of yours gets its own of each.
        """
        names = [key for key, model in self.items() if model.role == "user"]
        index = [*names, name].index(name)
        color = color or _USER_COLORS[index % len(_USER_COLORS)]
        marker = marker or _USER_MARKERS[index % len(_USER_MARKERS)]
        self[name] = ModelStyle(label, color, marker, "-", "user")

    def get_line(self, name: str, /, **overrides: Any) -> dict[str, Any]:
        """Get `Axes.plot` keywords that draw model `name` as a line, updated by `overrides`."""
        model = self[name]
        return {
            "color": model.color,
            "linestyle": model.linestyle,
            "label": model.label,
        } | overrides

    def get_marker(self, name: str, /, **overrides: Any) -> dict[str, Any]:
        """Get `Axes.plot` keywords that draw model `name` as markers, updated by `overrides`."""
        return self.get_line(name, marker=self[name].marker, linestyle="none") | overrides


@cache
def get_model_styles(study: str) -> ModelStyles:
    """Get the styles of a study's models.

    Parameters
    ----------
    study : str
        A section of `data/models.toml`. Its entries extend or override those of `common`.
    """
    sections, styles = read_data_file("models.toml"), ModelStyles()
    for name in sections["common"] | sections[study]:
        fields = sections["common"].get(name, {}) | sections[study].get(name, {})
        styles[name] = ModelStyle(**fields | {"color": getattr(style, fields["color"].upper())})
    return styles
