import numpy as np
import pytest

from compendium import AR, Backtest, InputError, Voyage
from compendium.reporting.models import get_model_styles
from compendium.reporting.plotted_values import extract_plotted_values
from compendium.ship import plots

LOG = Voyage(rate_hz=1).simulate(400)


@pytest.fixture(scope="module")
def backtest():
    test = Backtest(LOG, "roll", [2, 5])
    for name, order in (("ar", 12), ("short", 2), ("medium", 5)):
        test.run(name, AR(order))
    return test


def test_error_by_horizon_shows_each_unstyled_model_in_its_own_colour(backtest):
    figure = plots.plot_error_by_horizon(backtest)
    assert len({line.get_color() for line in figure.axes[0].lines}) == 3
    assert "short" not in get_model_styles("common")
    values = extract_plotted_values(figure).query("series == 'short'").groupby("panel")["y"]
    np.testing.assert_allclose(values.get_group(1), backtest.compute_nrmse("short"))
    expected = [backtest.ratio("short", "ar", horizon).value for horizon in (2, 5)]
    np.testing.assert_allclose(values.get_group(2), expected)


def test_single_model_has_no_ratio_panel(backtest):
    assert len(plots.plot_error_by_horizon(backtest, models=["short"]).axes) == 1


def test_forecast_plot_defaults_to_the_last_model(backtest):
    line = plots.plot_forecasts(backtest, horizon=5).axes[0].lines[1]
    assert line.get_label() == "medium, 5 s ahead"
    assert line.get_ydata()[0] == backtest.entries["medium"].forecasts[0, 0, 1]


def test_missing_models_are_named(backtest):
    with pytest.raises(InputError, match="'absent' has not been run"):
        plots.plot_error_by_horizon(backtest, reference="absent")
    with pytest.raises(InputError, match="call run first"):
        plots.plot_forecasts(Backtest(LOG, "roll"))
