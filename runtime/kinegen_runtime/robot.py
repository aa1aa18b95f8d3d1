"""`Robot`: the one class that stands for every model. It gathers the methods that run solvers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, final

from numpy.typing import ArrayLike

from kinegen_runtime.conversion.converter import Converter
from kinegen_runtime.drawing import figures
from kinegen_runtime.identification import fit
from kinegen_runtime.identification.base_parameters import BaseParameters, reduce
from kinegen_runtime.identification.regressor import Regressor
from kinegen_runtime.mechanism import calls, functions
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.native.arguments import Given, Loads, Out, Outs, Parameters
from kinegen_runtime.native.arrays import delivered
from kinegen_runtime.output import File
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.simulation import advance, first_order, shape_contacts, simulate, steps
from kinegen_runtime.simulation.run import Run
from kinegen_runtime.solvers import closed_chains, optimize, statics, vibration
from kinegen_runtime.solvers import inverse_kinematics as ik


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
        by_row = self.parameters if self._settings.parameters_by_row else None
        return restore, (*arguments, self._settings.values.tolist()), by_row

    def converter(self, model: Any) -> Converter:
        """What converts states to and from a `pinocchio.Model` or `mujoco.MjModel` of this robot.

        Joints are matched by name.
        """
        return Converter(self, model)

    function = functions.function

    # Inverse kinematics and closed chains

    solve_ik = ik.solve_ik
    inverse_kinematics = ik.inverse_kinematics
    random_configuration = ik.random_configuration
    assemble = closed_chains.assemble
    actuator_efforts = closed_chains.actuator_efforts

    # Equilibrium and vibration, which import SciPy

    static_equilibrium = statics.static_equilibrium
    eigenfrequencies = vibration.eigenfrequencies
    mode_shapes = vibration.mode_shapes

    # Motion over time

    _accelerations = steps.accelerations
    _step = steps.step
    advance = advance.advance
    simulate = simulate.simulate
    shape_contacts = shape_contacts.shape_contacts
    right_hand_side = first_order.right_hand_side
    optimize = optimize.optimize

    def step_derivatives(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        forces: Given,
        dt: ArrayLike,
        loads: Loads = None,
        *,
        controls: Given = None,
        active: Given = None,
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
        kernel, held = steps.step_call(self, method, forces, controls, active)
        if kernel == steps.IMPLICIT:
            raise ValueError('only explicit steps have derivatives: pass method="rk4"')
        name = kernel.replace("step", "step_derivatives")
        if by not in (inputs := ("forces", "controls")[: 2 if calls.manifest(self).scene else 1]):
            raise ValueError(f"by must be {' or '.join(map(repr, inputs))}, not {by!r}")
        arguments = q, qd, *held, steps.duration(dt, active)
        if len(held) == 1:
            return self._call(name, arguments, parameters, out, loads, aux, time)
        A, *by_inputs = self._call(name, arguments, parameters, None, loads, aux, time)
        A, B = delivered((A, by_inputs[inputs.index(by)]), out)
        return A, B

    # Pictures, which need matplotlib

    draw = figures.draw

    def animate(
        self, run: Run, path: File, *, fps: float = 25, speed: float = 1.0, **settings: Any
    ) -> None:
        """Save a run as a GIF that plays `speed` times as fast. The settings are as in `draw`."""
        robot = run.model.applied_to(self, calls.manifest(self).fingerprint) if run.model else self
        figures.animate(robot, run.t, run.q, path, fps, speed, settings)

    # Identification

    identify = fit.identify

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
