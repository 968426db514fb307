import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import parametrize_with_checks

from compendium import InputError, SwarmSVR
from compendium.optimize import svr_decomposition, svr_search
from compendium.optimize.rbf import compute_rbf_kernel, multiply_rbf_kernel
from compendium.optimize.svr import MAX_SAMPLES, FixedSVR
from compendium.optimize.svr_search import CrossValidation, Hyperparameters
from compendium.optimize.svr_solver import DenseSolver


def make_problem(samples=120, features=2, seed=0):
    random = np.random.default_rng(seed)
    x = random.uniform(size=(samples, features))
    return x, 0.5 + 0.4 * np.sin(5 * x[:, 0]) * x[:, -1] + 0.03 * random.normal(size=samples)


@pytest.mark.parametrize("features", [1, 2, 7])
@pytest.mark.parametrize("gamma", [1e-6, 1, 300])
def test_kernel_agrees_with_scikit_learn(gamma, features):
    a, b = make_problem(150, features)[0], make_problem(1100, features, seed=1)[0]
    for other in (a, b):
        expected = rbf_kernel(a, other, gamma)
        np.testing.assert_allclose(compute_rbf_kernel(a, other, gamma), expected, 1e-11, 1e-25)
    np.testing.assert_allclose(multiply_rbf_kernel(a, b, gamma, b), expected @ b, 1e-11, 1e-20)


@pytest.mark.parametrize("features", [2, 8])
@pytest.mark.parametrize("epsilon", [0, 0.01, 0.2])
@pytest.mark.parametrize("gamma", [0.01, 1, 100])
@pytest.mark.parametrize("c", [0.01, 1, 100])
def test_agrees_with_libsvm_over_the_search_range(c, gamma, epsilon, features):
    x, y = make_problem(features=features)
    unseen, _ = make_problem(features=features, seed=1)
    reference = SVR(C=c, gamma=gamma, epsilon=epsilon, tol=1e-8).fit(x, y)
    # LIBSVM caches its kernel in single precision, an error that C multiplies.
    np.testing.assert_allclose(
        FixedSVR(c, gamma, epsilon).fit(x, y).predict(unseen),
        reference.predict(unseen),
        atol=1e-5 + 5e-6 * c,
    )


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.floats(-3, 5), st.floats(-5, 3), st.floats(-5, 0), st.integers(0, 999), st.booleans())
def test_no_duality_gap_from_any_start(log_c, log_gamma, log_epsilon, seed, repeated):
    """A zero gap proves optimality, also where C is too large for LIBSVM to converge."""
    c, epsilon, random = 10**log_c, 10**log_epsilon, np.random.default_rng(seed)
    x, y = make_problem(60, 3, seed)
    x, y = (x.round(), y.round(1)) if repeated else (x, y)
    kernel = compute_rbf_kernel(x, x, 10**log_gamma)
    train, beta = random.uniform(size=60) < 0.8, c * random.normal(size=60)
    (bias,), (errors,) = DenseSolver(kernel).solve(y[None], train, c, epsilon, beta[None])

    np.testing.assert_allclose(errors, y - kernel @ beta - bias, atol=1e-9 * max(c, 1))
    assert abs(beta.sum()) < 1e-9 * c and np.abs(beta).max() <= c * (1 + 1e-9)
    assert not beta[~train].any()
    hinge = c * np.maximum(np.abs(errors[train]) - epsilon, 0).sum()
    gap = hinge + epsilon * np.abs(beta).sum() - beta @ errors
    assert gap < 60 * c * (1e-6 + 1e-10 * c)


def test_best_loss_is_scikit_learns_cross_validation_loss():
    x, y = make_problem()
    search = SwarmSVR(8, 10, random_state=0).fit(x, y)
    reference = SVR(**search.best_params_, epsilon=0.01, tol=1e-7)
    loss = -cross_val_score(reference, x, y, cv=5, scoring="neg_mean_squared_error").mean()
    assert search.best_loss_ == pytest.approx(loss, rel=1e-3)
    assert search.best_loss_ < 1.5 * 0.03**2
    np.testing.assert_allclose(search.predict(x), reference.fit(x, y).predict(x), atol=5e-4)


