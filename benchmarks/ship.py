"""Benchmarks of the echo state network, the dimension scan and autoregression."""

import numpy as np
from reservoirpy.nodes import Reservoir, Ridge
from scipy import sparse
from statsmodels.tsa.ar_model import ar_select_order

from benchmarks.comparison import Comparison, compare_within
from compendium import AR, EchoStateNetwork, Voyage
from compendium.ship import embedding
from compendium.ship.esn import Tuning
from compendium.simulate.chaos import simulate_henon, simulate_lorenz


def _simulate_split(seconds, rate_hz, horizons):
    series = Voyage(rate_hz=rate_hz).simulate(seconds, seed=7).table.to_numpy()[:, :2]
    steps, split = (np.array(horizons) * rate_hz).astype(int), len(series) * 6 // 10
    return series, steps, split, np.arange(split - 1, len(series) - steps[-1])


def compare_esn(minutes):
    """500 nodes at 10% connectivity, horizons of 5 to 20 s. Both sides get the same weights."""
    series, steps, split, origins = _simulate_split(60 * minutes, 10, range(5, 21))
    model = EchoStateNetwork(20, 2, tuning=Tuning(connectivity=0.1), ridge=1e-6)
    mean, std = series[:split].mean(axis=0), series[:split].std(axis=0)
    weights = model.fit(series[:split], steps).reservoir_
    recurrent = sparse.csr_array(weights.matrix)

    def run_ours():
        return model.fit(series[:split], steps).predict(series, origins)

    def run_peer():
        inputs = model.build_inputs((series - mean) / std, np.arange(len(series)))
        reservoir = Reservoir(W=recurrent, Win=weights.input_weights.T, lr=weights.leak, bias=0.0)
        features = np.hstack([inputs, reservoir.run(inputs)])
        rows = np.arange(19 * 2 + model.tuning.washout, split - steps[-1])
        features /= features[rows].std(axis=0)
        readout = Ridge(1e-6 * len(rows)).fit(features[rows], series[rows[:, None] + steps, 0])
        return readout.run(features[origins])

    return Comparison(run_ours, run_peer, compare_within(1e-4, "forecasts"))


def compare_dimension_scan(system, sample_count):
    """d = 1 … 20. The peer's memory grows with the square of the length, so it gets 4000 points."""
    simulate, expected, checked = {
        "Lorenz": (simulate_lorenz, 2.05, slice(3, 8)),
        "Hénon": (simulate_henon, 1.22, slice(1, 5)),
    }[system]
    x = simulate(sample_count)
    delay = embedding.select_delay(x)

    def run_ours():
        return embedding.scan_dimensions(x, embedding.select_delay(x), 20).estimates

    def run_peer():
        return np.array([embedding.nolds.corr_dim(x[:4000], d, delay) for d in range(1, 21)])

    def compare_accuracy(*estimates):
        our_error, peer_error = (np.abs(e[checked] - expected).mean() for e in estimates)
        return (
            our_error <= peer_error,
            f"D₂ off by {our_error:.2f}; the peer's by {peer_error:.2f}",
        )

    return Comparison(run_ours, run_peer, compare_accuracy)


def compare_ar(seconds, rate_hz):
    """Orders up to a minute by AIC, then forecasts at 1 to 20 s from every test sample."""
    series, steps, split, origins = _simulate_split(seconds, rate_hz, range(1, 21))
    x, max_order = series[:, 0], 60 * rate_hz

    def run_ours():
        return AR(max_order=max_order).fit(series[:split], steps).predict(series, origins)

    def run_peer():
        # statsmodels' own `predict` would take 20 ms an origin, so the peer iterates in NumPy.
        constant, *weights = ar_select_order(x[:split], max_order, ic="aic").model.fit().params
        order = len(weights)
        paths = x[np.minimum(np.arange(1 - order, steps[-1] + 1), 0)[:, None] + origins]
        for step in range(steps[-1]):
            paths[order + step] = constant + weights[::-1] @ paths[step : order + step]
        return paths[order - 1 + steps].T

    return Comparison(run_ours, run_peer, compare_within(1e-5, "forecasts"))
