"""`solve_motion` against Stone Soup's particle filters.

`python -m benchmarks.tracking [solent-ais] [turns] [lengths]` prints those tables, by default all.
Each filter's settings are selected by mean interval score on the development tracks. So is a factor
that widens its interval, since ours has one. `compare_turns` is the row of `make bench`.
"""

import sys
import time
from datetime import datetime, timedelta
from functools import partial
from itertools import product

import numpy as np
from stonesoup.models.measurement.nonlinear import Cartesian2DToBearing
from stonesoup.models.transition.linear import (
    CombinedLinearGaussianTransitionModel,
    ConstantVelocity,
    KnownTurnRate,
)
from stonesoup.predictor.particle import MultiModelPredictor, ParticlePredictor
from stonesoup.resampler.particle import ESSResampler
from stonesoup.types.array import StateVector, StateVectors
from stonesoup.types.detection import Detection
from stonesoup.types.hypothesis import SingleHypothesis
from stonesoup.types.state import MultiModelParticleState, ParticleState
from stonesoup.updater.particle import MultiModelParticleUpdater, ParticleUpdater

from benchmarks.comparison import Comparison
from compendium import solve_motion, track_target
from compendium.bearings.evaluation import compute_interval_score
from compendium.bearings.geometry import Encounter, compute_bearing, compute_length, wrap_degrees
from compendium.simulate.bearings import build_turn_encounter, compute_track, simulate_bearings
from compendium.studies.bearings import Settings, load_data

TUNING_PARTICLES, PARTICLES = 2000, 10_000
BLOCK_SIZE = 14
"""Bearings averaged for one update. Fewer resampling steps keep more distinct ranges."""
INITIAL_RANGE_M = (500, 20_000)
VELOCITY_SD = 4.8
INFLATIONS = (1, 1.25, 1.5, 2, 3, 4, 6)
NOISE_DEG = 0.5
TURN_COUNT = 30
START = datetime(2000, 1, 1)


def build_velocity_model(q):
    return CombinedLinearGaussianTransitionModel([ConstantVelocity(q)] * 2)


def build_particle_filter(q):
    return ParticlePredictor(build_velocity_model(q)), ParticleUpdater(None, ESSResampler())


def build_multiple_model_filter(q, manoeuvre_q, switch_probability):
    """Straight, accelerating, and turning either way at 1°/s."""
    models = [build_velocity_model(q), build_velocity_model(manoeuvre_q)]
    models += [KnownTurnRate(np.array([q, q]), np.radians(rate)) for rate in (-1, 1)]
    matrix = np.full((4, 4), switch_probability / 3)
    np.fill_diagonal(matrix, 1 - switch_probability)
    matrix[1:, 0], matrix[1:, 1:] = 0.5, 0.5 * np.eye(3)
    predictor = MultiModelPredictor(
        transition_models=models, transition_matrix=matrix, model_mappings=[range(4)] * 4
    )
    return predictor, MultiModelParticleUpdater(None, predictor, ESSResampler())


GRIDS = {
    "Particle filter": [partial(build_particle_filter, q) for q in (0.003, 0.01, 0.03, 0.1, 0.3)],
    "Multiple-model particle filter": [
        partial(build_multiple_model_filter, q, 0.5, switch)
        for q, switch in product((0.003, 0.03), (0.15, 0.4))
    ],
}
SELECTED_FOR_TURNS = {
    "plain": (partial(build_particle_filter, 0.01), 3),
    "multiple-model": (partial(build_multiple_model_filter, 0.03, 0.5, 0.15), 2),
}


