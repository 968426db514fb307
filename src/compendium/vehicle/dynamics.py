"""The recommended vehicle model: one dissipative state-space model, fitted on multi-step error."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.utils.validation import check_is_fitted

from compendium.arrays import Floats, Ints
from compendium.errors import InputError
from compendium.parallel import open_thread_pool
from compendium.validation import check_integer, convert_array
from compendium.vehicle.dataset import HISTORY, WIND, TrajectoryDataset
from compendium.vehicle.model import History, VehicleModel, convert_history, convert_inputs
from compendium.vehicle.ranges import TrainingRange
from compendium.vehicle.statespace import tables
from compendium.vehicle.statespace.disturbance import (
    DisturbanceEstimator,
    compute_innovations,
    match_sensor_noise,
)
from compendium.vehicle.statespace.integrator import Parameters
from compendium.vehicle.statespace.selection import Selection
from compendium.vehicle.statespace.system import (
    advance_states,
    build_drive,
    build_states,
    run_freely,
)

MAX_ITERATIONS = 100_000
MAX_ENSEMBLE_STEPS = 20_000_000
"""The limit on `member_count` times the number of steps."""
_MAX_INNOVATION_COUNT = 50_000
_FIRST_ROW, _NO_NOISE = np.zeros(1, np.int64), np.zeros((0, 0, 0))


class VehicleDynamics(VehicleModel):
    """A stable model x(k + 1) = f(x(k), u(k)) of a marine vehicle that needs no parameters of it.

    The body velocities ν follow

        ν̇ = −M⁻¹C(ν)ν − D(ν)ν + Θφ(ν, g, a) + ρ(ν, g, a) + d,

    where C does no work and D is positive and grows with speed, as in Fossen (2011). The other
    terms are bounded for bounded inputs, and so ν is too. φ holds the forces of the lagged inputs
    a, and of the vertical and the wind g in body axes. ρ is a small network that fades outside the
    training data, and d a disturbance that decays from its estimate at the start. The pose
    integrates ν. Cross-validation decides whether the terms beyond the rigid body's are used.

    Parameters
    ----------
    iterations : int
        The limit on the Levenberg-Marquardt steps of each search. None takes more than 12.
    random_state : int
        Seeds the network's initial weights.

    Attributes
    ----------
    state_names_ : list of str
        The elements of a state: the logged velocities and pose in SI units, the lags of each
        input, the disturbance's modes, and `has_input_history`.
    form_ : {"rigid_body", "coupled", "residual"}
    coefficients_ : DataFrame
        `term`, `equation`, `value` and `standard_error`. The acceleration of the velocity named in
        `equation` is the sum of value × term, in SI units and the inputs' own.
    validation_ : DataFrame
        By form and horizon, the velocity `rmse` on held-out training data, and a `weight` of 1 for
        the chosen form.

    Examples
    --------
    >>> from compendium.simulate.vehicle import Vehicle, multisine_thrust
    >>> log = Vehicle.read().simulate(multisine_thrust(np.arange(600) / 10, 0), step=0.1)
    >>> model = VehicleDynamics().fit(log)
    >>> state = model.initialize_state(log.table.iloc[:100])
    >>> state = model.step(state, log.table[list(log.inputs)].iloc[99])
    >>> bool(abs(state[model.state_names_.index("u")] - log.table["u"].iloc[100]) < 1e-3)
    True
    """

    def __init__(self, iterations: int = 300, random_state: int = 0) -> None:
        self.iterations = iterations
        self.random_state = random_state

    def _fit(self, runs: TrajectoryDataset) -> None:
        iterations = check_integer("iterations", self.iterations, 1, MAX_ITERATIONS)
        seed = check_integer("random_state", self.random_state, 0, 2**63 - 1)
        with open_thread_pool() as pool:
            selection = Selection(runs, iterations, seed, pool)
            self._parameters = parameters = selection.parameters
            innovations = selection.compute_held_out_innovations()
            window = selection.structure.window
            self._disturbance = DisturbanceEstimator(parameters, runs, innovations, window)
        is_predicted = np.isin(np.arange(len(runs)), runs.find_origins() + 1)
        self._innovations = innovations[is_predicted][-_MAX_INNOVATION_COUNT:]
        members = selection.forms[selection.chosen].members
        self._members = [p._replace(barrier_rate=parameters.barrier_rate) for p in members]
        self._range = TrainingRange(runs)
        self.form_, self.state_names_ = selection.chosen, tables.list_state_names(runs.layout)
        self.coefficients_ = tables.build_coefficient_table(selection)
        self.validation_ = tables.build_validation_table(selection)

    def initialize_state(self, history: History) -> Floats:
        """Build the state from which `step` and `simulate` start.

        Parameters
        ----------
        history : mapping, Series or DataFrame
            Every velocity by name, and any of the pose, which is otherwise zero, in SI units. A
            DataFrame of the samples up to the start, with their inputs, also sets the lags and the
            disturbance. Without one, the lags start at the first inputs given to `step`.

        Returns
        -------
        ndarray of shape (len(state_names_),)
        """
        return self._convert_to_state(history)[0]

    def step(self, state: ArrayLike, inputs: ArrayLike | Mapping[str, float]) -> Floats:
        """Advance by one sample. A value outside the training range gives a warning.

        Parameters
        ----------
        state : array_like of shape (len(state_names_),)
            From `initialize_state` or an earlier step. It is not modified.
        inputs : array_like of shape (input_count,), or mapping
            In the training order, or by name. They are held over the step.

        Returns
        -------
        ndarray of shape (len(state_names_),)
        """
        state, inputs = self._convert_point(state, inputs)
        self._range.check_point(state, inputs)
        advance_states(self._parameters, state[None], self._build_drive(inputs[None]), _FIRST_ROW)
        return state

    def linearize(
        self, state: ArrayLike, inputs: ArrayLike | Mapping[str, float]
    ) -> tuple[Floats, Floats]:
        """Compute the Jacobians of `step`, by central differences.

        Parameters
        ----------
        state, inputs : array_like
            The operating point, as for `step`.

        Returns
        -------
        A : ndarray of shape (state_count, state_count)
        B : ndarray of shape (state_count, input_count)
        """
        state, inputs = self._convert_point(state, inputs)
        self._range.check_point(state, inputs)
        p, layout, count = self._parameters, self.layout_, len(state)
        scales = np.ones(count + len(inputs))
        scales[: len(p.velocity_scale)] = p.velocity_scale
        scales[self._get_mode_slice()] = np.tile(p.velocity_scale, len(p.mode_decays))
        scales[len(layout.states) : self._get_mode_slice().start] = np.tile(
            p.control_scale, len(p.lag_gains)
        )
        for name, scale in zip(layout.controls, p.control_scale, strict=False):
            scales[count + layout.inputs.index(name)] = scale
        offsets = np.diag(1e-6 * scales)
        points = np.r_[state, inputs] + np.vstack([offsets, -offsets])
        states = points[:, :count].copy()
        advance_states(p, states, self._build_drive(points[:, count:]), np.arange(len(points)))
        jacobian = np.subtract(*np.split(states, 2)).T / (2e-6 * scales)
        return jacobian[:, :count], jacobian[:, count:]

    def simulate(self, initial_state: History, inputs: pd.DataFrame | ArrayLike) -> pd.DataFrame:
        """Run `step` over a sequence of inputs. Leaving the training range gives a warning.

        Parameters
        ----------
        initial_state : mapping, Series or DataFrame
            As `history` in `initialize_state`.
        inputs : DataFrame or array_like of shape (steps, input_count)
            With the training inputs' names, or in their order. Row k acts from row k of the result
            to row k + 1.

        Returns
        -------
        DataFrame of shape (steps + 1, logged_state_count)
            In SI units with unwrapped angles, indexed by seconds from the start.
        """
        state = self.initialize_state(initial_state)
        values = convert_inputs(inputs, self.layout_).to_numpy()
        states = self._run(self._parameters, state[None], values, _NO_NOISE)[0]
        self._range.check_run(states, values)
        times = pd.Index(np.arange(len(states)) * self.layout_.step, name="t")
        return pd.DataFrame(states, times, list(self.layout_.states))

    def simulate_ensemble(
        self,
        history: History,
        inputs: pd.DataFrame | ArrayLike,
        member_count: int = 50,
        random_state: int = 0,
    ) -> Floats:
        """Simulate plausible motions, whose 5% and 95% quantiles are a 90% prediction band.

        Each member is a refit without a quarter of the training data. It is driven by a stretch of
        the held-out one-step errors, less the part that their own past predicted. If `history` is
        noisier than the training data were, the excess is added as white sensor noise.

        Parameters
        ----------
        history, inputs
            As `initial_state` and `inputs` in `simulate`.
        member_count : int
        random_state : int
            Seeds the choice of stretches.

        Returns
        -------
        ndarray of shape (member_count, steps + 1, logged_state_count)
            Each member has the rows and columns of `simulate`.
        """
        state, past = self._convert_to_state(history)
        values = convert_inputs(inputs, self.layout_).to_numpy()
        count = check_integer("member_count", member_count, 1, MAX_ENSEMBLE_STEPS // len(values))
        random = np.random.default_rng(check_integer("random_state", random_state, 0, 2**63 - 1))
        self._range.check_run(
            self._run(self._parameters, state[None], values, _NO_NOISE)[0], values
        )

        recent = compute_innovations(self._parameters, past, past.find_origins())[1:][-HISTORY:]
        pool, n = match_sensor_noise(self._innovations, recent, random), max(count, 20)
        rows = ((np.arange(count) + random.random(count)) * len(pool) / count).astype(int)
        signs = random.permutation(np.resize([1.0, -1.0], count))
        # The sample quantiles of n members enclose a fraction 0.9 (n − 1) / (n + 1) on average.
        factors = signs[:, None] * ndtri(0.95) / ndtri(0.5 + 0.45 * (n - 1) / (n + 1))
        modes = self._disturbance.estimate_modes(pool, rows, np.minimum(rows, len(recent)))
        states = np.tile(state, (count, 1))
        states[:, self._get_mode_slice()] -= modes * factors
        noise = pool[(rows[:, None] + np.arange(1, len(values) + 1)) % len(pool)] * factors[:, None]
        members = np.empty((count, len(values) + 1, len(self.layout_.states)))
        for index, parameters in enumerate(self._members[:count]):
            part = slice(index, None, len(self._members))
            members[part] = self._run(parameters, states[part], values, noise[part].copy())
        return members

    def _forecast(self, runs: TrajectoryDataset, origins: Ints, steps: int) -> Floats:
        indices, states = runs.layout.state_indices, np.zeros((len(origins), steps, 12))
        starts, shape = self._build_states(runs, origins), (steps, len(indices))
        states[..., indices] = run_freely(
            self._parameters, starts, build_drive(runs), origins, shape
        )
        return states

    def _convert_to_state(self, history: History) -> tuple[Floats, TrajectoryDataset]:
        """Return the state at the end of `history`, and the rows that it is built from."""
        check_is_fitted(self, "layout_")
        layout, names = self.layout_, list(self.layout_.inputs)
        table = convert_history(history, pd.Series(0.0, names), layout)
        # Without its inputs, only a history's last row is of use.
        has_inputs = isinstance(history, pd.DataFrame) and set(names) <= set(history)
        runs = TrajectoryDataset.from_table(table if has_inputs else table.iloc[-1:], layout)
        state = self._build_states(runs, np.array([len(runs) - 1]))[0]
        # Continue the caller's count of whole turns. The table's first columns are the states.
        state[: len(layout.states)] = table.to_numpy()[-1, : len(layout.states)]
        return state, runs

    def _get_mode_slice(self) -> slice:
        count = len(self.state_names_) - 1
        return slice(
            count - self._parameters.mode_decays.size * len(self.layout_.velocities), count
        )

    def _build_states(self, runs: TrajectoryDataset, rows: Ints) -> Floats:
        states = build_states(self._parameters, runs, rows)
        # The disturbance reads only the innovations just before `rows`.
        origins = np.intersect1d(runs.find_origins(), runs.get_past_rows(rows, HISTORY))
        innovations = compute_innovations(self._parameters, runs, origins)
        modes = self._disturbance.estimate_modes(innovations, rows, runs.preceding_count[rows])
        states[:, self._get_mode_slice()] = modes
        return states

    def _run(self, parameters: Parameters, states: Floats, inputs: Floats, noise: Floats) -> Floats:
        """Run from each of `states` under the same inputs, and prepend the start."""
        width, origins = len(self.layout_.states), np.zeros(len(states), np.int64)
        drive, shape = self._build_drive(inputs), (len(inputs), width)
        outputs = run_freely(parameters, states, drive, origins, shape, noise=noise)
        return np.concatenate([states[:, None, :width], outputs], axis=1)

    def _build_drive(self, inputs: Floats) -> Floats:
        """Convert rows of inputs in training order to the integrator's `drive`."""
        layout = self.layout_
        drive = np.zeros((len(inputs), len(self._parameters.control_scale) + 2))
        if not layout.has_wind:
            drive[:, :-2] = inputs
            return drive
        speed, direction = (inputs[:, layout.inputs.index(name)] for name in WIND)
        drive[:, -2], drive[:, -1] = speed * np.cos(direction), speed * np.sin(direction)
        for index, name in enumerate(layout.controls):
            drive[:, index] = inputs[:, layout.inputs.index(name)]
        if not layout.has_body_wind:
            drive[:, -4:-2] = drive[:, -2:]
        return drive

    def _convert_point(self, state: object, inputs: object) -> tuple[Floats, Floats]:
        """Return a copy of `state`, and `inputs` in training order."""
        if not hasattr(self, "layout_"):  # Much faster than check_is_fitted.
            check_is_fitted(self, "layout_")
        names = self.layout_.inputs
        if isinstance(inputs, Mapping | pd.Series):
            if missing := [name for name in names if name not in inputs]:
                raise InputError(f"inputs lacks {', '.join(missing)}")
            inputs = [inputs[name] for name in names]
        return (
            _convert_vector("state", state, self.state_names_, "state_names_"),
            _convert_vector("inputs", inputs, names, ", ".join(names)),
        )


def _convert_vector(name: str, values: object, names: Sequence[str], description: str) -> Floats:
    try:
        vector = np.array(values, float, ndmin=1)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None
    if vector.shape != (len(names),):
        raise InputError(
            f"{name} must have shape ({len(names)},) to match {description}; got {vector.shape}"
        )
    return vector if math.isfinite(vector.dot(vector)) else convert_array(name, vector, (1,))
