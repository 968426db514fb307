"""The SVR. The peer runs the same swarm, and scores it with scikit-learn on all cores.

Where scikit-learn-intelex is installed, each row first tries both libraries on a small part of
its work, and the faster one is the peer. It is not in the lock: install it in a copy of the
environment.
"""

import time
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from joblib import Parallel, delayed
from sklearn.model_selection import KFold, cross_val_score
from sklearn.multioutput import MultiOutputRegressor
from sklearn.preprocessing import minmax_scale, scale

from compendium import SwarmSVR, Voyage
from compendium.optimize.pso import Coefficients, Swarm
from compendium.optimize.svr import FixedSVR
from compendium.ship.forecaster import build_delay_vectors
from compendium.simulate.vehicle import Vehicle, add_noise, varying_thrust

PEER_MODULES = {"sklearn": "scikit-learn", "sklearnex": "intelex"}


class FastestPeerComparison:
    """A `Comparison` whose peer is `run_peer(module)` for the module with the fastest trial."""

    def __init__(self, ours, run_peer, run_trial, compute_loss):
        self.ours, self._run_peer, self._run_trial = ours, run_peer, run_trial
        self._compute_loss = compute_loss

    @property
    def peer(self):
        modules = list(filter(find_spec, PEER_MODULES))
        module = min(modules, key=self._time_trial) if len(modules) > 1 else modules[0]
        return lambda: (self._run_peer(module), module, modules)

    def compare(self, ours, peer):
        result, module, modules = peer
        ratio = self._compute_loss(ours) / self._compute_loss(result)
        remark = "" if len(modules) > 1 else "; intelex not installed"
        return ratio <= 1.01, f"loss {ratio:.3f} of {PEER_MODULES[module]}'s{remark}"

    def _time_trial(self, module):
        self._run_trial(module)  # Loads the library, in the workers too.
        start = time.perf_counter()
        self._run_trial(module)
        return time.perf_counter() - start


def _build_svr(module, **parameters):
    return import_module(f"{module}.svm").SVR(**parameters)


def _build_pitch_pairs(samples, lags):
    x = minmax_scale(Voyage(rate_hz=1).simulate(samples + lags, seed=7).table["pitch"])
    origins = np.arange(lags - 1, len(x) - 1)
    return build_delay_vectors(x, origins, lags), x[origins + 1]


def compare_large_fit(samples):
    """One fit, scored by the mean squared error on 5000 later samples."""
    x, y = _build_pitch_pairs(samples + 5000, 8)
    setting = {"C": 10, "gamma": 1, "epsilon": 0.01}

    def predict(model, count=samples):
        return model.fit(x[:count], y[:count]).predict(x[samples:])

    def run_peer(module, count=samples):
        return predict(_build_svr(module, **setting), count)

    return FastestPeerComparison(
        lambda: predict(FixedSVR(**setting)),
        run_peer,
        partial(run_peer, count=samples // 6),
        lambda predictions: np.mean((predictions - y[samples:]) ** 2),
    )


def compare_pitch(samples, lags, generations):
    """The pitch paper's search."""
    search = SwarmSVR(
        20,
        generations,
        5,
        (0.01, 100),
        epsilon=0.01,
        log_search=False,
        max_velocity=5,
        random_state=0,
    )
    search.set_params(coefficients=(0.7298, 1.5, 1.7))
    return _compare_searches(search, *_build_pitch_pairs(samples, lags))


def compare_vehicle(samples, noise):
    """Twelve outputs and ten folds. LIBSVM's time keeps the swarm small and C at most 100."""
    log = Vehicle.read().simulate(varying_thrust(np.arange(samples + 1) / 10), 0.1)
    table = scale(add_noise(log, noise, seed=0).table)
    ranges = {"c_range": (0.1, 100), "gamma_range": (1e-3, 1), "epsilon": (1e-3, 0.1)}
    search = SwarmSVR(6, 5, 10, shuffle=True, random_state=0, **ranges)
    return _compare_searches(search, table[:-1], table[1:, :12])


def _compare_searches(search, x, y):
    limits = np.transpose([search.c_range, search.gamma_range, np.broadcast_to(search.epsilon, 2)])
    searched, seed = limits[0] < limits[1], np.random.RandomState(0).randint(2**31)
    encode, decode = (np.log, np.exp) if search.log_search else (np.array, np.array)
    folds = KFold(
        search.folds, shuffle=search.shuffle, random_state=seed if search.shuffle else None
    )

    def compute_loss(module, c, gamma, epsilon, tol=1e-3):
        model = _build_svr(module, C=c, gamma=gamma, epsilon=epsilon, tol=tol)
        model = MultiOutputRegressor(model) if y.ndim > 1 else model
        return -cross_val_score(model, x, y, cv=folds, scoring="neg_mean_squared_error").mean()

    def decode_position(position):
        return (*decode(position), *limits[0, ~searched])

    def run_ours():
        best = search.fit(x, y).best_estimator_
        return best.C, best.gamma, best.epsilon

    def compute_losses(module, settings):
        jobs = (delayed(compute_loss)(module, *setting) for setting in settings)
        return np.array(Parallel(n_jobs=-1)(jobs))

    def create_swarm():
        bounds, coefficients = encode(limits[:, searched]), Coefficients(*search.coefficients)
        return Swarm(*bounds, search.particles, coefficients, search.max_velocity, seed)

    def run_peer(module):
        swarm = create_swarm()
        for _ in range(search.generations):
            swarm.advance(compute_losses(module, map(decode_position, swarm.positions)))
        return decode_position(swarm.best)

    def run_trial(module):
        # Two settings where the swarm starts, and twice the one where it ends.
        starts = map(decode_position, create_swarm().positions[:2])
        compute_losses(module, [*starts, *[get_best_setting()] * 2])

    get_best_setting = cache(run_ours)
    # Both settings are scored alike: at its default tolerance LIBSVM's own loss is noisy.
    return FastestPeerComparison(
        run_ours, run_peer, run_trial, lambda setting: compute_loss("sklearn", *setting, tol=1e-5)
    )