def run_filter(build_filter, particle_count, bearings):
    """Return the last bearing, and the range's 2.5%, 50% and 97.5% quantiles."""
    predictor, updater = build_filter()
    columns = np.column_stack([bearings.t, np.radians(90 - bearings.unwrapped), bearings.own])
    # The last blocks are shorter, so that the last bearing is not extrapolated far.
    edges = [*range(BLOCK_SIZE, len(columns) - BLOCK_SIZE, BLOCK_SIZE), len(columns) - 6]
    rng, state = np.random.default_rng(0), None
    np.random.seed(0)  # noqa: NPY002  Stone Soup draws from the global generator.
    for block in np.split(columns, edges):
        (seconds, angle, *own), sd = block.mean(axis=0), np.radians(NOISE_DEG) / len(block) ** 0.5
        timestamp = START + timedelta(seconds=seconds)
        if state is None:
            offset = np.exp(rng.uniform(*np.log(INITIAL_RANGE_M), particle_count))
            offset = offset * np.exp(1j * rng.normal(angle, sd, particle_count))
            vx, vy = rng.normal(0, VELOCITY_SD, (2, particle_count))
            vectors = StateVectors([own[0] + offset.real, vx, own[1] + offset.imag, vy])
            options = {"log_weight": np.full(particle_count, -np.log(particle_count))}
            if isinstance(predictor, MultiModelPredictor):
                options["dynamic_model"] = np.zeros(particle_count, int)
            state_class = MultiModelParticleState if len(options) > 1 else ParticleState
            state = state_class(vectors, timestamp=timestamp, **options)
            continue
        model = Cartesian2DToBearing(
            ndim_state=4,
            mapping=(0, 2),
            noise_covar=np.array([[sd**2]]),
            translation_offset=StateVector(own),
        )
        detection = Detection(StateVector([angle]), timestamp=timestamp, measurement_model=model)
        prediction = predictor.predict(state, timestamp=timestamp)
        state = updater.update(SingleHypothesis(prediction, detection))
    vectors, weights = np.asarray(state.state_vector, float), np.exp(state.log_weight)
    offsets = (vectors[::2] + (bearings.t[-1] - seconds) * vectors[1::2]).T - bearings.own[-1]
    ranges = compute_length(offsets)
    quantiles = np.quantile(ranges, [0.025, 0.5, 0.975], weights=weights, method="inverted_cdf")
    return compute_bearing(weights @ (offsets / ranges[:, None])), *quantiles


def run_ours(bearings):
    solution = solve_motion(bearings)
    return solution.bearing_deg, solution.range_low_m, solution.best_range_m, solution.range_high_m


def inflate_interval(results, factor):
    bearing, low, middle, high = results.T
    low, high = (middle * (limit / middle) ** factor for limit in (low, high))
    return np.column_stack([bearing, low, middle, high])


def load_ships():
    """Return each track's bearings and last true offset, and which tracks are for development."""
    source = load_data(Settings.from_parameters(data="solent-ais", noise=NOISE_DEG))
    bearings, encounter = source.dataset.bearings, source.dataset.encounter
    runs = [bearings.select_runs(run) for run in range(len(bearings.by_run))]
    return runs, encounter.target[:, -1] - encounter.own[-1], source.is_development


def simulate_turns():
    """The same for random geometries with one turn of 30° or 60°."""
    seeds = range(9000, 9000 + 2 * TURN_COUNT)
    encounters = {seed: build_turn_encounter((30, 60)[seed % 2], seed)[0] for seed in seeds}
    runs = [
        simulate_bearings(e, NOISE_DEG, 1, seed).select_runs(0) for seed, e in encounters.items()
    ]
    offsets = np.array([e.target[-1] - e.own[-1] for e in encounters.values()])
    return runs, offsets, np.arange(len(runs)) < TURN_COUNT


def compare_turns(name):
    """The held-out turns, with the filter as the table `turns` selects it."""
    build_filter, inflation = SELECTED_FOR_TURNS[name]
    runs, offsets, _ = simulate_turns()
    runs, true_ranges = runs[TURN_COUNT:], compute_length(offsets[TURN_COUNT:])

    def run_peer():
        results = np.array([run_filter(build_filter, PARTICLES, run) for run in runs])
        return inflate_interval(results, inflation)

    def compare(*results):
        ours, peer = (compute_interval_score(r[:, 1], r[:, 3], true_ranges).mean() for r in results)
        return ours < peer, f"interval score {ours:.2f} against {peer:.2f}"

    return Comparison(lambda: np.array([run_ours(run) for run in runs]), run_peer, compare)


