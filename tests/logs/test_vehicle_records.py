import numpy as np
import pytest

from compendium.logs import RECORDS, load_logs
from compendium.vehicle.manoeuvres import find_rudder_order, measure_turning_circle


def load_record(name):
    if not RECORDS[name].present:
        pytest.skip(f"the record {name} has not been fetched")
    return load_logs(name, "vehicle", max_rate_hz=25)


def test_kvlcc2_has_body_velocities_and_one_scale():
    zigzags, turns = load_record("kvlcc2")
    assert (len(zigzags), len(turns)) == (13, 2)
    for log in zigzags + turns:
        table = log.table
        assert log.rate_hz == pytest.approx(20)
        assert table["u"].iloc[0] == pytest.approx(1.18, abs=0.02) and table["u"].min() > 0.2
        assert table["propeller"].mean() == pytest.approx(10.25, abs=0.15)
        assert table["r"].sum() / 20 == pytest.approx(table["yaw"].diff().sum(), rel=0.02, abs=0.05)
    lengths = []
    for log in turns:
        order = find_rudder_order(log.table["rudder"].to_numpy(), log.table["yaw"].to_numpy())
        circle = measure_turning_circle(log.table.iloc[order:])
        lengths.append([circle.advance / 7, circle.tactical_diameter / 7])
    np.testing.assert_allclose(lengths, [[3.09, 3.33], [3.02, 3.07]], atol=0.04)


def test_marinarium_keeps_its_rate_and_is_split_four_to_one():
    (training,), (test,) = load_record("marinarium")
    assert training.rate_hz == pytest.approx(50) and len(training.inputs) == 8
    assert len(training.table) / len(test.table) == pytest.approx(4, rel=0.01)
