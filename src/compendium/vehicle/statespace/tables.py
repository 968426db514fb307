"""The names and tables in which a fitted model is presented."""

import re

import numpy as np
import pandas as pd

from compendium.vehicle.dataset import Layout
from compendium.vehicle.statespace.integrator import LAG_COUNT
from compendium.vehicle.statespace.selection import Selection
from compendium.vehicle.statespace.system import MODE_COUNT


def list_state_names(layout: Layout) -> list[str]:
    """List the elements of the integrator's state."""
    return [
        *layout.states,
        *(f"{name}_lag{lag}" for lag in range(LAG_COUNT) for name in _list_controls(layout)),
        *(f"{name}_disturbance{mode}" for mode in range(MODE_COUNT) for name in layout.velocities),
        "has_input_history",
    ]


def build_coefficient_table(selection: Selection) -> pd.DataFrame:
    """Tabulate the physical terms of the chosen form in SI units, by equation."""
    structure = selection.structure
    offsets = structure.parameters.control_offset
    controls = [
        f"({name} - {offset:.6g})" if offset else name
        for name, offset in zip(_list_controls(structure.layout), offsets, strict=True)
    ]

    def format_term(signals: tuple[str, ...]) -> str:
        text = "*".join(signals).replace("~", "").replace("*|", "|") or "1"
        return re.sub(r"\bc(\d+)", lambda match: controls[int(match[1])], text)

    terms = [structure.terms[index] for index in selection.selected]
    factors = structure.compute_unit_factors()[selection.selected]
    return pd.DataFrame(
        {
            "term": [format_term(term.signals) for term in terms],
            "equation": [term.equation for term in terms],
            "value": selection.values * factors,
            "standard_error": selection.standard_errors * factors,
        }
    )


def build_validation_table(selection: Selection) -> pd.DataFrame:
    """Tabulate each form's held-out velocity RMSE by horizon, with weight 1 for the chosen form."""
    scale, horizons = selection.parameters.velocity_scale, selection.windows.steps
    forms = selection.forms
    rmse = [np.sqrt(np.mean((form.errors * scale) ** 2, axis=(0, 2))) for form in forms.values()]
    weights = np.repeat([float(name == selection.chosen) for name in forms], len(horizons))
    index = pd.MultiIndex.from_product(
        [list(forms), horizons * selection.parameters.interval], names=["form", "horizon_s"]
    )
    return pd.DataFrame({"rmse": np.ravel(rmse), "weight": weights}, index)


def _list_controls(layout: Layout) -> list[str]:
    # Without a heading, the wind's components in world axes are two more controls.
    return layout.controls + ["wind_x", "wind_y"] * (layout.has_wind and not layout.has_body_wind)
