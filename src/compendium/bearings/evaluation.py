"""Bearings estimators on identical measurements, scored over Monte Carlo runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import product
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from scipy.special import bdtrik

from compendium.arrays import Bools, Floats
from compendium.bearings.geometry import (
    MIN_BEARINGS,
    Bearings,
    Encounter,
    compute_bearing,
    wrap_degrees,
)
from compendium.bearings.mle import compute_cramer_rao_bound, solve_steady_motion
from compendium.bearings.mlp_tracker import NetworkSolution
from compendium.bearings.solution import (
    MOTION_COLUMNS,
    CheckedSolution,
    Solution,
    tabulate_solution,
)
from compendium.caching import cache_result
from compendium.evaluation.intervals import (
    Estimate,
    bootstrap_statistic,
    estimate_proportion,
    estimate_rmse_ratio,
)
from compendium.evaluation.metrics import ScoreRow, build_score_rows, compute_error_metrics
from compendium.parallel import show_progress

T = TypeVar("T", bound=Solution)
Estimator = Callable[[Bearings], Solution]
"""It may solve only the first few runs of the bearings that it is given."""
UNITS = {"bearing": "deg", "range": "m", "course": "deg", "speed": "kn"}
REGION_DIMENSIONS = {"position": 2, "state": 4}
GROSS_BEARING_ERROR_DEG = 1.0
GROSS_RANGE_FACTOR = 2.0


def estimate_rmse(errors: Floats) -> Estimate:
    """Estimate the RMSE over the finite `errors`, one for each run. One run gives no interval."""
    finite = errors[np.isfinite(errors)]
    if len(finite) < 2:
        return Estimate(abs(finite[0]) if len(finite) else np.nan)
    return Estimate(*np.sqrt(bootstrap_statistic(np.asarray, finite**2)))


def estimate_paired_ratio(errors: Floats, reference: Floats) -> Estimate:
    """Estimate the RMSE of `errors` over that of `reference`, on the runs finite in both."""
    run_count = min(len(errors), len(reference))
    indices = np.flatnonzero(np.isfinite(errors[:run_count] + reference[:run_count]))
    if len(indices) < 2:
        return Estimate(np.nan)
    return estimate_rmse_ratio(errors[indices], reference[indices])


def estimate_median(values: Floats) -> Estimate:
    """Estimate the median of `values`, one for each run, with an interval by order statistics."""
    ordered = np.sort(values[~np.isnan(values)])
    if len(ordered) < 6:  # Fewer cannot give a 95% interval.
        return Estimate(float(np.median(ordered)) if len(ordered) else np.nan)
    index = int(np.ceil(bdtrik(0.025, len(ordered), 0.5))) - 1
    return Estimate(float(np.median(ordered)), ordered[max(index, 0)], ordered[-1 - max(index, 0)])


def compute_interval_score(low: Floats, high: Floats, truth: Floats) -> Floats:
    """Compute the interval score of 95% intervals in log range. Lower is better.

    It is the width plus 40 times any miss: a proper score (Gneiting and Raftery, 2007).

    Parameters
    ----------
    low, high, truth : ndarray of shape (run_count,)
        In metres. A limit of 0 or infinity scores infinity.

    Examples
    --------
    >>> compute_interval_score(1.0, np.e, np.exp([0.5, 1.1])).round(2)
    array([1., 5.])
    """
    with np.errstate(divide="ignore"):
        log_low, log_high, log_truth = np.log(low), np.log(high), np.log(truth)
    miss = np.maximum(log_low - log_truth, 0) + np.maximum(log_truth - log_high, 0)
    return log_high - log_low + 40 * miss


@dataclass(frozen=True)
class BearingsDataset:
    """Runs of bearings, with their truth if it is known.

    Parameters
    ----------
    case : str
        Its name in `scores.csv`.
    bearings : Bearings
    encounter : Encounter, optional
        The true tracks.
    noise_deg : float, optional
        The true noise. Give it only for a steady target, to which the Cramér–Rao bound applies.
    """

    case: str
    bearings: Bearings
    encounter: Encounter | None = None
    noise_deg: float | None = None

    def until(self, time: float, run_count: int) -> "BearingsDataset":
        """Return the samples up to `time`, in seconds, of the first `run_count` runs."""
        bearings = self.bearings.select_runs(slice(run_count)).until(time)
        encounter = self.encounter and self.encounter.until(time, run_count)
        return BearingsDataset(self.case, bearings, encounter, self.noise_deg)


class BearingsEvaluation:
    """Each model's solutions on one dataset, and their errors at the last bearing.

    In every method, `model` is a key of `solutions` and `element` is one of "bearing", "range",
    "course" and "speed", in the unit that `UNITS` gives. Each run has its own noise and its own
    model seed, so an interval over runs resamples both.

    Parameters
    ----------
    dataset : BearingsDataset
    recommended : callable
        The estimator `improved`, from `Bearings` to `BayesianSolution`. It runs at once, as does
        `steady`, which decides for the other models which runs can give a range.
    run_count : int, optional
        `recommended` is given only the first so many runs.

    Attributes
    ----------
    solutions : dict of str to Solution
    improved, steady : CheckedSolution

    Examples
    --------
    >>> from compendium.bearings.baselines import solve_polynomial
    >>> from compendium import solve_motion
    >>> t = np.arange(20.0)
    >>> dataset = BearingsDataset("log", Bearings(t, 40 + t / 10, 2 * t, 0 * t))
    >>> evaluation = BearingsEvaluation(dataset, solve_motion)
    >>> evaluation.run_estimators({"polynomial": solve_polynomial}).build_solution_table().shape
    (3, 12)
    """

    def __init__(
        self,
        dataset: BearingsDataset,
        recommended: Callable[[Bearings], CheckedSolution],
        run_count: int | None = None,
    ) -> None:
        self.dataset, self.case, self.encounter = dataset, dataset.case, dataset.encounter
        self.has_truth, self.has_bound = self.encounter is not None, dataset.noise_deg is not None
        self.bearings = dataset.bearings.replace_bearing(dataset.bearings.by_run)
        self.recommended = recommended
        self.improved = _run_estimator(recommended, self.bearings.select_runs(slice(run_count)))
        self.steady = _run_estimator(solve_steady_motion, self.bearings)
        self.solutions: dict[str, Solution] = {"improved": self.improved, "steady": self.steady}

    def run_estimators(self, estimators: Mapping[str, Estimator]) -> Self:
        """Add the solution of each of `estimators`, under its key."""
        for model, estimator in show_progress(estimators.items(), self.case):
            self.solutions[model] = _run_estimator(estimator, self.bearings)
        return self

    def evaluate_history(
        self,
        estimators: Mapping[str, Estimator],
        time_count: int,
        run_count: int,
        recommended_run_count: int | None = None,
    ) -> list["BearingsEvaluation"]:
        """Evaluate the first `run_count` runs, cut at `time_count` even intervals.

        `improved` gets only the first `recommended_run_count` of them.
        """
        t = self.bearings.t
        last = np.searchsorted(t, np.linspace(t[0], t[-1], time_count + 1)[1:], "right") - 1
        ends = t[np.unique(last[last >= MIN_BEARINGS - 1])]
        evaluations = [
            BearingsEvaluation(
                self.dataset.until(end, run_count), self.recommended, recommended_run_count
            )
            for end in ends
        ]
        return [evaluation.run_estimators(estimators) for evaluation in evaluations]

    @cached_property
    def truth(self) -> Solution:
        """The true motion, with the Cramér–Rao bound as its covariance where that applies."""
        assert self.encounter
        t, own, state = self.encounter.t, self.encounter.own, self.encounter.last_state
        if self.dataset.noise_deg is not None:
            return compute_cramer_rao_bound(t, own, state, self.dataset.noise_deg)
        bearing = compute_bearing(state[..., :2] - own[-1])
        return Solution(own=own[-1], bearing_deg=bearing, state=state)

    @cached_property
    def fitted_bearings(self) -> Floats:
        """The bearings of `improved`'s track, or of `steady`'s where that is known to be right."""
        residuals = (self.steady if self.has_bound else self.improved).residuals_deg
        return self.bearings.bearing[: len(residuals)] - residuals

    @property
    def reference(self) -> Floats:
        """Each run's true bearings or, with no truth, `fitted_bearings`."""
        if self.encounter is None:
            return self.fitted_bearings
        return np.broadcast_to(self.encounter.true_bearings, self.bearings.bearing.shape)

    def compute_errors(self, model: str, element: str = "bearing") -> Floats:
        """Compute estimate minus truth in each run; NaN where the geometry gives no range."""
        name = f"{element}_{UNITS[element]}"
        estimates = getattr(self.solutions[model], name)
        errors = estimates - self._get_true_values(name, len(estimates))
        if element == "course":  # A fixed target has none.
            errors = np.where(self._get_true_values("speed_kn", len(errors)) > 0, errors, np.nan)
        if element != "bearing" and model != "improved":
            errors = np.where(self.steady.observable[: len(errors)], errors, np.nan)
        return wrap_degrees(errors) if UNITS[element] == "deg" else errors

    def compute_errors_in_time(
        self, model: str, history: "list[BearingsEvaluation] | None" = None
    ) -> tuple[Floats, Floats]:
        """Compute times, and the newest bearing's error from `reference` as (runs, times).

        A network records its own estimates. Any other model needs a `history` that includes it.
        """
        if isinstance(solution := self.solutions[model], NetworkSolution):
            times, estimates = solution.iteration_times, solution.newest_deg
        else:
            assert history
            times = np.array([earlier.bearings.t[-1] for earlier in history])
            estimates = np.transpose([earlier.solutions[model].bearing_deg for earlier in history])
        newest = np.searchsorted(self.bearings.t, times, "right") - 1
        return times, wrap_degrees(estimates - self.reference[: len(estimates), newest])

    def get_bound(self, element: str = "bearing") -> float:
        """Get the Cramér–Rao bound on the RMSE."""
        return float(_get_sd(self.truth, element))

    def estimate_rmse(self, model: str, element: str = "bearing") -> Estimate:
        """Estimate the RMSE over the runs that state a value."""
        return estimate_rmse(self.compute_errors(model, element))

    def estimate_ratio(self, model: str, reference: str, element: str = "bearing") -> Estimate:
        """Estimate the RMSE over that of the model `reference`, paired by run."""
        errors = (self.compute_errors(name, element) for name in (model, reference))
        return estimate_paired_ratio(*errors)

    def estimate_bound_ratio(self, model: str, element: str = "bearing") -> Estimate:
        """Estimate the RMSE over the Cramér–Rao bound."""
        return Estimate(*np.divide(self.estimate_rmse(model, element), self.get_bound(element)))

    def compute_covered_mask(self, target: str, model: str = "improved") -> Bools:
        """Compute whether `model` gives a 95% region for `target` that contains the truth.

        `target` is an element, "position" or "state", and `model` is "improved" or "steady".
        """
        solution = self.get_checked_solution(model)
        run_count = len(solution.state)
        if target == "range":
            truth = self._get_true_values("range_m", run_count)
            return (solution.range_low_m <= truth) & (truth <= solution.range_high_m)
        if target in UNITS:
            margin = solution.region_size(1) * _get_sd(solution, target)
            return np.abs(self.compute_errors(model, target)) <= margin
        size, is_stated = REGION_DIMENSIONS[target], solution.observable
        assert solution.covariance is not None
        errors = solution.state - np.atleast_2d(self.truth.state)[:run_count]
        errors = errors[is_stated, :size, None]
        distances = np.full(run_count, np.inf)
        weighted = np.linalg.solve(solution.covariance[is_stated, :size, :size], errors)
        distances[is_stated] = (errors * weighted).sum(axis=(1, 2))
        return distances <= solution.region_size(size) ** 2

    def estimate_coverage(self, target: str, model: str = "improved") -> Estimate:
        """Estimate the coverage for `target`, among the runs that state a value of it."""
        mask, is_stated = self.compute_covered_mask(target, model), self.solutions[model].observable
        if target == "course":
            is_stated = np.isfinite(self.compute_errors(model, target))
        return estimate_proportion(mask if target == "bearing" else mask[is_stated])

    def get_checked_solution(self, model: str) -> CheckedSolution:
        """Get the solution of "improved" or "steady"."""
        return {"improved": self.improved, "steady": self.steady}[model]

    def build_track_table(self, model: str = "improved") -> pd.DataFrame:
        """Tabulate the range interval and errors of "improved" or "steady" in each run.

        `range_error` is relative. For `improved` it includes the runs that state no single range.
        """
        solution = self.get_checked_solution(model)
        truth = self._get_true_values("range_m", len(solution.state))
        estimates = getattr(solution, "best_range_m", solution.range_m)
        return pd.DataFrame(
            {
                "range_m": estimates,
                "true_range_m": truth,
                "range_low_m": solution.range_low_m,
                "range_high_m": solution.range_high_m,
                "flagged": ~solution.consistent,
                "stated": solution.observable,
                "range_error": np.abs(estimates / truth - 1),
                "bearing_error": np.abs(self.compute_errors(model)),
                "covered": self.compute_covered_mask("range", model),
            }
        )

    def build_solution_table(self) -> pd.DataFrame:
        """Build the contents of `solution.csv`, from the first run.

        Every row carries `improved`'s flag, and only its own row an interval: the other models
        assume a steady target, and their error bars can be far too narrow without one.
        """
        table = pd.DataFrame(tabulate_solution(*item) for item in self.solutions.items())
        is_other = table["model"] != "improved"
        table["observable"] &= self.improved.observable[0] & (self.steady.observable[0] | ~is_other)
        table.loc[~table["observable"], list(MOTION_COLUMNS)] = np.nan
        table.loc[is_other, ["range_low_m", "range_high_m"]] = np.nan
        table["consistent"] = self.improved.consistent[0]
        return table

    @cache_result
    def build_scores(self) -> list[ScoreRow]:
        """Build this dataset's rows of `scores.csv`."""
        entries = [*self._score_checks("improved"), *self._score_checks("steady")]
        for model, element in product(self.solutions if self.has_truth else (), UNITS):
            errors = self.compute_errors(model, element)
            if len(finite := errors[np.isfinite(errors)]) > 1:
                metrics = compute_error_metrics(finite) | {
                    "runs": Estimate(len(finite)),
                    "median_error": estimate_median(np.abs(finite)),
                }
                if element in ("bearing", "range"):
                    metrics["gross_share"] = self.estimate_gross_fraction(model, element)
                entries.append((model, element, metrics))
        if self.has_bound:
            entries += [("limit", e, {"rmse": Estimate(self.get_bound(e))}) for e in UNITS]
        return [
            row
            for model, target, metrics in entries
            for row in build_score_rows(self.case, model, target, "estimate", 0.0, metrics)
        ]

    def estimate_gross_fraction(self, model: str, element: str = "bearing") -> Estimate:
        """Estimate the fraction of stated bearings off by over 1°, or ranges by a factor of 2."""
        errors = self.compute_errors(model, element)
        if element == "bearing":
            is_gross = np.abs(errors) > GROSS_BEARING_ERROR_DEG
        else:
            ratios = 1 + errors / self._get_true_values("range_m", len(errors))
            is_gross = (ratios > GROSS_RANGE_FACTOR) | (ratios < 1 / GROSS_RANGE_FACTOR)
        return estimate_proportion(is_gross[np.isfinite(errors)])

    def _score_checks(self, model: str) -> Iterator[tuple[str, str, dict[str, Estimate]]]:
        solution = self.get_checked_solution(model)
        yield model, "range", {"observable": estimate_proportion(solution.observable)}
        yield model, "residual", {"flagged": estimate_proportion(~solution.consistent)}
        yield model, "residual", {"noise": Estimate(float(solution.noise_deg.mean()))}
        yield model, "residual", {"outlier_share": Estimate(float(solution.outliers.mean()))}
        for element in UNITS:
            sds = _get_sd(solution, element)
            if len(finite := sds[np.isfinite(sds)]):
                yield model, element, {"sd": Estimate(float(np.median(finite)))}
        if self.has_truth:
            for target in UNITS | REGION_DIMENSIONS:
                yield model, target, {"coverage": self.estimate_coverage(target, model)}
            metrics = summarize_intervals(self.build_track_table(model))
            yield model, "range", {k: v for k, v in metrics.items() if not np.isinf(v.value)}

    def _get_true_values(self, name: str, run_count: int) -> Floats:
        values = np.atleast_1d(getattr(self.truth, name))[:run_count]
        return np.broadcast_to(values, run_count)


