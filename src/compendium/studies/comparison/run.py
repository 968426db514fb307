"""`compare_models`: a user's forecasters and the baselines, on the same origins of each record."""

import logging
from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from compendium.errors import InputError
from compendium.logs import Log, ReadOptions
from compendium.logs.names import MOTION_CHANNELS
from compendium.logs.options import NO_OPTIONS
from compendium.parallel import limit_blas_threads, show_progress
from compendium.studies.comparison import storage
from compendium.studies.comparison.baselines import BASELINES, measure_baseline
from compendium.studies.comparison.deep import DEEP_MODELS, check_extra
from compendium.studies.comparison.protocol import HORIZONS_S, Losses, ProtocolBacktest
from compendium.studies.comparison.records import load_records
from compendium.studies.comparison.results import Comparison
from compendium.studies.comparison.scoring import REFERENCE, RecordResult
from compendium.validation import check_number, convert_array

MAX_HORIZON_COUNT, MAX_HORIZON_S = 24, 300
_MAX_ROUNDING = 0.35
"""The fraction by which rounding to whole samples may change a horizon."""
_LOGGER = logging.getLogger("compendium")


def compare_models(
    models: Mapping[str, Any] | None = None,
    records: Any = None,
    target: str = "roll",
    horizons: ArrayLike = (5, 10),
    *,
    baselines: Sequence[str] = BASELINES,
    deep: bool = False,
    options: ReadOptions = NO_OPTIONS,
) -> Comparison:
    """Score forecasters against the baselines, under the protocol in `docs/comparison.md`.

    Parameters
    ----------
    models : mapping of str to Forecaster, optional
        Anything that `Backtest.run` accepts, by name. A list holds one model's copies with
        different seeds. Each record fits its own deep copy. A band should hold 90%.
    records : list of str, path, Log or DataFrame, optional
        Public records, or your own logs. A mapping also names them. By default, every public ship
        that has been fetched.
    target : {"roll", "pitch", "heave"}
    horizons : float or sequence of float
        In seconds.
    baselines : sequence of str
        By default, all. `ar` is always included, because skill is measured against it.
    deep : bool
        Run `lstm` and `chronos2`, which needs the `deep` extra. Otherwise their stored results
        are used where there are any.
    options : ReadOptions
        For reading your own logs.

    Returns
    -------
    Comparison

    Raises
    ------
    InputError
        If a record cannot be scored, or one of `models` looks ahead or returns invalid output.

    Examples
    --------
    >>> from compendium import AR, Voyage
    >>> log = Voyage(rate_hz=1).simulate(900)
    >>> comparison = compare_models({"mine": AR(order=2)}, [log], horizons=5, baselines=["ar"])
    >>> comparison.tests[["model", "rival", "outcome"]].to_numpy().tolist()
    [['mine', 'ar', 'worse']]
    """
    seeds = _convert_models({} if models is None else models)
    names = select_baselines(baselines)
    if deep and DEEP_MODELS.keys() & set(names):
        check_extra()
    seconds = _convert_horizons(horizons)
    tests = build_backtests(records, target, seconds, options)
    # The user's models come first, so that a fault in one shows without a wait.
    own = {
        case: {name: _measure_model(name, copies, case, test) for name, copies in seeds.items()}
        for case, test in show_progress(tests.items(), "Your models")
    }
    results = []
    for case, test in show_progress(tests.items(), "Baselines"):
        losses, stored = {}, set()
        for name in names:
            is_stored = name in DEEP_MODELS and not deep
            if found := _load_baseline(name, case, test, is_stored):
                losses[name] = found
                stored |= {name} if is_stored else set()
        results.append(RecordResult(case, test, losses | own[case], stored))
    if not deep:
        _warn_of_missing_losses(results, names, seconds)
    return Comparison(results, seconds, [*names, *seeds], list(seeds))


def select_baselines(baselines: Sequence[str]) -> list[str]:
    """Validate the names `baselines`, and list them with `ar` in the order of `BASELINES`."""
    names = np.ravel(baselines).tolist()
    if unknown := [name for name in names if name not in BASELINES]:
        raise InputError(f"baselines must be among {', '.join(BASELINES)}; got {unknown[0]!r}")
    return [name for name in BASELINES if name in (*names, REFERENCE)]


def build_backtests(
    records: Any, target: str, horizons: Sequence[float], options: ReadOptions
) -> dict[str, ProtocolBacktest]:
    """Read and split each record. The parameters are those of `compare_models`."""
    if not isinstance(target, str) or target not in MOTION_CHANNELS:
        raise InputError(f"target must be one of {', '.join(MOTION_CHANNELS)}; got {target!r}")
    logs = load_records(records, target, options)
    return {case: _build_backtest(case, log, target, horizons) for case, log in logs.items()}


