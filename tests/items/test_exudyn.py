"""Each marker, load, connector and constraint beside Exudyn's."""

import exudyn as exu
import exudyn.itemInterface as items
import numpy as np
import pytest
from scipy.integrate import solve_ivp

import kinegen as kg
from kinegen.model.items.connectors import Connector
from kinegen.model.items.constraints import Constraint
from support import rigs
from support.peers import assert_close
from support.twin import Output, Twin

Compute = exu.ComputeItemType
MODEL = rigs.everything()
AUX = np.array([0.7, 1.4])
VALUES = {
    "position": Output.Position,
    "velocity": Output.Velocity,
    "rotation": Output.RotationMatrix,
    "angular_velocity": Output.AngularVelocity,
    "angular_velocity_local": Output.AngularVelocityLocal,
    "coordinates": Output.Coordinates,
    "coordinate_rates": Output.Coordinates_t,
}
JACOBIANS = {
    "position_jacobian": Output.Velocity,
    "rotation_jacobian": Output.AngularVelocity,
    "coordinate_jacobian": Output.Coordinates_t,
}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """Exudyn's solvers may write to the current folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def robot():
    return kg.build(MODEL)


@pytest.mark.parametrize("name", [name for name in MODEL._assembly.markers if name != "mass"])
def test_marker(robot, name, rng):
    q, qd = rigs.state(robot, rng)
    twin, state = Twin(MODEL, robot, q, qd, AUX), vars(robot.marker(name, q, qd, aux=AUX))
    twin.mbs.Assemble()
    assert state
    for quantity, value in state.items():
        if quantity in VALUES:
            assert_close(value.ravel(), twin.read(name, VALUES[quantity]))
        else:
            assert_close(value, twin.jacobian(name, JACOBIANS[quantity]))


@pytest.mark.parametrize(
    ("load", "kind", "settings"),
    [
        (kg.Force("ball", (1, 2, 3)), "ForceVector", ([1, 2, 3],)),
        (kg.Force("anchor", (1, 2, 3)), "ForceVector", ([1, 2, 3],)),
        (kg.Force("tip", (1, 2, 3)), "ForceVector", ([1, 2, 3],)),
        (kg.Force("tip", (1, 2, 3), body_fixed=True), "ForceVector", ([1, 2, 3], True)),
        (kg.Torque("mid", (1, 2, 3)), "TorqueVector", ([1, 2, 3],)),
        (kg.Torque("hull", (1, 2, 3), body_fixed=True), "TorqueVector", ([1, 2, 3], True)),
        (kg.MassLoad("mass", (1, 2, 3)), "MassProportional", ([1, 2, 3],)),
        (kg.CoordinateForce("angle", 2), "Coordinate", (2,)),
        (kg.CoordinateForce("heading", 2), "Coordinate", (2,)),
        (kg.CoordinateForce("twist", 2), "Coordinate", (2,)),
    ],
    ids=repr,
)
def test_load(robot, load, kind, settings, rng):
    q, qd = rigs.state(robot, rng)
    twin = Twin(MODEL, robot, q, qd, AUX)
    before = twin.generalized_forces()
    twin.mbs.AddLoad(getattr(items, f"Load{kind}")("", twin.markers[load.target], *settings))
    expected = twin.generalized_forces() - before
    assert_close(robot.gravity(q) - robot.gravity(q, [load]), expected)
    if kind == "MassProportional":
        assert_close(robot.marker("mass", q).mass_jacobian.T @ (1, 2, 3), expected)


@pytest.mark.parametrize("seed", range(3))
def test_connectors(robot, seed):
    q, qd = rigs.state(robot, np.random.default_rng(seed))
    twin = Twin(MODEL, robot, q, qd, AUX)
    before = twin.generalized_forces()
    laws = {
        "ball": lambda mbs, t, i, x, v, *_: 12 * x**3 + np.tanh(v) + AUX[1] - 1,
        "zero": lambda mbs, t, i, x, v, *_: max(x - 0.1, 0) ** 3 + abs(v) * v / 10,
    }
    for item in MODEL._assembly.of_type(Connector):
        if isinstance(item, kg.ForceLaw):
            kind = kg.SpringDamper if item.marker0 == "ball" else kg.CoordinateSpringDamper
            twin.add_item(kind(*item.ends), springForceUserFunction=laws[item.marker0])
        else:
            twin.add_item(item)
    expected = twin.generalized_forces() - before

    # Exudyn's Jacobian of the relative translation "gap" leaves out the turning of its axis.
    def stretch(quantity):
        return twin.read("gap", quantity) - twin.read("angle", quantity)

    tension = 4 * (stretch(Output.Coordinates) - 0.2) + 0.1 * stretch(Output.Coordinates_t)
    upper, free = (robot.forward_kinematics(q, link) for link in ("upper", "free"))
    d = free.translation + 0.1 * free.rotation[:, 0] - upper.translation
    expected -= tension * (np.cross(upper.rotation[:, 1], d) @ robot.jacobian(q, "upper")[:3])
    assert_close(robot.passive_forces(q, qd, aux=AUX), expected)


@pytest.mark.parametrize("rig", [rigs.constrained, rigs.four_bar, rigs.joints])
def test_constraint_equations(rig, rng):
    """Away from the constraints too, where formulas that agree on them may differ."""
    robot = kg.build(model := rig())
    q, qd = rigs.state(robot, rng)
    twin, state, row = Twin(model, robot, q, qd), robot.constraints(q, qd), 0
    constraints = model._assembly.of_type(Constraint)
    objects = [twin.add_item(item) for item in constraints]
    twin.mbs.Assemble()
    for item, number in zip(constraints, objects, strict=True):
        used = list(item.axes) if hasattr(item, "axes") else slice(None)
        g = np.atleast_1d(twin.mbs.ComputeItem(number, Compute.AlgebraicEquations))[used]
        G = np.atleast_2d(twin.mbs.ComputeItem(number, Compute.ConstraintJacobian))[used]
        ours = state.velocity_residual if getattr(item, "velocity_level", 0) else state.residual
        assert_close(ours[row : row + len(g)], g)
        T = twin.T[twin.mbs.systemData.GetObjectLTGODE2(number)]
        assert_close(state.jacobian[row : row + len(g)], G @ T)
        row += len(g)
    assert row == len(state.residual)


def where_exudyn_ends(model, robot, q, qd):
    twin = Twin(model, robot, q, qd)
    twin.connect()
    for item in model._assembly.of_type(Constraint):
        twin.add_item(item)
    return twin.poses_after(0.2, 200)


def test_motion_under_generic_joints(rng):
    robot = kg.build(model := rigs.joints())
    q, qd = robot.assemble(*rigs.state(robot, rng))
    end = robot.forward_kinematics_all(robot.simulate(q, qd, 0.2).q[-1])
    assert_close(end.translation, where_exudyn_ends(model, robot, q, qd), 1e-8)


def test_motion_under_the_other_constraints(rng, unoptimised):
    """Exudyn's index-2 solver gains energy from a quadratic term, so that is left out here.

    Off its axis, a rotation coordinate's rate is not its derivative. That solver holds the rate
    alone, as `right_hand_side` does, while `simulate` also restores the value.
    """
    robot = kg.build(model := rigs.constrained(quadratic=0))
    q, qd = robot.assemble(*rigs.state(robot, rng, spread=0.2))
    y = solve_ivp(robot.right_hand_side(), (0, 0.2), [*q, *qd], rtol=1e-11, atol=1e-11).y
    end = robot.forward_kinematics_all(y[: len(q), -1])
    assert_close(end.translation, where_exudyn_ends(model, robot, q, qd), 1e-8)


def test_motion_and_reaction_of_a_redundant_loop():
    """Exudyn's loop is closed by the two equations that are not redundant."""
    robot = kg.build(model := rigs.four_bar())
    q, qd = robot.assemble([0.5, 0, 0], [1, 0, 0], hold=["a"])
    twin = Twin(model, robot, q, qd)
    twin.connect()
    joint = twin.add_item(kg.JointGeneric("c.0", "c.1", axes=(1, 1, 0, 0, 0, 0)))
    run = robot.simulate(q, qd, 0.2)
    q, qd = run.q[-1], run.qd[-1]
    assert_close(robot.forward_kinematics_all(q).translation, twin.poses_after(0.2, 200), 1e-8)
    # Exudyn gives the force on marker 0, in its axes.
    force = robot.marker("c.0", q).rotation @ twin.mbs.GetObjectOutput(joint, Output.ForceLocal)
    assert_close(robot.constraint_forces(q, qd, np.zeros(3)).reactions[0, 3:], -force, 1e-4)
