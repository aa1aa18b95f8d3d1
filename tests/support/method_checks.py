"""How each method of docs/methods.md is called, and compared with the NumPy reference.

The reference gets only those items that the table says the method sees. So a method fails if it
leaves out one of them, and also if it counts another.
"""

import re
from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import pytest
import sympy as sp
from scipy.linalg import null_space

import kinegen as kg
from kinegen.reference import contacts, limits, regressor
from kinegen.reference.differences import slope
from kinegen.reference.flexible import FlexibleReference
from kinegen.reference.soft import distances, steps
from kinegen.reference.soft.efforts import scene_efforts
from kinegen_runtime.mechanism import calls
from kinegen_runtime.package.own_step import own_method, own_timestep
from support import item_kinds
from support.item_kinds import DT, KINDS, mechanism
from support.project import ROOT

TOLERANCE = 2e-6
#: The step of differences, which stays within one piece of each soft constraint.
STEP = 1e-6


class State:
    """The inputs of every call, for a model with these kinds of item."""

    target, targets, active, restitution = "b_tip", ("b_tip", "c_tip"), np.ones(1), np.array(0.3)

    def __init__(self, kinds):
        self.kinds, self.model = kinds, mechanism(kinds)
        rest = np.array(self.model._layout().neutral)[5:]
        bent = rest + 0.01 * np.sin(np.arange(len(rest)))
        self.q, self.qd = np.append(item_kinds.Q, bent), np.append(item_kinds.QD, 0 * rest)
        self.feasible, self.open = (
            np.append(x, rest) for x in (item_kinds.FEASIBLE, item_kinds.OPEN)
        )
        self.forces, self.qdd, self.dq = np.random.default_rng(0).normal(0, 0.1, (3, len(self.q)))
        self.controls = np.array([0.15, 0.2]) if "Actuators" in kinds else None

    @cached_property
    def robot(self):
        return kg.build(self.model)

    @cached_property
    def casadi(self):
        pytest.importorskip("casadi")
        return kg.for_casadi(self.model)

    def values(self, names):
        return [getattr(self, name) for name in names.split()]

    def drive(self, reference):
        """What the reference's steps take after the forces."""
        if not reference.soft:
            return []
        return [self.controls if reference.soft.actuators else np.zeros(0), np.array([DT])]


class Check(NamedTuple):
    #: Takes the state.
    call: Callable
    #: Takes the reference, the state and the result, and gives a relative error.
    error: Callable
    #: The kinds without which the method does not exist.
    needs: tuple = ()


def flat(result):
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, tuple | list):
        return np.concatenate([np.zeros(0), *map(flat, result)])
    return np.ravel(np.array(getattr(result, "matrix", result), dtype=float))


def mismatch(actual, expected):
    actual, expected = flat(actual), flat(expected)
    if actual.shape != expected.shape:
        return np.inf
    return np.abs(actual - expected).max() / np.abs(expected).max(initial=1e-3)


def equals(call, expected, *needs):
    return Check(call, lambda ref, s, result: mismatch(result, expected(ref, s)), needs)


def same(name, arguments, *needs, function=None):
    """A method that the reference has too."""
    function = function or getattr(FlexibleReference, name)
    return equals(
        lambda s: getattr(s.robot, name)(*s.values(arguments)),
        lambda ref, s: function(ref, *s.values(arguments)),
        *needs,
    )


def by_state(name, function, arguments, count, *needs):
    """Jacobians by the first `count` arguments. All coordinates here simply add."""

    def call(s):
        jacobians = getattr(s.robot, name)(*s.values(arguments))
        return [
            sum(J @ s.dq for J in jacobians[k : k + count]) for k in range(0, len(jacobians), count)
        ]

    def expected(ref, s):
        given = s.values(arguments)
        return slope(
            lambda h: flat(function(ref, *(x + h * s.dq for x in given[:count]), *given[count:])),
            1e-3,
        )

    return equals(call, expected, *needs)