def _build_backtest(
    case: str, log: Log, target: str, horizons: Sequence[float]
) -> ProtocolBacktest:
    test = ProtocolBacktest(log, target, horizons)
    for horizon in horizons:
        if abs(test.horizons[test.get_horizon_index(horizon)] / horizon - 1) > _MAX_ROUNDING:
            raise InputError(
                f"horizons must be near whole samples, which are {1 / log.rate_hz:.3g} s apart "
                f"in {case}; got {horizon:g}"
            )
    return test


def _convert_horizons(horizons: ArrayLike) -> list[float]:
    values = np.unique(convert_array("horizons", horizons, (0, 1))).tolist()
    if len(values) > MAX_HORIZON_COUNT:
        raise InputError(f"horizons takes at most {MAX_HORIZON_COUNT} values; got {len(values)}")
    return [check_number("horizons", value, 0, MAX_HORIZON_S + 1e-9) for value in values]


def _convert_models(models: Any) -> dict[str, list[Any]]:
    if not isinstance(models, Mapping):
        raise InputError(
            f'models must map names to forecasters, as in {{"mine": model}}; got {models!r}'
        )
    seeds = {}
    for name, model in models.items():
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"each key of models must be a name; got {name!r}")
        if name in BASELINES:
            raise InputError(f"{name!r} is a baseline's name: use another, such as 'my {name}'")
        seeds[name] = list(model) if isinstance(model, list | tuple) and model else [model]
        for item in seeds[name]:
            if isinstance(item, type) or not (hasattr(item, "fit") and hasattr(item, "predict")):
                raise InputError(f"{name} must be an object with fit and predict; got {item!r}")
    return seeds


def _measure_model(name: str, seeds: list[Any], case: str, test: ProtocolBacktest) -> Losses:
    try:
        seeds = deepcopy(seeds)
    except (TypeError, RuntimeError) as error:
        _LOGGER.warning(f"{name} cannot be copied ({error}), so it is refitted in place on {case}")
    try:
        return test.measure_losses(name, seeds)
    except InputError as error:
        raise InputError(f"On {case}: {error}") from error
    except Exception as error:
        error.add_note(f"Raised by the model {name!r} on {case}.")
        raise


@limit_blas_threads()
def _load_baseline(name: str, case: str, test: ProtocolBacktest, is_stored: bool) -> Losses | None:
    """Get a baseline's losses at the horizons of `test`, or None if it has none on this record.

    The standard horizons are always fitted together, and any others separately, so that a score
    at a standard horizon does not depend on which others were requested.
    """
    standard = test.replace_horizons(HORIZONS_S)
    is_standard = np.isin(test.steps, standard.steps)
    if is_stored:
        found = storage.read_losses(storage.get_stored_path(name, DEEP_MODELS[name](), standard))
        return _select_steps([(standard, found)], test) if found and is_standard.any() else None
    groups = [standard] if is_standard.any() else []
    groups += [] if is_standard.all() else [test.replace_horizons(test.horizons[~is_standard])]
    try:
        parts = [
            (group, storage.load_or_compute(name, group, partial(measure_baseline, name, group)))
            for group in groups
        ]
    except InputError as error:
        if name == REFERENCE:
            raise
        _LOGGER.warning(f"{name} is left out on {case}: {error}")
        return None
    return _select_steps(parts, test)


def _select_steps(parts: list[tuple[ProtocolBacktest, Losses]], test: ProtocolBacktest) -> Losses:
    """Join losses along the horizons, in the order of `test.steps`. A missing step gets NaN."""
    steps = [step for group, _ in parts for step in group.steps]
    columns = [steps.index(step) if step in steps else -1 for step in test.steps]
    arrays: dict[str, Any] = {
        field: np.concatenate([*values, np.full((*values[0].shape[:2], 1), np.nan)], 2)[
            ..., columns
        ]
        for field in ("errors", "interval_scores", "is_covered")
        if (values := [getattr(losses, field) for _, losses in parts])[0] is not None
    }
    return parts[0][1]._replace(**arrays)


def _warn_of_missing_losses(
    results: list[RecordResult], names: list[str], horizons: list[float]
) -> None:
    missing = [
        (name, result.case)
        for name in filter(DEEP_MODELS.__contains__, names)
        for result in results
        if not all(result.has_losses(horizon, name) for horizon in horizons)
    ]
    if missing:
        models, cases = map(dict.fromkeys, zip(*missing, strict=True))
        _LOGGER.warning(
            f"No stored results of {' or '.join(models)} cover these horizons on "
            f"{', '.join(cases)}. With the deep extra, deep=True computes them."
        )
