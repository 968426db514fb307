import numpy as np
import pandas as pd
import pytest

from compendium.vehicle.baselines import Fossen, PersistenceModel
from compendium.vehicle.dataset import TrajectoryDataset
from compendium.vehicle.evaluation import VehicleEvaluation, evaluate_models
from compendium.vehicle.plots import plot_fit_and_prediction


def test_figure_has_every_seed_and_thinned_curves_keep_a_spike(read_table):
    t = np.arange(2000) / 10
    u = np.sin(t / 9) + 2.0 * (t == 70)
    runs = TrajectoryDataset.from_logs([read_table(pd.DataFrame({"t": t, "u": u}))])
    case = VehicleEvaluation("", runs, runs)
    evaluate_models([case], "paper", [PersistenceModel(), Fossen()])
    figure = plot_fit_and_prediction(case, "paper", 200)
    lines = figure.axes[0].lines
    assert sum(line.get_label().endswith("free run") for line in lines) == 2
    times, values = lines[1].get_data()
    assert len(times) < 300
    assert values.max() == pytest.approx(u.max())
    errors = np.interp(t[1:] - 0.1, times, values) - u[1:]
    assert np.abs(errors[np.abs(t[1:] - 70) > 2]).max() < 0.1
    assert "Training, from a separate log" in [text.get_text() for text in figure.legends[0].texts]