def by_parameter(name, function, arguments):
    return equals(
        lambda s: getattr(s.robot, name)(*s.values(arguments)),
        lambda ref, s: slope(
            lambda h: function(ref.with_parameters(np.array([h - 0.4])), *s.values(arguments))
        ),
    )


# Limits and loops


def violation(ref, s, q):
    passed = [bound.excess for bound in limits.bounds(ref, q)]
    return max([0.0, *passed, *np.abs(ref.equations(q)[0])])


def goal(s):
    return FlexibleReference(s.model).forward_kinematics(s.feasible, s.target)[:3, 3]


def reaches(ref, s, q):
    return max(violation(ref, s, q), mismatch(ref.forward_kinematics(q, s.target)[:3, 3], goal(s)))


def actuator_efforts(s):
    qdd = s.robot.forward_dynamics(s.q, s.qd, s.forces)
    return qdd, s.robot.actuator_efforts(s.q, s.qd, qdd, s.robot.joint_names)


# Motion


def accelerations(ref, s, q=None, qd=None, forces=None):
    q, qd, forces = (s.q, s.qd, s.forces) if q is None else (q, qd, forces)
    return steps.accelerations(ref, q, qd, forces, *s.drive(ref))


def rates(ref, s):
    return s.qd, accelerations(ref, s), ref.aux_rates(s.q, s.qd)


def next_state(ref, s, h=0.0):
    state = (x + h * s.dq for x in (s.q, s.qd, s.forces))
    return steps.step(ref, "semi_implicit_euler", *state, *s.drive(ref)[:1], np.array([DT]))


def step(robot, s):
    given = {"controls": s.controls, "method": "semi_implicit_euler"}
    return robot.step(s.q, s.qd, s.forces, DT, **given)


def own_next_state(ref, s):
    """By the model's own step and method."""
    model = calls.manifest(s.robot)
    method, dt = own_method(model), np.array([own_timestep(model)])
    if method == "implicit":
        return last_state(s.robot.simulate(s.q, s.qd, dt[0], forces=s.forces, controls=s.controls))
    return steps.step(ref, method, s.q, s.qd, s.forces, *s.drive(ref)[:1], dt)


def step_derivatives(s):
    given = {"controls": s.controls, "method": "semi_implicit_euler"}
    A, B = s.robot.step_derivatives(s.q, s.qd, s.forces, DT, **given)
    return A[:, : 2 * len(s.q)] @ np.tile(s.dq, 2) + B @ s.dq


def optimize(s):
    """One step, whose efforts are to keep the first link's speed."""
    model = mechanism(s.kinds)
    model.add(kg.Function(lambda robot, qd: qd[0] - s.qd[0], name="change"))
    robot, most = kg.build(model), np.where(np.arange(len(s.q)), 0, np.inf)
    return robot.optimize(
        s.q, s.qd, [0 * s.qd], DT, final=robot.function("change"), bounds=(-most, most)
    )


def is_best_step(ref, s, plan):
    idle = [0 * controls for controls in s.drive(ref)[:1]]
    end = steps.step(ref, "semi_implicit_euler", s.q, s.qd, plan.forces[0], *idle, np.array([DT]))
    return max(mismatch((plan.q[1], plan.qd[1], plan.aux[1]), end), abs(end[1][0] - s.qd[0]))


def simulate(s, *sensors):
    given = {"forces": s.forces, "controls": s.controls, "method": "semi_implicit_euler"}
    return s.robot.simulate(s.q, s.qd, DT, DT, sensors=sensors, **given)


def last_state(run):
    return run.q[-1], run.qd[-1], run.aux[-1]


def first_reading(s, sensor):
    (readings,) = simulate(s, sensor).sensors.values()
    return readings[0]


def right_hand_side(robot, s):
    y = np.concatenate([s.q, s.qd, s.model._scope().aux])
    return robot.right_hand_side(s.forces, controls=s.controls)(0.0, y)


