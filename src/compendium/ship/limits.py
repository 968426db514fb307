"""Operating limits on a ship's motion: symmetric, asymmetric and derived."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from compendium.arrays import Bools, Floats
from compendium.errors import InputError, format_option
from compendium.logs import Log
from compendium.logs.options import format_units_option
from compendium.logs.schemas.ship_covariates import AS_LOGGED
from compendium.validation import check_number

Limits: TypeAlias = Mapping[str, float | Sequence[float]]
Bounds: TypeAlias = dict[str, tuple[float, float]]

_MAX_RADIANS = 1.0
"""An angle that swings further than this from its median is not in radians."""


def convert_limits(limits: Limits) -> Bounds:
    """Validate `limits`, each a size or (low, high), and return each as (low, high)."""
    if not isinstance(limits, Mapping) or not limits:
        example = format_option("limits", {"roll": 2})
        raise InputError(f"give a positive limit for at least one channel, as in {example}")
    bounds = {}
    for name, limit in limits.items():
        if isinstance(limit, list | tuple) and len(limit) == 2:
            low = check_number(f"the low limit of {name}", limit[0])
            bounds[name] = (low, check_number(f"the high limit of {name}", limit[1], low))
        else:
            size = check_number(f"the limit of {name}", limit, 0)
            bounds[name] = (-size, size)
    return bounds


def list_source_channels(bounds: Bounds, log: Log) -> list[str]:
    """List the channels that must be forecast, and refuse angles that could be in radians."""
    derived = {"heave_rate": ["heave"], "inclination": ["roll", "pitch"]}
    sources = [c for n in bounds for c in ([n] if n in log.table else derived.get(n, [n]))]
    unlabelled = log.table[[c for c in ("roll", "pitch") if log.units.get(c) == AS_LOGGED]]
    if (limited := [name for name in unlabelled if name in sources]) and (
        (unlabelled - unlabelled.median()).abs().to_numpy().max() < _MAX_RADIANS
    ):
        raise InputError(
            f"{log.name} gives no unit for {' or '.join(limited)}, and the values could be "
            f"radians: read it with {format_units_option()}. Limits on angles are in degrees"
        )
    return list(dict.fromkeys(sources))


def get_limit_unit(name: str, log: Log) -> str:
    """Get the unit of a limited channel or derived quantity."""
    return log.units.get(name) or (f"{log.units['heave']}/s" if name == "heave_rate" else "deg")


def compute_quantity(name: str, motions: Mapping[str, Floats], rate_hz: float) -> Floats:
    """Compute a limited quantity from `motions`, whose last axis is time, after its first sample.

    Without a logged `heave_rate`, it is the mean rate over the last sample period. `inclination`
    is the deck's angle to the horizontal in degrees: cos(inclination) = cos(roll) cos(pitch).
    """
    if name in motions:
        return motions[name][..., 1:]
    if name == "heave_rate":
        return np.diff(motions["heave"]) * rate_hz
    roll, pitch = (np.radians(motions[angle][..., 1:]) for angle in ("roll", "pitch"))
    return np.degrees(np.arccos(np.cos(roll) * np.cos(pitch)))


def find_calm_windows(
    bounds: Bounds, motions: Mapping[str, Floats], rate_hz: float, window_length: int
) -> Bools:
    """Find the windows that keep every limit. Window i is the `window_length` samples after i."""
    is_inside: Bools = np.array(True)
    for name, (low, high) in bounds.items():
        values = compute_quantity(name, motions, rate_hz)
        is_inside = is_inside & (values >= low) & (values <= high)
    if is_inside.shape[-1] == window_length:
        return np.asarray(is_inside.all(axis=-1, keepdims=True))
    counts = np.insert(np.cumsum(is_inside, axis=-1), 0, 0, axis=-1)
    return counts[..., window_length:] - counts[..., :-window_length] == window_length


def explain_unmet_limits(
    bounds: Bounds, motions: Mapping[str, Floats], rate_hz: float, window_length: int
) -> str:
    """Explain why no window of the 1-D `motions` keeps the limits, or return "" if one does."""
    if find_calm_windows(bounds, motions, rate_hz, window_length).any():
        return ""
    reasons, window = [], f"{window_length / rate_hz:g} s"
    for name, (low, high) in bounds.items():
        values = compute_quantity(name, motions, rate_hz)
        limit = f"its limit of {low:g} to {high:g}"
        if not low <= (mean := np.nanmean(values)) <= high:
            reasons.append(f"the mean {name} is {mean:.4g}, outside {limit}")
        elif not find_calm_windows({name: (low, high)}, motions, rate_hz, window_length).any():
            reasons.append(
                f"{name} (standard deviation {np.nanstd(values):.2g}) never stayed within {limit} "
                f"for {window}"
            )
    return "; ".join(reasons) or f"the limits were never all kept together for {window}"
