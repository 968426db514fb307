"""Turning circles and zigzags, with the measures of IMO Resolution MSC.137(76)."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from compendium.arrays import Floats
from compendium.errors import InputError
from compendium.validation import check_number
from compendium.vehicle.dynamics import VehicleDynamics
from compendium.vehicle.model import History

MAX_STEP_COUNT = 1_000_000


class TurningCircle(NamedTuple):
    """A turn's track, and its measures in metres. A heading that is never reached gives NaN.

    Attributes
    ----------
    track : DataFrame
        From the rudder order.
    advance, transfer : float
        The distances along and across the initial heading when it has changed by 90°.
    tactical_diameter : float
        The distance across the initial heading when it has changed by 180°.
    """

    track: pd.DataFrame
    advance: float
    transfer: float
    tactical_diameter: float


class Zigzag(NamedTuple):
    """A zigzag's track, and the overshoot angle in radians after each completed reversal."""

    track: pd.DataFrame
    overshoot_angles: list[float]


def simulate_turning_circle(
    model: VehicleDynamics,
    history: History,
    inputs: Mapping[str, float],
    rudder: str,
    angle: float,
    duration: float,
    rudder_rate: float | None = None,
) -> TurningCircle:
    """Put the rudder over and hold it.

    Parameters
    ----------
    model : VehicleDynamics
        Fitted to logs with `x`, `y` and `yaw`.
    history : mapping, Series or DataFrame
        The approach, as for `VehicleDynamics.initialize_state`.
    inputs : mapping
        The constant value of each other input. The rudder starts at its value here, or at 0.
    rudder : str
        The name of the input that steers.
    angle : float
        Its ordered value: radians for an angle.
    duration : float
        In seconds.
    rudder_rate : float, optional
        The limit on its change per second. By default there is none.
    """
    track = _steer(model, history, inputs, rudder, lambda _: angle, duration, rudder_rate)
    return measure_turning_circle(track)


def simulate_zigzag(
    model: VehicleDynamics,
    history: History,
    inputs: Mapping[str, float],
    rudder: str,
    angle: float,
    heading_change: float,
    duration: float,
    rudder_rate: float | None = None,
) -> Zigzag:
    """Reverse the rudder whenever the heading is `heading_change` from its initial value.

    Parameters
    ----------
    model, history, inputs, rudder, duration, rudder_rate
        As for `simulate_turning_circle`. The model needs only `yaw` of the pose.
    angle : float
        The rudder's first order.
    heading_change : float
        In radians.
    """
    check_number("heading_change", heading_change, 0, np.pi)
    order, side = angle, 0.0

    def get_order(deviation: float) -> float:
        nonlocal order, side
        if abs(deviation) >= heading_change and np.sign(deviation) != side:
            order, side = -order, np.sign(deviation)
        return order

    track = _steer(model, history, inputs, rudder, get_order, duration, rudder_rate)
    return measure_zigzag(track, heading_change)


def measure_turning_circle(track: pd.DataFrame) -> TurningCircle:
    """Measure a simulated or measured turn.

    Parameters
    ----------
    track : DataFrame
        With `x` and `y` in metres and `yaw` in radians. Its first row is the rudder order.
    """
    x, y, yaw = _get_columns(track, "x", "y", "yaw")
    position = (x - x[0] + 1j * (y - y[0])) * np.exp(-1j * yaw[0])
    change = np.abs(np.unwrap(yaw) - yaw[0])

    def interpolate_position(heading: float) -> complex:
        if not (index := int(np.argmax(change >= heading))):
            return complex(np.nan, np.nan)
        pair = slice(index - 1, index + 1)
        return complex(np.interp(heading, change[pair], position[pair]))

    quarter, half = interpolate_position(np.pi / 2), interpolate_position(np.pi)
    return TurningCircle(track, quarter.real, abs(quarter.imag), abs(half.imag))


def measure_zigzag(track: pd.DataFrame, heading_change: float) -> Zigzag:
    """Measure a simulated or measured zigzag.

    Parameters
    ----------
    track : DataFrame
        With `yaw` in radians. Its first row has the initial heading.
    heading_change : float
        The deviation at which the rudder was reversed, in radians.
    """
    (yaw,) = _get_columns(track, "yaw")
    deviation = np.unwrap(yaw) - yaw[0]
    rows = np.flatnonzero(np.abs(deviation) >= heading_change)
    swings = np.split(rows, np.flatnonzero(np.diff(np.sign(deviation[rows]))) + 1)
    peaks = [swing[np.abs(deviation[swing]).argmax()] for swing in swings if len(swing)]
    angles = [float(abs(deviation[peak]) - heading_change) for peak in peaks if peak < len(yaw) - 1]
    return Zigzag(track, angles)


def find_rudder_order(rudder: Floats, yaw: Floats) -> int | None:
    """Find the row at which a turning circle was ordered, or None if the run is not one.

    Parameters
    ----------
    rudder, yaw : ndarray of shape (n,)
        A turning circle starts near midships, and holds its largest rudder angle through 180°.
    """
    fraction = rudder / (rudder[np.abs(rudder).argmax()] or 1)
    quarter, half, three_quarters, full = (np.argmax(fraction >= f) for f in (0.25, 0.5, 0.75, 0.9))
    # The start of the ramp through those points.
    order = max(0, int(half - (three_quarters - quarter)))
    end = order + np.argmax(np.abs(yaw[order:] - yaw[order]) >= np.pi)
    is_held = end > full and fraction[full:end].min() > 0.85
    return order if is_held and np.abs(fraction[: order + 1]).max() < 0.25 else None


def _get_columns(track: pd.DataFrame, *names: str) -> Floats:
    if missing := [name for name in names if name not in track]:
        raise InputError(f"the manoeuvre needs {', '.join(missing)}, which the track lacks")
    return track[list(names)].to_numpy(float).T


def _steer(
    model: VehicleDynamics,
    history: History,
    inputs: Mapping[str, float],
    rudder: str,
    get_order: Callable[[float], float],
    duration: float,
    rudder_rate: float | None,
) -> pd.DataFrame:
    """Step the model, with the rudder following `get_order(heading change)`."""
    state, layout = model.initialize_state(history), model.layout_
    if rudder not in layout.inputs:
        raise InputError(f"rudder must be one of {', '.join(layout.inputs)}; got {rudder!r}")
    if "yaw" not in layout.states:
        raise InputError("the manoeuvre needs yaw, which the model's training logs lack")
    check_number("angle", get_order(0.0))
    check_number("duration", duration, 0, MAX_STEP_COUNT * layout.step)
    max_change = np.inf
    if rudder_rate is not None:
        max_change = check_number("rudder_rate", rudder_rate, 0) * layout.step
    values, yaw_index = {rudder: 0.0} | dict(inputs), layout.states.index("yaw")
    initial_yaw, rows = state[yaw_index], []
    for _ in range(layout.count_steps(duration) + 1):
        change = get_order(state[yaw_index] - initial_yaw) - values[rudder]
        values[rudder] += min(max(change, -max_change), max_change)
        rows.append([*state[: len(layout.states)], values[rudder]])
        state = model.step(state, values)
    times = pd.Index(np.arange(len(rows)) * layout.step, name="t")
    return pd.DataFrame(rows, times, [*layout.states, rudder])
