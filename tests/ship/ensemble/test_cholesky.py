import numpy as np
import pytest
from scipy import linalg

from compendium.ship.ensemble.cholesky import factor_submatrix, solve_triangular

ROWS = np.random.default_rng(0).normal(size=(60, 30))
GRAM = ROWS.T @ ROWS


def test_factor_of_submatrix_equals_lapack():
    indices = np.array([4, 0, 17, 9, -2, -1])
    submatrix = GRAM[np.ix_(indices, indices)]
    expected = np.linalg.cholesky(submatrix + 0.01 * np.diag(np.diag(submatrix)))
    np.testing.assert_allclose(factor_submatrix(GRAM, indices, 0.01), expected)


def test_banded_factor_ignores_elements_outside_the_band():
    matrix = GRAM + 100 * np.eye(30)
    expected = np.linalg.cholesky(np.triu(np.tril(matrix, 4), -4))
    np.testing.assert_allclose(factor_submatrix(matrix, np.arange(30), 0.0, 5), expected)


@pytest.mark.parametrize("off_diagonal", [2.0, np.nan])
def test_indefinite_matrix_raises(off_diagonal):
    with pytest.raises(np.linalg.LinAlgError):
        factor_submatrix(np.array([[1, off_diagonal], [off_diagonal, 1]]), np.arange(2), 0.0)


@pytest.mark.parametrize("transpose", [False, True])
def test_solve_with_leading_block_equals_scipy(transpose):
    factor, rows = np.linalg.cholesky(GRAM), ROWS[:3, :20]
    expected = linalg.solve_triangular(factor[:20, :20], rows.T, int(transpose), lower=True).T
    np.testing.assert_allclose(solve_triangular(factor, rows, transpose), expected)
