"""Every kernel of a step with hard constraints, or with inverse inertias that vary."""

import numpy as np
import pytest
from test_hard_constraints import cart, leaning, parallelogram
from test_inverse_inertias import variable

import kinegen as kg
from support import linkages
from support.families import verify_families
from support.rigs import X, Y, Z

FAMILIES = {"step", "step_derivatives", "step_vjp", "soft_dynamics", "soft_constraint_forces"}


def bricard():
    """Its equations are redundant only where they hold, and columns of their Jacobian tie."""
    model = linkages.bricard()
    model.add(kg.Shape(kg.GROUND, "plane", xyz=-0.1 * Z))
    model.add(kg.Shape("rod2", "sphere", 0.1))
    model.add(kg.JointLimit("hinge1", (-0.2, 0.2)))
    model.add(kg.JointSpringDamper("hinge0", damping=1))
    return model


def walker(light=1.0):
    """A floating parallelogram on a box, whose lower link is `light` times as heavy as the rest."""
    model = kg.Model("walker")
    model.add_joint("free", "floating", kg.GROUND, linkages.rod(model, "trunk", X, width=0.5))
    model.add_link("sole", mass=light, com=X / 2, inertia=light * np.array([0.02, 0.1, 0.1]))
    for leg, xyz in ("rear", 0 * X), ("front", X):
        link = linkages.rod(model, leg, -Z, width=0.1)
        model.add_joint(leg, "revolute", "trunk", link, xyz=xyz, axis=Y)
    model.add_joint("ankle", "revolute", "rear", "sole", xyz=-Z, axis=Y)
    model.join("revolute", "sole", "front", point=X - Z, axis=Y)
    model.add(kg.Shape(kg.GROUND, "plane", xyz=-1.1 * Z))
    model.add(kg.Shape("sole", "box", (0.8, 0.4, 0.05), xyz=X / 2))
    model.add(kg.Servo("rear", kp=200, kv=10))
    return model


@pytest.mark.parametrize("model", [parallelogram, cart, bricard, walker, variable])
def test_kernels(model):
    report = verify_families(model(), FAMILIES)
    assert report.passed, report


@pytest.mark.parametrize("light", [1, 1e-2])
def test_single_precision_lands_where_double_does(light):
    single, double = (kg.build(walker(light), float32=x) for x in (True, False))
    qd = np.zeros((16, 9))
    qd[:, :6] = np.random.default_rng(0).normal(0, 0.1, (16, 6))
    ends = [robot.simulate(robot.neutral(), qd, 1.5).q[:, -1] for robot in (single, double)]
    np.testing.assert_allclose(*ends, atol=2e-3)


def test_round_off_does_not_lock_a_floating_loop_in_single_precision():
    """While the base hardly turns, the redundant rows of Ġ are little more than round-off."""
    rng, robot = np.random.default_rng(0), kg.build(walker(), float32=True)
    q = robot.integrate(robot.neutral(), np.c_[rng.normal(0, 0.01, (500, 6)), np.zeros((500, 3))])
    qd = np.c_[rng.normal(size=(500, 6)) * np.logspace(-6, 0, 500)[:, None], np.zeros((500, 3))]
    qd[:, 3] = 1
    forces = np.eye(9)[6]
    expected = kg.build(walker()).forward_dynamics(q, qd, forces)
    np.testing.assert_allclose(robot.forward_dynamics(q, qd, forces), expected, atol=1e-3)


def test_singular_positions_are_passed_on_the_branch():
    model = linkages.double_four_bar()
    model.add(kg.DryFriction("foot0", 0.1))
    q, qd = np.zeros(5), 8 * linkages.PARALLEL
    run = kg.build(model).simulate(q, qd, 2, method="rk4")
    assert run.q[-1, 0] > 4 * np.pi
    np.testing.assert_allclose(run.q, run.q[:, :1] * (qd / 8), atol=1e-6)


def test_a_payload_on_a_loop_has_the_contact_of_that_mass():
    model = parallelogram(variable_inertia=["coupler"])
    loaded, written = kg.build(model), kg.build(parallelogram(coupler_mass=20))
    loaded.set_parameters({"coupler.mass": 20})
    runs = [robot.simulate(leaning(1.0), None, 0.5).q for robot in (loaded, written)]
    np.testing.assert_allclose(*runs, atol=1e-9)
