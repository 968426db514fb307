"""Quaternions, and inference of whether unlabelled angles are in degrees or radians."""

import numpy as np
import pandas as pd

from compendium.arrays import Bools, Floats
from compendium.errors import InputError, format_option
from compendium.logs.columns import find_columns
from compendium.logs.names import ANGULAR, EULER, LINEAR, POSITION, QUATERNION
from compendium.logs.numbers import parse_numbers
from compendium.logs.options import ReadOptions, format_units_option
from compendium.logs.raw import Column, RawTable
from compendium.logs.resampling import Samples
from compendium.logs.units import DEGREE, RADIAN, Unit

Evidence = tuple[Unit, str]
# In rad/s this would be more than a turn and a half each second.
_MAX_ANGULAR_RATE = 10.0


def add_euler_columns(raw: RawTable, options: ReadOptions) -> None:
    """Derive roll and pitch columns from a quaternion, in a table that has neither angle."""
    if find_columns(raw, EULER[:2], options):
        return
    parts = find_columns(raw, QUATERNION, options)
    if len(parts) < len(QUATERNION):
        return
    from compendium.rotations import convert_quaternion_to_euler  # SciPy is slow to import.

    quaternions = np.column_stack([parse_numbers(c, raw.decimal)[0] for c in parts.values()])
    is_valid = is_unit_quaternion(quaternions)
    angles = np.full((len(quaternions), 3), np.nan)
    if is_valid.any():
        # With a time axis of length 1, the angles are not unwrapped.
        angles[is_valid] = convert_quaternion_to_euler(quaternions[is_valid, None])[:, 0]
    scalar, name = parts["qw"], ", ".join(column.name for column in parts.values())
    faults = scalar.faults | {"not a unit quaternion": ~is_valid & ~np.isnan(quaternions[:, 3])}
    for channel, values in zip(EULER[:2], angles.T, strict=False):
        raw.channels[channel] = Column(name, pd.Series(values), "rad", "", faults, scalar.table)
    raw.assumed.append("Roll and pitch are the ZYX angles of the quaternions.")


def is_unit_quaternion(quaternions: Floats) -> Bools:
    """Test which rows of an array of shape (n, 4) have a norm within 0.1 of 1."""
    return np.abs(np.linalg.norm(quaternions, axis=1) - 1) < 0.1


def remove_sign_flips(quaternions: Floats) -> Floats:
    """Normalise quaternions and remove the flips between q and -q, the same rotation."""
    flips = np.r_[False, (quaternions[1:] * quaternions[:-1]).sum(axis=1) < 0]
    signs = 1 - 2 * (np.cumsum(flips) % 2)
    return quaternions * (signs / np.linalg.norm(quaternions, axis=1))[:, None]


def infer_angle_units(samples: Samples, known: dict[str, Unit]) -> dict[str, Evidence]:
    """Infer the unit of each angle and angular rate that is not in `known`, with the reason.

    Velocities and positions are already in SI units.
    """
    table = samples.table
    angles = [channel for channel in EULER if channel in table]
    rates = [channel for channel in ANGULAR if channel in table]
    if all(channel in known for channel in angles + rates):
        return {}
    ratio = _estimate_angle_rate_ratio(samples)
    angle = (
        _infer_from_labels(angles, known)
        or _infer_from_wraps(table[angles])
        or _infer_from_track(samples)
    )
    rate = _infer_from_labels(rates, known)
    if rates and not rate and table[rates].abs().quantile(0.99).max() > _MAX_ANGULAR_RATE:
        rate = DEGREE, "they would be too fast in rad/s"
    if ratio is not None:
        if not angle and rate:
            angle = _get_nearest_unit(rate[0].si / ratio), "they change as the angular rates say"
        elif not angle and ratio != 1:
            angle = (
                _get_nearest_unit(1 / ratio),
                "they differ from the angular rates by a factor of 57",
            )
        if angle and not rate:
            rate = _get_nearest_unit(angle[0].si * ratio), "they match the change in attitude"
    if not angles and not rate:
        rate = RADIAN, f"there is no attitude to check; {format_option('units', 'deg')} overrides"
    evidence = dict.fromkeys(angles, angle) | dict.fromkeys(rates, rate)
    inferred = {c: found for c, found in evidence.items() if found and c not in known}
    # Zero is the same in both units.
    if unresolved := [
        c for c in evidence if c not in known and c not in inferred and table[c].any()
    ]:
        raise InputError(
            f"nothing in it shows whether {', '.join(unresolved)} are in degrees or radians. "
            f"Give {format_units_option()}."
        )
    return inferred