def test_tolerance_loss_is_the_fraction_of_misses():
    x, y = make_problem()
    search = SwarmSVR(6, 5, epsilon=(0.001, 0.1), tolerance=0.04, random_state=0).fit(x, y)
    predicted = cross_val_predict(SVR(**search.best_params_, tol=1e-7), x, y, cv=KFold(5))
    assert search.best_loss_ == pytest.approx(np.mean(np.abs(predicted - y) > 0.04), abs=1 / 120)


@pytest.mark.parametrize("tolerance", [None, 0.04])
@pytest.mark.parametrize("log_search", [True, False])
def test_skipping_folds_does_not_change_the_search(monkeypatch, log_search, tolerance):
    x, y = make_problem()
    y = np.column_stack([y, x[:, 0] ** 2])
    search = SwarmSVR(8, 12, log_search=log_search, tolerance=tolerance, random_state=1)
    solve, calls = DenseSolver.solve, []
    monkeypatch.setattr(DenseSolver, "solve", lambda *args: calls.append(1) or solve(*args))
    best_params, loss_curve = search.fit(x, y).best_params_, search.loss_curve_
    assert len(calls) < 8 * 12 * 6
    losses = CrossValidation.compute_losses
    monkeypatch.setattr(
        CrossValidation,
        "compute_losses",
        lambda self, items, cutoffs, pool: losses(self, items, cutoffs + np.inf, pool),
    )
    assert search.fit(x, y).best_params_ == best_params
    np.testing.assert_allclose(search.loss_curve_, loss_curve, rtol=1e-5)


def test_one_output_can_rule_out_a_setting(monkeypatch):
    x, y = make_problem()
    folds = [np.arange(120) % 3 != fold for fold in range(3)]
    validation = CrossValidation(x, np.column_stack([y, y, y]), folds, 0.01)
    solve, counts = DenseSolver.solve, []
    monkeypatch.setattr(DenseSolver, "solve", lambda *a: counts.append(len(a[1])) or solve(*a))
    with ThreadPoolExecutor(1) as pool:
        settings = [Hyperparameters(1e-3, 1, 0.01)]
        assert validation.compute_losses(settings, [0.01], pool) == np.inf and counts == [1]
        assert 0.5 < validation.compute_losses(settings, [np.inf], pool) < 1


def test_a_contradicted_loss_slope_is_raised(monkeypatch):
    monkeypatch.setattr(svr_search, "MAX_LOSS_SLOPE", 0.01)
    x, y = make_problem()
    validation = CrossValidation(x, y[:, None], [np.arange(120) % 3 > 0], None)
    settings = [Hyperparameters(c, 3, 0.01) for c in np.geomspace(0.001, 0.1, 20)]
    with ThreadPoolExecutor(1) as pool:
        losses = [validation.compute_losses([s], [np.inf], pool)[0] for s in settings[:-1]]
        cutoff = 0.95 * min(losses)
        assert validation.compute_losses(settings[-1:], [cutoff], pool)[0] < cutoff


@pytest.mark.parametrize(
    ("c", "gamma", "epsilon", "features"),
    [(0.01, 1, 0.01, 2), (100, 1, 0, 2), (1e5, 1e-3, 0.01, 8), (1, 20, 0.01, 8), (1, 1, 5, 2)],
)
def test_decomposition_agrees_with_the_dense_solver(monkeypatch, c, gamma, epsilon, features):
    x, y = make_problem(1500, features)
    y = np.column_stack([y, np.ones(len(y)), y.round(1)])
    unseen_x, unseen_y = make_problem(500, features, seed=1)
    expected = FixedSVR(c, gamma, epsilon).fit(x, y).predict(unseen_x)
    monkeypatch.setattr(svr_decomposition, "MAX_DENSE_SAMPLES", 400)
    predicted = FixedSVR(c, gamma, epsilon).fit(x, y).predict(unseen_x)
    errors = expected[:, 0] - unseen_y
    np.testing.assert_allclose(predicted, expected, atol=0.05 * errors.std())
    assert np.mean((predicted[:, 0] - unseen_y) ** 2) == pytest.approx(np.mean(errors**2), rel=0.01)