def compare_filters(runs, true_offsets, development):
    true_ranges = compute_length(true_offsets)

    def run_all(solve, mask):
        start = time.process_time()
        results = [solve(runs[run]) for run in np.flatnonzero(mask)]
        return np.array(results), (time.process_time() - start) / len(results)

    def compute_scores(results, mask):
        return compute_interval_score(results[:, 1], results[:, 3], true_ranges[mask])

    def select_inflation(results):
        scores = [compute_scores(inflate_interval(results, f), development) for f in INFLATIONS]
        return np.mean(scores, axis=1).min(), INFLATIONS[np.mean(scores, axis=1).argmin()]

    everything = np.ones(len(true_ranges), bool)
    run_ours(runs[0])
    rows = {"solve_motion": run_all(run_ours, everything)}
    for name, grid in GRIDS.items():
        scores = []
        for build in grid:
            solve = partial(run_filter, build, TUNING_PARTICLES)
            scores.append(select_inflation(run_all(solve, development)[0])[0])
            print(f"{name} {build.args}: {scores[-1]:.2f}", file=sys.stderr)
        best = grid[np.argmin(scores)]
        results, duration = run_all(partial(run_filter, best, PARTICLES), everything)
        factor = select_inflation(results[development])[1]
        rows[f"{name} {best.args}"] = results, duration
        rows[f"{name}, interval widened {factor}×"] = inflate_interval(results, factor), duration

    print(
        "| Estimator | Tracks | Interval score | Ours over it | Covers | Median high/low "
        "| Median range error | Bearing RMSE (deg) | CPU time (s) |\n" + "|---" * 9 + "|"
    )
    rng = np.random.default_rng(0)
    for subset, mask in {"all": everything, "held out": ~development}.items():
        ours, truth = compute_scores(rows["solve_motion"][0][mask], mask), true_ranges[mask]
        resamples = rng.integers(len(ours), size=(2000, len(ours)))
        for name, (results, duration) in rows.items():
            bearing, low, middle, high = results[mask].T
            scores = compute_scores(results[mask], mask)
            ratios = ours[resamples].mean(axis=1) / scores[resamples].mean(axis=1)
            errors = wrap_degrees(bearing - compute_bearing(true_offsets[mask]))
            print(
                f"| {name} | {subset} | {scores.mean():.2f} | {ours.mean() / scores.mean():.2f} "
                f"[{np.quantile(ratios, 0.025):.2f}, {np.quantile(ratios, 0.975):.2f}] "
                f"| {np.mean((low <= truth) & (truth <= high)):.0%} | {np.median(high / low):.1f} "
                f"| {np.median(np.abs(middle / truth - 1)):.0%} "
                f"| {np.sqrt(np.mean(errors**2)):.2f} | {duration:.2g} |"
            )


def time_log_lengths():
    """Print the CPU time for an observer that zigzags, and a target that turns every 1100 s."""
    print("\n| Bearings, one a second | `solve_motion` (CPU s) | `track_target` |\n|---|---|---|")
    for count in (700, 7000, 70_000):
        t = np.arange(float(count))
        own = compute_track(t, 6, [(s, (20, 130)[s // 300 % 2]) for s in range(0, count, 300)])
        legs = [(s, (40, 110)[s // 1100 % 2]) for s in range(0, count, 1100)]
        encounter = Encounter(t, own, np.array([3000, 6000]) + compute_track(t, 5, legs))
        bearings, durations = simulate_bearings(encounter, NOISE_DEG, 1, 0), []
        solve_motion(bearings.until(20))  # Loads the compiled code.
        for solve in (solve_motion, track_target):
            start = time.process_time()
            solve(bearings)
            durations.append(f"{time.process_time() - start:.2g}")
        print(f"| {count:,} | {' | '.join(durations)} |")


TABLES = {
    "solent-ais": lambda: compare_filters(*load_ships()),
    "turns": lambda: compare_filters(*simulate_turns()),
    "lengths": time_log_lengths,
}

if __name__ == "__main__":
    for table in sys.argv[1:] or TABLES:
        TABLES[table]()
