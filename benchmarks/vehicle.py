"""The vehicle simulator against `solve_ivp`, and the fitted model against PySINDy and Koopman."""

import numpy as np
from scipy.integrate import solve_ivp

from benchmarks.comparison import Comparison, compare_within
from compendium.simulate.vehicle import AT_REST, GRAVITY, Vehicle, constant_thrust, multisine_thrust


def _build_skew_matrix(v):
    return np.array([[0, -v[2], v[1]], [v[2], 0, -v[0]], [-v[1], v[0], 0]])


def compare_simulation(thrust, seconds):
    """Constant thrust is the peer's best case: one call. Changing thrust needs one a sample."""
    vehicle, times = Vehicle.read(), np.arange(10 * seconds) / 10
    thrusts = constant_thrust(times) if thrust == "constant" else multisine_thrust(times, 7)
    forces, masses, buoyancy = thrusts @ vehicle.allocation.T, vehicle.masses, vehicle.buoyancy
    linear, quadratic = np.array([vehicle.linear_damping, vehicle.quadratic_damping])
    lever = _build_skew_matrix(vehicle.centre_of_buoyancy)

    def compute_derivatives(_, state, force):
        nu, axis, scalar = state[:6], _build_skew_matrix(state[9:12]), state[12]
        to_world = np.eye(3) + 2 * scalar * axis + 2 * axis @ axis
        turning, momentum, down = _build_skew_matrix(nu[3:]), masses * nu, to_world[2]
        body_force = (vehicle.mass * GRAVITY - buoyancy) * down - turning @ momentum[:3]
        body_moment = (
            -buoyancy * lever @ down
            - _build_skew_matrix(nu[:3]) @ momentum[:3]
            - turning @ momentum[3:]
        )
        total = (
            np.concatenate([body_force, body_moment])
            + force
            - (linear + quadratic * np.abs(nu)) * nu
        )
        attitude = np.append(scalar * nu[3:] + axis @ nu[3:], -state[9:12] @ nu[3:]) / 2
        return np.concatenate([total / masses, to_world @ nu[:3], attitude])

    def run_peer():
        accuracy = {"rtol": 1e-7, "atol": 1e-9}
        if thrust == "constant":
            return solve_ivp(
                compute_derivatives,
                times[[0, -1]],
                AT_REST,
                t_eval=times,
                args=(forces[0],),
                **accuracy,
            ).y.T
        states = [AT_REST]
        for force in forces[:-1]:
            states.append(
                solve_ivp(compute_derivatives, (0, 0.1), states[-1], args=(force,), **accuracy).y[
                    :, -1
                ]
            )
        return np.array(states)

    return Comparison(
        lambda: vehicle.integrate_motion(forces, 0.1), run_peer, compare_within(1e-3, "states")
    )


def compare_fitted_model(seconds):
    """Simulate a model fitted to the same run. The peer's discrete model is its fastest."""
    import pysindy

    from compendium import VehicleDynamics

    vehicle, times = Vehicle.read(), np.arange(10 * seconds) / 10
    log = vehicle.simulate(multisine_thrust(times, 7), 0.1)
    # The horizontal plane alone, which a quadratic library can follow without diverging.
    table, states, inputs = log.table, ["u", "v", "r"], ["X", "N"]
    x, u = table[states].to_numpy(), table[inputs].to_numpy()
    ours = VehicleDynamics().fit(table[states + inputs].reset_index(), inputs=inputs)
    peer = pysindy.DiscreteSINDy(pysindy.STLSQ(1e-3)).fit(x, t=0.1, u=u)

    def compare(our_states, peer_states):
        our_error, peer_error = (np.sqrt(np.mean((s - x) ** 2)) for s in (our_states, peer_states))
        return our_error <= peer_error, f"RMSE {our_error:.2g} against {peer_error:.2g}"

    return Comparison(
        lambda: ours.simulate(table.iloc[0], u[:-1]).to_numpy(),
        lambda: peer.simulate(x[0], len(x), u=u),
        compare,
    )


def compare_koopman_fit(record):
    """Fit to a record's training part, and score from every sample of its test part."""
    from compendium import VehicleDynamics
    from compendium.logs import load_logs
    from compendium.studies.vehicle import MAX_RATE_HZ
    from compendium.vehicle.baselines import Koopman
    from compendium.vehicle.dataset import TrajectoryDataset

    parts = load_logs(record, "vehicle", max_rate_hz=MAX_RATE_HZ)
    training, test = map(TrajectoryDataset.from_logs, parts)
    origins, steps = test.find_origins_with_history(100), np.array([1, 10, 100])

    def compute_rmse(model):
        states = model.forecast(test, origins, steps[-1])[:, steps - 1]
        return np.sqrt(np.mean((states - test.state[origins[:, None] + steps]) ** 2, axis=(0, 2)))

    def compare(ours, peer):
        ratios = compute_rmse(ours) / compute_rmse(peer)
        text = ", ".join(f"{ratio:.2f}" for ratio in ratios)
        return ratios.max() < 1, f"RMSE over all states {text} of the peer's at 1, 10, 100 samples"

    return Comparison(
        lambda: VehicleDynamics().fit(training), lambda: Koopman().fit(training), compare
    )
