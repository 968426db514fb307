import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVR

from compendium import SwarmSVR
from compendium.vehicle.dataset import TrajectoryDataset
from compendium.vehicle.svr import IncrementSVR, StateSVR


@pytest.fixture(scope="module")
def training(simulate_manoeuvre):
    return [simulate_manoeuvre(0), simulate_manoeuvre(1)]


@pytest.mark.parametrize(
    ("scaling", "scaler"),
    [
        ("standard", StandardScaler()),
        ("range", MinMaxScaler((-1, 1))),
        ("none", StandardScaler(with_mean=False, with_std=False)),
    ],
)
def test_state_svr_matches_one_libsvm_regressor_per_state(simulate_manoeuvre, scaling, scaler):
    log = simulate_manoeuvre(0, 20)
    rows = log.table.to_numpy()
    x_scale, y_scale = scaler.fit(rows[:-1]), StandardScaler().fit(rows[1:, :12])
    x, y = x_scale.transform(rows[:-1]), y_scale.transform(rows[1:, :12])
    expected = np.transpose([SVR(gamma="auto", tol=1e-7).fit(x, each).predict(x) for each in y.T])
    actual = (
        StateSVR(scaling=scaling)
        .fit(log)
        .forecast(TrajectoryDataset.from_logs([log]), np.arange(200), 1)[:, 0]
    )
    np.testing.assert_allclose(y_scale.transform(actual), expected, atol=1e-4)


def test_per_output_searches_once_for_each_state_and_subsampling_is_counted(training):
    model = StateSVR(SwarmSVR(2, 1, 2, random_state=0), True, 30, 60).fit(training)
    assert len(model.searches_) == 12
    assert model.pairs_ == {"available": 1200, "searched": 30, "fitted": 60}


def test_refit_keeps_search_and_leaves_original_unchanged(training):
    runs, origins = TrajectoryDataset.from_logs(training), np.arange(50)
    model = StateSVR(SwarmSVR(2, 1, 2, random_state=0), False, 30, 60).fit(runs)
    expected = model.forecast(runs, origins, 1)
    assert model.refit(runs, 200).pairs_ == {"available": 1200, "searched": 30, "fitted": 200}
    assert model.pairs_["fitted"] == 60
    np.testing.assert_array_equal(model.forecast(runs, origins, 1), expected)
    np.testing.assert_array_equal(model.refit(runs, 60).forecast(runs, origins, 1), expected)


def test_increment_svr_extrapolates_position_and_state_svr_does_not():
    t = np.arange(600) / 10
    table = pd.DataFrame({"t": t, "w": 1 + np.sin(t), "z": t - np.cos(t), "thrust": np.cos(t)})
    errors = [
        model.fit(table[:300], "thrust").simulate(table.iloc[300], table[300:-1])["z"].iloc[-1]
        - table["z"].iloc[-1]
        for model in (IncrementSVR(), StateSVR())
    ]
    assert abs(errors[0]) < 3
    assert errors[1] < -20