def unbalanced(ref, s, q, qd, qdd, forces):
    """What the hard constraints must supply: -Gᵀλ."""
    drive = scene_efforts(ref, q, qd, qdd, *s.drive(ref))[0] if ref.soft else 0
    return ref.inverse_dynamics(q, qd, qdd) - forces - drive - ref.joint_friction(qd)


def multipliers(ref, s):
    efforts = unbalanced(ref, s, s.q, s.qd, accelerations(ref, s), s.forces)
    return np.linalg.lstsq(ref.stepped.equations(s.q)[1].T, -efforts)[0]


def is_at_rest(ref, s, q):
    qdd = accelerations(ref, s, q, 0 * q, s.forces)
    return max(np.abs(qdd).max(), np.abs(ref.stepped.equations(q)[0]).max(initial=0))


def modes(s):
    """At a state of rest, which the frequencies' own refusals must come before."""
    s.robot.eigenfrequencies(s.q, controls=s.controls)
    q = s.robot.static_equilibrium(s.q, controls=s.controls)
    return q, *(f(q, controls=s.controls) for f in (s.robot.eigenfrequencies, s.robot.mode_shapes))


def are_modes(ref, s, result):
    """Along each shape x, the accelerations must change by -ω² x."""
    q, hertz, shapes = result
    free, rest = null_space(ref.stepped.equations(q)[1]), 0 * q
    if len(hertz) != free.shape[1]:
        return np.inf
    # Differences along two mixtures of the modes stand for those along each.
    mix = np.random.default_rng(0).uniform(0.5, 1, (2, len(hertz))) / np.abs(hertz)
    changes = [
        slope(lambda h, x=x: accelerations(ref, s, q + h * x, rest, rest), STEP)
        for x in mix @ shapes
    ]
    return mismatch(changes, -mix * np.sign(hertz) * (2 * np.pi * hertz) ** 2 @ shapes) / 10


# Equations and identification


def symbolic_efforts(s):
    terms = kg.equations(s.model)
    symbols = *terms.q, *terms.qd, *terms.aux, *terms.parameters.values()
    known = dict(
        zip(symbols, map(sp.Float, (*s.q, *s.qd, *s.model._scope().aux, -0.4)), strict=True)
    )
    for symbol, value in terms.assignments:
        known[symbol] = value.xreplace(known)
    M, bias = (np.array(x.xreplace(known), float) for x in (terms.mass_matrix, terms.bias))
    return M @ s.qdd + bias.ravel()


def base_efforts(s):
    base = s.robot.base_parameters()
    return s.robot.regressor(s.q, s.qd, s.qdd)[:, base.columns] @ base.values


def rigid_efforts(ref, s):
    return regressor.regressor(ref, s.q, s.qd, s.qdd) @ regressor.inertial_parameters(ref)


def identify(s):
    """The efforts that the fit explains, for a log that the mechanism's own model gave."""
    log = s.q + np.random.default_rng(0).normal(0, 0.5, (3, 12, len(s.q)))
    ref = reference(s.kinds & {"Forces", "Flexible bodies"})
    efforts = np.array([ref.inverse_dynamics(*row) for row in zip(*log, strict=True)])
    fit = s.robot.identify(*log, efforts)
    assert mismatch(fit.values, fit.base.values) < TOLERANCE
    return log[:, 0], efforts[0] - fit.residuals[0]


def _displacement(ref, q, target):
    """The parameter only shifts the target, so that its rotation has no derivative."""
    return np.append(np.zeros(3), ref.forward_kinematics(q, target)[:3, 3])


