"""Exponentially weighted Gram matrices of [regressors, next sample], with several memories."""

import numpy as np

from compendium.arrays import Bools, Floats
from compendium.ship.ensemble.cholesky import factor_submatrix, solve_triangular

MEMORIES = np.array([25.0, 90.0, 400.0])
"""The time constants of forgetting, in periods."""
_CHANGE_DISCOUNTS = np.array([0.01, 0.1, 1.0])
"""What each memory keeps at a change of sea. The longest is the fallback for a false alarm."""
_POWER_MEMORY = 8.0
"""Rows are weighted by the inverse of the target's power over this many periods."""


class RunningMoments:
    """The sufficient statistics of every regression, in memory that does not grow.

    Parameters
    ----------
    period : float
        In samples.
    column_count : int
        The length of a row, whose first element is 1.
    """

    def __init__(self, period: float, column_count: int) -> None:
        self.period = period
        self.grams = np.zeros((len(MEMORIES), column_count, column_count))
        self._squared_weights = np.zeros(len(MEMORIES))
        # The series is standardised. Starting from the first block instead would give a few rows
        # near a zero crossing an enormous weight.
        self._power, self.row_count = 1.0, 0

    def add_rows(self, rows: Floats, is_known: Bools, power: float) -> None:
        """Add `rows`, of which only the columns `is_known` are valid, at the target's `power`."""
        periods = len(rows) / self.period
        retained = np.exp(-periods / _POWER_MEMORY)
        self._power = float(retained * self._power + (1 - retained) * power + 1e-12)
        gram = rows.T @ rows if is_known.all() else self._compute_expected_gram(rows, is_known)
        self._discount(np.exp(-periods / MEMORIES))
        self.grams += gram / self._power
        self._squared_weights += len(rows) / self._power**2
        self.row_count += len(rows)

    def discount_after_change(self) -> None:
        """Discard most of what the shorter memories hold."""
        self._discount(_CHANGE_DISCOUNTS)

    def compute_covariance(self, memory_index: int) -> tuple[Floats, Floats, float]:
        """Compute the mean, covariance and effective row count, without the constant column."""
        gram = self.grams[memory_index]
        means = gram[0, 1:] / gram[0, 0]
        covariance = gram[1:, 1:] * (1 / gram[0, 0])
        covariance -= means[:, None] * means
        # Centring leaves rounding errors in proportion to the squared means.
        covariance.flat[:: len(means) + 1] += 1e-12 * (1 + means**2)
        return means, covariance, gram[0, 0] ** 2 / self._squared_weights[memory_index]

    def _discount(self, factors: Floats) -> None:
        self.grams *= factors[:, None, None]
        self._squared_weights *= factors**2

    def _compute_expected_gram(self, rows: Floats, is_known: Bools) -> Floats:
        """Take the E-step of EM: a lost channel keeps its regression on the known columns."""
        rows, past = rows * is_known, self.grams[-1]
        if not past[0, 0]:
            return rows.T @ rows
        known = np.flatnonzero(is_known)
        factor = factor_submatrix(past + 1e-9 * np.eye(len(past)), known, 1e-9)
        explained = solve_triangular(factor, past[~is_known][:, known])
        rows[:, ~is_known] = rows[:, known] @ solve_triangular(factor, explained, transpose=True).T
        gram, lost = rows.T @ rows, np.ix_(~is_known, ~is_known)
        gram[lost] += (past[lost] - explained @ explained.T) * len(rows) / past[0, 0]
        return gram
