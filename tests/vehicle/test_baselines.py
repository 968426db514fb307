import numpy as np
import pandas as pd
import pytest

from compendium.vehicle.baselines import Koopman, SINDy


def build_run(seed, drag):
    thrust, u = np.repeat(np.random.default_rng(seed).uniform(0, 1, 100), 8), np.zeros(800)
    for k in range(799):
        u[k + 1] = 0.95 * u[k] - drag * u[k] ** 2 + 0.1 * thrust[k]
    return pd.DataFrame({"t": np.arange(800) / 10, "u": u, "thrust": thrust})


@pytest.mark.parametrize(
    ("model", "drag"),
    [(SINDy(), 0.2), (Koopman(10, ridge=1e-6), 0), (Koopman(20, ridge=1e-6), 0.2)],
)
def test_polynomial_system_is_recovered(model, drag):
    test = build_run(1, drag)
    model.fit(build_run(0, drag), inputs="thrust")
    simulated = model.simulate(test.iloc[50], test[["thrust"]].iloc[50:-1])
    assert np.std(simulated["u"].to_numpy() - test["u"][50:]) < 0.1 * test["u"].std()