class PooledEvaluation(BearingsEvaluation):
    """The errors at the last bearing of several evaluations, each with its own observer.

    It has no `bearings` and no `encounter`, so only the methods on final solutions apply.

    Parameters
    ----------
    case : str
        Its name in `scores.csv`.
    evaluations : sequence of BearingsEvaluation
        Each has one run, a truth and the same models.
    """

    def __init__(self, case: str, evaluations: Sequence[BearingsEvaluation]) -> None:
        self.case, self.encounter, self.has_truth, self.has_bound = case, None, True, False
        self.truth = _concatenate_solutions([item.truth for item in evaluations], Solution)
        self.improved, self.steady = (
            _concatenate_solutions(solutions, type(solutions[0]))
            for solutions in zip(
                *((item.improved, item.steady) for item in evaluations), strict=True
            )
        )
        self.solutions = {
            model: _concatenate_solutions([item.solutions[model] for item in evaluations], Solution)
            for model in evaluations[0].solutions
        } | {"improved": self.improved, "steady": self.steady}


def summarize_intervals(outcomes: pd.DataFrame) -> dict[str, Estimate]:
    """Estimate the range interval's coverage and width, and the median error, over all runs.

    Parameters
    ----------
    outcomes : DataFrame
        Rows from `BearingsEvaluation.build_track_table`.
    """
    with np.errstate(divide="ignore"):
        ratios = outcomes["range_high_m"].to_numpy() / outcomes["range_low_m"].to_numpy()
    return {
        "interval_coverage": estimate_proportion(outcomes["covered"].to_numpy()),
        "interval_ratio": estimate_median(ratios),
        "median_relative_error": estimate_median(outcomes["range_error"].to_numpy()),
    }


@cache_result
def _run_estimator(estimator: Callable[[Bearings], T], bearings: Bearings) -> T:
    return estimator(bearings)


def _concatenate_solutions(solutions: Sequence[Solution], solution_class: type[T]) -> T:
    """Join single-run solutions. Fields with a value for each bearing are joined end to end."""
    shapes = {"own": (-1, 2), "state": (-1, 4), "covariance": (-1, 4, 4)}
    joined: dict[str, Any] = {}
    for field in fields(solution_class):
        values = [getattr(solution, field.name) for solution in solutions]
        if values[0] is not None:
            shape = shapes.get(field.name, -1)
            joined[field.name] = np.concatenate([np.reshape(value, shape) for value in values])
    return solution_class(**joined)


def _get_sd(solution: Solution, element: str) -> Floats:
    return getattr(solution, f"{element}_sd_{UNITS[element]}")
