"""Simulated logs for timing the commands."""

import numpy as np
import pandas as pd
from scipy.interpolate import make_interp_spline

from compendium import Voyage
from compendium.bearings.geometry import Encounter
from compendium.simulate.bearings import simulate_bearings
from compendium.simulate.vehicle import Vehicle, multisine_thrust
from compendium.studies.bearings import Settings


def write_logs(directory, scale):
    """Write ship.csv, short.csv, vehicle.csv and contact.csv, at `scale` times the base size."""
    directory.mkdir()
    Voyage().simulate(1800 * scale, seed=7).table.to_csv(directory / "ship.csv")
    Voyage(rate_hz=1).simulate(1000 * scale, seed=8).table.to_csv(directory / "short.csv")
    log = Vehicle.read().simulate(multisine_thrust(np.arange(3000 * scale) / 10, 7), 0.1)
    log.table.rename(columns={name: f"tau_{name}" for name in log.inputs}).to_csv(
        directory / "vehicle.csv"
    )
    scenario, t = Settings.from_parameters().build_encounter(), np.arange(700 * scale + 1) / scale
    own, target = (
        make_interp_spline(scenario.t, xy, 1)(t) for xy in (scenario.own, scenario.target)
    )
    bearings = simulate_bearings(Encounter(t, own, target), 0.5, 1, seed=7)
    columns = {"t": bearings.t, "bearing": bearings.by_run[0]}
    pd.DataFrame(columns | dict(zip(("own_x", "own_y"), bearings.own.T, strict=True))).to_csv(
        directory / "contact.csv", index=False
    )
