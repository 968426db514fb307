"""Argument checks. Each raises an `InputError` that names the argument and its value."""

from collections.abc import Container
from numbers import Integral, Real
from typing import Any

import numpy as np

from compendium.arrays import Floats
from compendium.errors import InputError


def check_integer(name: str, value: Any, low: int, high: int) -> int:
    """Return `value` if it is an integer from `low` to `high`, both included."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be an integer from {low} to {high}; got {value!r}")
    return int(value)


def check_number(
    name: str, value: Any, low: float = -np.inf, high: float = np.inf, inclusive: bool = False
) -> float:
    """Return `value` if it is finite and between `low` and `high`, or equal to one if allowed."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else np.nan
    if not (np.isfinite(number) and (low <= number <= high if inclusive else low < number < high)):
        words = ("at least", "at most") if inclusive else ("above", "below")
        bounds = [f" {w} {b:g}" for w, b in zip(words, (low, high), strict=True) if np.isfinite(b)]
        raise InputError(f"{name} must be a finite number{' and'.join(bounds)}; got {value!r}")
    return number


def convert_array(
    name: str, values: Any, dimension_counts: Container[int], allow_nan: bool = False
) -> Floats:
    """Return `values` as a non-empty, finite float array with an allowed number of dimensions."""
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None
    if array.ndim not in dimension_counts or not array.size:
        raise InputError(
            f"{name} must be a non-empty array with ndim in {dimension_counts}; "
            f"got shape {array.shape}"
        )
    if not (is_finite := ~np.isinf(array) if allow_nan else np.isfinite(array)).all():
        index = np.argwhere(~is_finite)[0].tolist()
        raise InputError(f"{name} must be finite; got {array[*index]} at index {index}")
    return array