def test_search_by_decomposition_finds_the_exact_loss(monkeypatch):
    x, y = make_problem(900)
    expected = SwarmSVR(3, 2, 3, random_state=0).fit(x, y).best_loss_
    monkeypatch.setattr(svr_decomposition, "MAX_DENSE_SAMPLES", 300)
    assert SwarmSVR(3, 2, 3, random_state=0).fit(x, y).best_loss_ == pytest.approx(expected, 0.01)


@pytest.mark.parametrize(
    ("sample_count", "dense_count"),
    [(6000, 600), pytest.param(50_000, 4000, marks=pytest.mark.slow)],
)
def test_large_fit_is_optimal_in_linear_memory(monkeypatch, sample_count, dense_count):
    monkeypatch.setattr(svr_decomposition, "MAX_DENSE_SAMPLES", dense_count)
    FixedSVR().fit(*make_problem())  # Compiling would count as memory.
    x, y = make_problem(sample_count)
    tracemalloc.start()
    svr = FixedSVR(10, 2, 0.04).fit(x, y)
    errors = y - svr.predict(x)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 25 * dense_count**2 + 500 * sample_count
    # The dual objective is a lower bound on the exact loss.
    beta = svr.dual_coef_
    support = np.isin(x[:, 0], svr.support_vectors_[:, 0])
    norm = beta @ (y - errors - svr.intercept_)[support]
    primal = norm / 2 + 10 * np.maximum(np.abs(errors) - 0.04, 0).sum()
    dual = beta @ y[support] - norm / 2 - 0.04 * np.abs(beta).sum()
    assert abs(beta.sum()) < 1e-6 and np.abs(beta).max() <= 10
    assert primal == pytest.approx(dual, rel=1e-3)


def test_result_depends_on_the_seed_and_not_on_threads():
    x, y = make_problem()
    one, two, other = (
        SwarmSVR(6, 6, n_jobs=threads, random_state=seed).fit(x, y).loss_curve_
        for threads, seed in [(1, 3), (2, 3), (2, 4)]
    )
    assert one == two != other


def test_outputs_are_fitted_independently():
    x, y = make_problem()
    both = FixedSVR(5, 2).fit(x, np.column_stack([y, -(y**2)])).predict(x)
    np.testing.assert_allclose(both[:, 1], FixedSVR(5, 2).fit(x, -(y**2)).predict(x), atol=1e-9)


def test_refuses_bad_ranges_and_too_many_samples():
    with pytest.raises(InputError, match="c_range"):
        SwarmSVR(c_range=(0, 100)).fit(*make_problem())
    with pytest.raises(InputError, match="at most"):
        SwarmSVR().fit(*make_problem(MAX_SAMPLES + 1))


@pytest.mark.parametrize("scale", [1e-6, 0.01, 1e4])
def test_defaults_follow_the_target_scale(scale):
    x, y = make_problem()
    unseen_x, unseen_y = make_problem(seed=1)
    assert SwarmSVR(8, 8, random_state=0).fit(x, scale * y).score(unseen_x, scale * unseen_y) > 0.9


def test_reports_a_search_that_ends_on_a_bound():
    search = SwarmSVR(8, 20, c_range=(1e-4, 1e-2), random_state=0).fit(*make_problem())
    assert search.at_bounds_ == ["C"]


def test_a_small_value_in_a_linear_range_is_not_on_its_bound():
    search = SwarmSVR(8, 30, 3, (1, 1), (0.01, 1000), log_search=False, random_state=0)
    assert 0.1 < search.fit(*make_problem()).best_params_["gamma"] < 10
    assert search.at_bounds_ == []


@pytest.mark.parametrize(
    "arguments",
    [
        {"particles": 10**9},
        {"generations": 0},
        {"folds": 500},
        {"gamma_range": (2, 1)},
        {"epsilon": "a"},
    ],
)
def test_bad_argument_is_named(arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        SwarmSVR(**arguments).fit(*make_problem())


def test_missing_value_raises_input_error():
    x, y = make_problem()
    with pytest.raises(InputError, match="NaN"):
        SwarmSVR().fit(x, np.where(y > 0.5, np.nan, y))


@parametrize_with_checks([FixedSVR(gamma=0.1), SwarmSVR(2, 2, 2, (1, 10), (0.05, 0.2))])
def test_is_a_scikit_learn_estimator(estimator, check):
    check(estimator)
