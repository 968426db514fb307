import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from compendium.ship.ridge import RIDGES, RidgeProblem


def build_problem(row_count, feature_count):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(row_count, feature_count)).cumsum(axis=1) + 3
    y = x[:, :2] + generator.normal(size=(row_count, 2))
    rows = np.column_stack([np.ones(row_count), y, x])
    return RidgeProblem(rows.T @ rows, 2), x, y


def test_path_matches_scikit_learn_at_each_penalty():
    problem, x, y = build_problem(200, 40)
    scaled = StandardScaler().fit_transform(x)
    for ridge, actual in list(zip(RIDGES, problem.predict_path(x), strict=True))[::6]:
        np.testing.assert_allclose(actual, Ridge(200 * ridge).fit(scaled, y).predict(scaled))


@pytest.mark.parametrize(("row_count", "feature_count"), [(200, 40), (50, 40), (30, 80)])
def test_lower_bound_matches_the_degrees_of_freedom_from_eigenvalues(row_count, feature_count):
    problem, x, _ = build_problem(row_count, feature_count)
    eigenvalues = np.linalg.eigvalsh(np.corrcoef(x.T)).clip(0)
    freedom = (eigenvalues / (eigenvalues + RIDGES[:, None])).sum(axis=1)
    assert problem.find_min_ridge() == RIDGES[np.argmax(freedom <= row_count / 2)]