def _get_nearest_unit(si: float) -> Unit:
    return DEGREE if si < np.sqrt(DEGREE.si) else RADIAN


def _infer_from_labels(channels: list[str], known: dict[str, Unit]) -> Evidence | None:
    sizes = {known[channel].si for channel in channels if channel in known}
    if sizes in ({DEGREE.si}, {RADIAN.si}):
        return _get_nearest_unit(sizes.pop()), "like the others"
    return None


def _compute_differences(samples: Samples, values: Floats) -> tuple[Floats, Floats]:
    """Compute the derivative and the midpoint of each step that crosses no gap."""
    inside = np.delete(np.arange(len(values) - 1), samples.breaks - 1)
    before, after = values[inside], values[inside + 1]
    return (after - before) * samples.rate_hz, (after + before) / 2


def _estimate_angle_rate_ratio(samples: Samples) -> float | None:
    """Return 1 if angles and rates share a unit, 57.3 or its inverse if not, None if unclear."""
    table = samples.table
    pairs = [(a, r) for a, r in zip(EULER, ANGULAR, strict=True) if a in table and r in table]
    if not pairs:
        return None
    change = _compute_differences(samples, table[[angle for angle, _ in pairs]].to_numpy())[
        0
    ].ravel()
    rate = _compute_differences(samples, table[[rate for _, rate in pairs]].to_numpy())[1].ravel()
    # The largest steps are wraps.
    typical = np.abs(change) <= np.quantile(np.abs(change), 0.95)
    if not rate[typical].any():
        return None
    slope = abs(change[typical] @ rate[typical]) / (rate[typical] @ rate[typical])
    return next((r for r in (1, DEGREE.si, 1 / DEGREE.si) if r / 3 < slope < 3 * r), None)


def _infer_from_wraps(angles: pd.DataFrame) -> Evidence | None:
    if angles.empty:
        return None
    steps, largest = angles.diff().abs().to_numpy()[1:], angles.abs().max()
    if (np.abs(steps - 360) < 30).any():
        return DEGREE, "they wrap round at 360"
    if largest.get("pitch", 0) > 1.05 * np.pi or largest.get("roll", 0) > 2.1 * np.pi:
        return DEGREE, "they are too large for radians"
    wraps = np.abs(steps - 2 * np.pi) < 0.5
    if wraps.any() and not (steps[~wraps] > 1).any() and largest.max() < 2.01 * np.pi:
        return RADIAN, "they wrap round at 2π"
    return None


def _infer_from_track(samples: Samples) -> Evidence | None:
    """Find the unit in which heading and body velocity integrate to the logged track."""
    table = samples.table
    if not {"yaw", LINEAR[0], *POSITION[:2]} <= set(table):
        return None
    # Ten steps at a time, so that noise in the positions averages out.
    track = pd.Series(_compute_differences(samples, (table["x"] + 1j * table["y"]).to_numpy())[0])
    body = (table["u"] + 1j * table.get("v", 0)).to_numpy()

    def compute_mean_speed(velocity: pd.Series) -> float:
        return float(np.abs(np.convolve(velocity, np.ones(10), "valid")).mean())

    residual = {
        unit: compute_mean_speed(
            track
            - _compute_differences(samples, body * np.exp(1j * unit.si * table["yaw"].to_numpy()))[
                1
            ]
        )
        for unit in (DEGREE, RADIAN)
    }
    best, other = sorted(residual, key=residual.__getitem__)
    if residual[best] < 0.3 * min(residual[other], compute_mean_speed(track)):
        return best, "only then do heading and velocity give the logged track"
    return None
