import pandas as pd
import pytest

from compendium import SwarmSVR
from compendium.vehicle.dataset import TrajectoryDataset
from compendium.vehicle.selection import (
    compare_settings,
    compute_learning_curve,
    list_parameters_at_bounds,
    select_pair_count,
)
from compendium.vehicle.svr import StateSVR


@pytest.fixture(scope="module")
def runs(build_cart_table, read_table):
    # Shifting the input removes the delay, so one sample determines the next.
    tables = [build_cart_table(seed) for seed in (0, 1)]
    tables = [table.assign(thrust=table["thrust"].shift(fill_value=0)) for table in tables]
    return TrajectoryDataset.from_logs([read_table(table, "thrust") for table in tables])


def test_better_alternative_is_kept_and_worse_is_discarded(runs):
    search = SwarmSVR(2, 1, 2, (1e-3, 1e-3), (0.01, 0.02), random_state=0)
    alternatives = {
        "large C": {"search__c_range": (100, 100)},
        "wide tube": {"search__epsilon": 2.0},
        "range": {"scaling": "range"},
    }
    start, large, wide, last = compare_settings(
        StateSVR(search, False, 30, 100), runs, alternatives
    )
    assert large.error < min(start.error, wide.error) / 10
    assert last.changes == {"search__c_range": (100, 100), "scaling": "range"}


def test_learning_curve_doubles_up_to_fold_size_and_decreases(runs):
    curve = compute_learning_curve(StateSVR().fit(runs), runs, 8000)
    assert curve.index.tolist() == [199, 399]
    assert curve[399] < curve[199]


@pytest.mark.parametrize(("errors", "expected"), [([3, 1, 1.04], 8000), ([1, 1.04, 2], 200)])
def test_pair_count_is_largest_within_margin(errors, expected):
    assert select_pair_count(pd.Series(errors, [100, 200, 400]), 8000) == expected


def test_search_that_ends_on_bound_is_listed(runs):
    search = SwarmSVR(5, 15, 2, (1e-4, 1e-2), (0.1, 0.1), random_state=0)
    assert list_parameters_at_bounds([StateSVR(search, False, 30, 30).fit(runs)]) == ["C"]