R = FlexibleReference
HELD = "Rigid contacts"
CHECKS = {
    **{
        name: same(name, arguments)
        for name, arguments in {
            "forward_kinematics": "q target",
            "forward_kinematics_all": "q",
            "forward_velocity_kinematics": "q qd target",
            "forward_acceleration_kinematics": "q qd qdd target",
            "jacobian": "q target",
            "jacobian_derivative": "q qd target",
            "integrate": "q dq",
            "difference": "q open",
            "mass_matrix": "q",
            "coriolis_matrix": "q qd",
            "velocity_product_forces": "q qd",
            "kinetic_energy": "q qd",
            "center_of_mass": "q",
            "center_of_mass_jacobian": "q",
            "centroidal_momentum_matrix": "q",
            "inverse_dynamics": "q qd qdd",
            "gravity": "q",
            "passive_forces": "q qd",
            "potential_energy": "q",
            "control_terms": "q qd target",
            "whole_body_terms": "q qd targets",
            "forward_dynamics": "q qd forces",
        }.items()
    },
    "marker": equals(
        lambda s: s.robot.marker(s.target, s.q, s.qd).velocity,
        lambda ref, s: ref.forward_velocity_kinematics(s.q, s.qd, s.target)[3:],
    ),
    "total_mass": equals(lambda s: s.robot.total_mass, lambda ref, s: ref.mass),
    "aux_rates": same("aux_rates", "q qd", "Forces"),
    "constraints": equals(
        lambda s: s.robot.constraints(s.open, s.qd),
        lambda ref, s: ref.constraint_equations(s.open, s.qd)[:5],
        "Loops",
    ),
    "constraint_forces": same("constraint_forces", "q qd forces", "Loops"),
    "actuator_efforts": Check(
        actuator_efforts,
        lambda ref, s, result: mismatch(result[0], ref.forward_dynamics(s.q, s.qd, result[1])),
        ("Loops",),
    ),
    "contact_dynamics": same(
        "contact_dynamics", "q qd forces active", HELD, function=contacts.contact_dynamics
    ),
    "impact": same("impact", "q qd active restitution", HELD, function=contacts.impact),
    "solve_ik": Check(lambda s: s.robot.solve_ik(s.q, {s.target: goal(s)}).q, reaches),
    "inverse_kinematics": Check(
        lambda s: s.robot.inverse_kinematics(s.q, s.target, goal(s)), reaches
    ),
    "assemble": Check(lambda s: s.robot.assemble(s.open)[0], violation),
    "random_configuration": Check(lambda s: s.robot.random_configuration(0), violation),
    "accelerations": equals(
        lambda s: s.robot.accelerations(s.q, s.qd, s.forces, s.controls), accelerations
    ),
    "shape_contacts": equals(
        lambda s: s.robot.shape_contacts(s.q, s.qd, s.forces, s.controls).forces.sum(axis=0),
        lambda ref, s: steps.soft_dynamics(ref, s.q, s.qd, s.forces, *s.drive(ref))[1][:, 3:].sum(
            0
        ),
        "Shapes",
    ),
    "collides": equals(
        lambda s: s.robot.collides(s.q, 0.01),
        lambda ref, s: distances.collides(ref, s.q, np.array(0.01)),
        "Shapes",
    ),
    "distance": same("distance", "q", "Shapes", function=distances.distance),
    "distances": same("distances", "q restitution", "Shapes", function=distances.distances),
    "right_hand_side": equals(lambda s: right_hand_side(s.robot, s), rates),
    "step": equals(lambda s: step(s.robot, s), next_state),
    "advance": equals(
        lambda s: s.robot.advance(s.q, s.qd, s.controls, forces=s.forces)[:3], own_next_state
    ),
    "simulate": equals(lambda s: last_state(simulate(s)), next_state),
    "optimize": Check(optimize, is_best_step),
    "SensorMarker": equals(
        lambda s: first_reading(s, kg.SensorMarker(s.target, "Acceleration")),
        lambda ref, s: ref.forward_acceleration_kinematics(
            s.q, s.qd, accelerations(ref, s), s.target
        )[3:],
    ),
    "SensorObject": equals(
        lambda s: first_reading(s, kg.SensorObject("rod", "Multipliers")), multipliers, "Loops"
    ),
    "static_equilibrium": Check(
        lambda s: s.robot.static_equilibrium(s.q, forces=s.forces, controls=s.controls), is_at_rest
    ),
    "eigenfrequencies": Check(modes, are_modes),
    "mode_shapes": Check(modes, are_modes),
    "equations": equals(symbolic_efforts, lambda ref, s: ref.inverse_dynamics(s.q, s.qd, s.qdd)),
    "regressor": same("regressor", "q qd qdd", function=regressor.regressor),
    "inertial_parameters": equals(
        lambda s: s.robot.inertial_parameters, lambda ref, s: regressor.inertial_parameters(ref)
    ),
    "base_parameters": equals(base_efforts, rigid_efforts),
    "identify": Check(
        identify, lambda ref, s, result: mismatch(result[1], ref.inverse_dynamics(*result[0]))
    ),
    "CasADi's step": equals(lambda s: step(s.casadi, s), next_state),
    "CasADi's accelerations": equals(
        lambda s: s.casadi.accelerations(s.q, s.qd, s.forces, s.controls), accelerations
    ),
    "CasADi's right_hand_side": equals(lambda s: right_hand_side(s.casadi, s), rates),
    "step_derivatives": equals(
        step_derivatives, lambda ref, s: slope(lambda h: flat(next_state(ref, s, h)), 10 * STEP)
    ),
}
#: The methods that the table calls "derivatives", each with the function that it differentiates.
DERIVATIVES = {}
for of, function, *how in [
    ("integrate", R.integrate, "q dq", 2),
    ("difference", R.difference, "q open", 2),
    ("forward_velocity_kinematics", R.forward_velocity_kinematics, "q qd target", 2),
    ("inverse_dynamics", R.inverse_dynamics, "q qd qdd", 3),
    ("forward_dynamics", R.forward_dynamics, "q qd forces", 3),
    ("contact_dynamics", contacts.contact_dynamics, "q qd forces active", 3, HELD),
    ("impact", contacts.impact, "q qd active restitution", 2, HELD),
]:
    DERIVATIVES[name := f"{of.removesuffix('_kinematics')}_derivatives"] = of
    CHECKS[name] = by_state(name, function, *how)
