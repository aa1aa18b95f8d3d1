"""`Robot`: the one class that stands for every model. Here are its methods that run solvers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, final

from numpy.typing import ArrayLike

from kinegen_runtime.conversion.converter import Converter
from kinegen_runtime.drawing import figures
from kinegen_runtime.identification.base_parameters import BaseParameters, reduce
from kinegen_runtime.identification.fit import Fit, fit
from kinegen_runtime.identification.regressor import Regressor
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Given, Loads, Out, Outs, Parameters, Target, Tool
from kinegen_runtime.native.arrays import delivered, one_per_row
from kinegen_runtime.native.poses import Pose
from kinegen_runtime.output import File
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.simulation import first_order, steps
from kinegen_runtime.simulation.run import Run
from kinegen_runtime.simulation.sensors import Sensor
from kinegen_runtime.simulation.simulate import RunOptions, simulate
from kinegen_runtime.simulation.stepper import Controller, LoadFunction
from kinegen_runtime.solvers import closed_chains
from kinegen_runtime.solvers import inverse_kinematics as ik
from kinegen_runtime.solvers.options import IkOptions


@final
class Robot(Mechanics):
    """A compiled model, with its own gravity and base frame. `kinegen.build` makes one.

    `q` has `position_count` entries; `qd`, `qdd` and efforts have `generalized_count` (G). A
    floating base comes first, as [x y z qx qy qz qw] and [angular velocity, velocity of the root's
    origin] in world axes. Six-vectors are angular first. A `target` is the name or id of a link or
    marker, and `tool` is a Pose in the target's frame to use instead of the target itself.

    Leading dimensions on states or load vectors make a batch, with NumPy's broadcasting. Results
    are new arrays unless `out` gives one, which may be an input. Threads may share a robot.
    `time` is the value of that symbol in the model's expressions, and may differ by row too.
    `parameters` gives run-time parameters by name, for that call alone.
    """

    __slots__ = ()

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("a Robot comes from kinegen.build, or from a generated package's load()")

    def __repr__(self) -> str:
        return f"<Robot {self.name!r}: {self.generalized_count} degrees of freedom>"

    def __reduce__(self) -> tuple[Any, ...]:
        restore, arguments = self._library.source.pickled()
        by_row = self.parameters if self._parameters_by_row else None
        return restore, (*arguments, self._settings.values.tolist()), by_row

    def converter(self, model: Any) -> Converter:
        """What converts states to and from a `pinocchio.Model` or `mujoco.MjModel` of this robot.

        Joints are matched by name.
        """
        return Converter(self, model)

    # Inverse kinematics and closed chains

    def solve_ik(
        self,
        q0: ArrayLike,
        goals: Mapping[Any, Pose | ArrayLike],
        options: IkOptions | None = None,
        posture: Given = None,
        *,
        weights: Mapping[Any, ArrayLike] | None = None,
        axes: str = "world",
        hold: Iterable[str] = (),
        tool: Mapping[Any, Tool] | None = None,
        time: ArrayLike = 0,
        out: Out | Outs = None,
    ) -> ik.IkResult:
        """A q within the limits and the constraints that meets all the goals, searched from q0.

        `goals` gives some targets a Pose or 4x4 matrix in the world, or a position alone. The
        result has `q`, `solved` and `residual`. A failed row has its best q, and raises nothing.

        What freedom is left stays nearest to `posture`, and the joints in `hold` do not move.
        `weights` gives some of the targets one number or six, angular first, along the `axes` of
        the "world" or of the "goal". A zero leaves an axis free. `tool` is by target too.
        """
        robot = self if type(time) is int and not time else calls.for_call(self, None, time)
        found = ik.solve(robot, q0, goals, options, posture, weights, axes, hold, tool)
        return found if out is None else ik.deliver(found, out)

    def inverse_kinematics(
        self,
        q0: ArrayLike,
        target: Target,
        desired: Pose | ArrayLike,
        options: IkOptions | None = None,
        *,
        tool: Tool = None,
        time: ArrayLike = 0,
        out: Out = None,
    ) -> Array:
        """The q of `solve_ik` for one goal, which puts the target at `desired`.

        `desired` is a Pose or 4x4 matrix in the world, or a position alone. `options` is an
        `IkOptions`. Raises `SolverError`, with the residual, if none is found.
        """
        robot = calls.for_call(self, None, time)
        q = ik.reach(robot, q0, target, tool, desired, options)
        return q if out is None else delivered((q,), out)[0]

    def assemble(
        self,
        q: ArrayLike,
        qd: Given = None,
        *,
        hold: Iterable[str] = (),
        time: ArrayLike = 0,
        out: Outs = None,
    ) -> tuple[Array, Array]:
        """A nearby (q, qd) that satisfies the constraints, without moving the joints in `hold`.

        Raises `SolverError`, with the residual, if there is none.
        """
        calls.require_one_model(self, "assemble")
        calls.require_float64(self, "assemble")
        robot = calls.for_call(self, time=time)
        q, qd = delivered(closed_chains.assemble(robot, q, calls.or_zeros(self, qd), hold), out)
        return q, qd

    def actuator_efforts(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        qdd: ArrayLike,
        actuated: Iterable[str],
        loads: Loads = None,
        *,
        aux: Given = None,
        time: ArrayLike = 0,
        out: Out = None,
    ) -> Array:
        """Inverse dynamics of a closed chain: the least efforts, zero but at the joints named in
        `actuated`, with which `forward_dynamics` gives qdd. (G,)
        """
        calls.require_one_model(self, "actuator_efforts")
        calls.require_float64(self, "actuator_efforts")
        robot = calls.for_call(self, time=time)
        needed = robot.inverse_dynamics(q, qd, qdd, loads, aux=aux)
        efforts = closed_chains.actuator_efforts(robot, needed, q, qd, qdd, actuated)
        return delivered((efforts,), out)[0]

    # Equilibrium and vibration, which import SciPy

    def static_equilibrium(
        self,
        q0: ArrayLike,
        loads: Loads = None,
        *,
        forces: Given = None,
        load_steps: int = 1,
        aux: Given = None,
        time: ArrayLike = 0,
        out: Out = None,
    ) -> Array:
        """A q at which the robot stays at rest under gravity, the loads and the efforts `forces`.

        Newton's method goes there from q0 in at least `load_steps` steps, within the constraints.
        Raises `SolverError`, with the residual, if it finds none.
        """
        from kinegen_runtime.solvers import statics

        calls.require_float64(self, "static_equilibrium")
        robot = calls.for_call(self, aux, time)
        q = statics.static_equilibrium(robot, q0, loads, calls.or_zeros(self, forces), load_steps)
        return delivered((q,), out)[0]

    def eigenfrequencies(
        self,
        q: ArrayLike,
        loads: Loads = None,
        *,
        count: int | None = None,
        aux: Given = None,
        time: ArrayLike = 0,
        out: Out = None,
    ) -> Array:
        """Those of small undamped vibrations about q, in hertz and ascending.

        All of them, or the lowest `count`. Gravity, the loads and the constraints' reactions add
        to the stiffness. A negative one stands for a mode that is unstable.
        """
        from kinegen_runtime.solvers import vibration

        calls.require_float64(self, "eigenfrequencies")
        hertz, _ = vibration.modes(calls.for_call(self, aux, time), q, loads, count)
        return delivered((hertz,), out)[0]

    def mode_shapes(
        self,
        q: ArrayLike,
        loads: Loads = None,
        *,
        count: int | None = None,
        aux: Given = None,
        time: ArrayLike = 0,
        out: Out = None,
    ) -> Array:
        """A row x for each of `eigenfrequencies`: a tangent vector, scaled so that x·M·x = 1."""
        from kinegen_runtime.solvers import vibration

        calls.require_float64(self, "mode_shapes")
        _, shapes = vibration.modes(calls.for_call(self, aux, time), q, loads, count)
        return delivered((shapes,), out)[0]

    # Motion over time

    def _step(self, *given: Any) -> tuple[Array, ...]:
        q, qd, forces, dt, loads, controls, method, aux, time, parameters, out = given
        robot, dt = calls.for_call(self, aux, time, parameters), one_per_row(dt, "dt")
        held = steps.held_inputs(self, forces, controls)
        state = steps.step(robot, q, qd, held, dt, loads, steps.method_name(self, method))
        return delivered(state if self.aux_count else state[:2], out)

    def step_derivatives(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        forces: Given,
        dt: ArrayLike,
        loads: Loads = None,
        *,
        controls: Given = None,
        method: str = "auto",
        aux: Given = None,
        time: ArrayLike = 0,
        parameters: Parameters = None,
        by: str = "forces",
        out: Outs = None,
    ) -> tuple[Array, Array]:
        """A and B, the derivatives of `step` by the state (q, qd, aux) and by forces or, with
        `by="controls"`, by those.
        """
        if (method := steps.method_name(self, method)) == "implicit":
            raise ValueError('only explicit steps have derivatives: pass method="rk4"')
        held, name = steps.held_inputs(self, forces, controls), f"step_derivatives_{method}"
        if by not in (inputs := ("forces", "controls")[: len(held)]):
            raise ValueError(f"by must be {' or '.join(map(repr, inputs))}, not {by!r}")
        arguments = q, qd, *held, one_per_row(dt, "dt")
        if len(held) == 1:
            return self._call(name, arguments, parameters, out, loads, aux, time)
        A, *by_inputs = self._call(name, arguments, parameters, None, loads, aux, time)
        A, B = delivered((A, by_inputs[inputs.index(by)]), out)
        return A, B

    def simulate(
        self,
        q0: ArrayLike,
        qd0: Given,
        duration: float,
        dt: float | None = None,
        loads: LoadFunction | Loads = None,
        *,
        forces: Controller | Given = None,
        controls: Controller | Given = None,
        hold: int = 1,
        record_every: int = 1,
        on_divergence: str = "raise",
        sensors: Iterable[Sensor] = (),
        method: str = "auto",
        aux: Given = None,
        time: float = 0.0,
        progress: bool | None = None,
    ) -> Run:
        """Integrate the motion in steps of dt from `time`, and return the `Run`. A batch gives
        rollouts. Unless it is given, dt is the model's `timestep`, or else a millisecond.

        `forces` are efforts: constant (G,), a table (steps, G) held over each step, or a function
        of (t, q, qd) that is asked at every stage. `loads` may be such a function too.
        `controls` drive the actuators, in the same forms. Each of their rows lasts `hold` steps, or
        each row of `forces` if there are none. With soft constraints, a function is asked only
        where a row would start. The run has every `record_every`-th state, and the last.
        `method` is "rk4", "semi_implicit_euler" or, for stiff models, "implicit"; "auto" is the
        last with flexible bodies and else the first. With soft constraints, "implicitfast" takes
        the place of "implicit", and "auto" is the model's own.
        Constraints are restored after each step, and must hold at the start: see `assemble`.
        Progress shows on a terminal unless `progress` says otherwise. A run that diverges raises
        `SolverError`, with the `time` it reached. With `on_divergence="mark"`, that rollout has NaN
        from there on, `run.diverged` tells which, and the others go on.
        """
        robot = calls.with_setting(self.fork(), "aux", aux)  # It keeps the settings of its start.
        options = RunOptions(
            time, duration, dt, forces, controls, hold, record_every, on_divergence, method,
            sensors, progress,
        )  # fmt: skip
        if callable(loads):
            return simulate(robot, q0, calls.or_zeros(self, qd0), loads, options)
        with calls.holding(self, loads) as held:
            return simulate(robot, q0, calls.or_zeros(self, qd0), held, options)

    def right_hand_side(
        self, forces: Controller | Given = None, loads: LoadFunction | Loads = None
    ) -> Callable[[float, ArrayLike], Array]:
        """f(t, y) for `scipy.integrate.solve_ivp`, where y joins q, qd and aux.

        `forces` and `loads` are constant or functions of (t, q, qd). Nothing corrects a drift from
        constraints.
        """
        return first_order.right_hand_side(self, forces, loads)

    # Pictures, which need matplotlib

    def draw(
        self, q: Given = None, path: File | None = None, *, ax: Any = None, **settings: Any
    ) -> Any:
        """Draw links, connectors, constraints and markers at q, and return matplotlib's figure.

        It is saved if there is a `path`, and `ax` gives 3-D axes to draw in. The settings are
        show_links, show_connectors, show_constraints, show_markers, marker_size, marker_color,
        simplified (a cross, not a cube), show_basis, basis_size, show_numbers, show_names and view.
        """
        return figures.draw(self, self.neutral() if q is None else q, path, ax, settings)

    def animate(
        self, run: Run, path: File, *, fps: float = 25, speed: float = 1.0, **settings: Any
    ) -> None:
        """Save a run as a GIF that plays `speed` times as fast. The settings are as in `draw`."""
        robot = run.model.applied_to(self, calls.manifest(self).fingerprint) if run.model else self
        figures.animate(robot, run.t, run.q, path, fps, speed, settings)

    # Identification

    def regressor(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        qdd: ArrayLike,
        *,
        friction: bool = False,
        armature: bool = False,
        offsets: bool = False,
        out: Out = None,
    ) -> Array:
        """The (G, P) matrix that takes `inertial_parameters` to rigid-body inverse dynamics.

        `friction` appends a column for each one-axis joint's damping, then for its Coulomb
        friction, `armature` one for its rotor inertia, and `offsets` one for a constant effort.
        """
        if not (friction or armature or offsets):
            return self._call("regressor", (q, qd, qdd), None, out)
        Y = Regressor(self, friction, armature, offsets).matrix(q, qd, qdd)
        return delivered((Y.astype(self.dtype, copy=False),), out)[0]

    def base_parameters(
        self,
        *,
        friction: bool = False,
        armature: bool = False,
        offsets: bool = False,
        links: Iterable[str] | None = None,
    ) -> BaseParameters:
        """The fewest combinations of the regressor's parameters that decide the efforts.

        `links` keeps to those links' parameters. The result depends on gravity's direction.
        """
        return reduce(Regressor(self, friction, armature, offsets), links).base

    def identify(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        qdd: ArrayLike,
        forces: ArrayLike,
        loads: Loads = None,
        *,
        friction: bool = False,
        armature: bool = False,
        offsets: bool = False,
        links: Iterable[str] | None = None,
        time: ArrayLike = 0,
    ) -> Fit:
        """Fit `base_parameters` to logged rows of motion and efforts, by weighted least squares.

        The `Fit` has the residuals, the uncertainty, and what the motion did not excite.
        """
        regressor = Regressor(self, friction, armature, offsets)
        return fit(regressor, (q, qd, qdd), forces, loads, links, time)