for of, *how in [
    ("forward_kinematics", _displacement, "q target"),
    ("inverse_dynamics", R.inverse_dynamics, "q qd qdd"),
    ("forward_dynamics", R.forward_dynamics, "q qd forces"),
]:
    DERIVATIVES[name := f"{of}_parameter_derivatives"] = of
    CHECKS[name] = by_parameter(name, *how)


def _read_table():
    """For each row of the manual's table: its methods, and its cell for each kind."""
    text = (ROOT / "docs/methods.md").read_text("utf-8")
    lines = re.search(r"^\| Methods .*?\n\n", text, re.DOTALL | re.MULTILINE)[0].strip().split("\n")
    head, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    for title, *cells in rows:
        prefix = "CasADi's " if title.startswith("CasADi") else ""
        methods = [prefix + name for name in re.findall(r"`(\w+)`", title)]
        methods += [name for name, of in DERIVATIVES.items() if of in methods]
        yield methods, dict(zip(head[1:], cells, strict=True))


ROWS = list(_read_table())
CELLS = {method: cells for methods, cells in ROWS for method in methods}

state = cache(State)


@cache
def reference(kinds):
    return FlexibleReference(mechanism(kinds))


@cache
def result(method, kinds):
    return CHECKS[method].call(state(kinds))


def error(method, kinds, counted):
    """Of a method on a model with these kinds, against a reference with only the counted ones."""
    return CHECKS[method].error(reference(counted), state(kinds), result(method, kinds))


def seen(method, kinds):
    return frozenset(kind for kind in kinds if CELLS[method][kind])


def assert_right_or_refused(method, kinds):
    kinds = frozenset([*kinds, *CHECKS[method].needs])
    refused = [kind for kind in kinds if CELLS[method][kind] == "refused"]
    if "Flexible bodies" in kinds and "soft" in (CELLS[method][kind] for kind in kinds):
        refused.append("Flexible bodies")
    if refused:
        words = "|".join(KINDS[kind][1] for kind in refused)
        with pytest.raises((ValueError, kg.ModelError), match=words):
            result(method, kinds)
    else:
        assert error(method, kinds, seen(method, kinds)) < TOLERANCE
