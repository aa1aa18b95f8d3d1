"""Run-time parameters and identification, against models that have the same values compiled in."""

import pickle

import numpy as np
import pytest
import sympy as sp

import kinegen as kg
from kinegen.reference.mechanics import Reference
from kinegen_runtime.package.catalog import FAMILIES
from support import rigs
from support.families import FORCES, verify_families
from support.peers import assert_close


def gripper(reach=0.4, stiffness=20.0, payload=None, **options):
    """A floating hand with a mimic finger, a spring, friction, a rotor and a first-order state."""
    model = kg.Model("gripper", floating_base=True, friction=True, **options)
    for name in "palm", "finger", "thumb", "pad":
        rigs.body(model, name)
    model.add_joint(
        "close",
        "revolute",
        "palm",
        "finger",
        xyz=(reach, 0, 0),
        rpy=(0.2, 0, 0),
        axis=rigs.Y,
        damping=0.3,
        friction=0.2,
        armature=0.01,
    )
    model.add_joint(
        "oppose", "prismatic", "finger", "thumb", axis=rigs.Z, mimic=kg.Mimic("close", -0.1, 0.05)
    )
    model.add_joint("glue", "fixed", "thumb", "pad", xyz=(0.1, 0.2, 0), rpy=(0, 0.5, 0))
    if payload:
        model.add_link("payload", **payload)
        model.add_joint("hold", "fixed", "pad", "payload")
    model.add(
        kg.SpringDamper("palm", "pad", stiffness=stiffness, damping=0.5, reference_length=0.3)
    )
    model.add(kg.FirstOrderNode("heat"))
    heat, angle = (
        kg.MarkerNodeODE1Coordinate("heat"),
        kg.MarkerNodeCoordinate("close", name="angle"),
    )
    y, a = sp.symbols("y a")
    model.add(kg.StateEquation(model.add(heat), sp.sin(a) - y, inputs={"y": "marker0", "a": angle}))
    model.add(
        kg.ForceLaw(
            kg.MarkerNodeCoordinate(kg.GROUND),
            "angle",
            y * sp.Symbol("length"),
            inputs={"y": "marker0"},
        )
    )
    model.add(kg.MarkerBodiesRelativeTranslationCoordinate("palm", "pad", name="gap"))
    model.add(kg.MassLoad("pad", (1, 0, 0)))
    return model


@pytest.fixture(scope="module")
def model():
    reach, k = kg.Parameter("reach", 0.4), kg.Parameter("k", 20)
    return gripper(reach, k, variable_inertia=["pad"], variable_placement=["glue"])


@pytest.fixture
def robot(model):
    return kg.build(model)


@pytest.fixture
def state(robot, rng):
    return robot.random_configuration(rng), *rng.normal(size=(2, 7))


def test_derivatives_and_the_regressor_verify(model):
    features = "derivatives", "identification"
    families = {name for name, family in FAMILIES.items() if family.feature in features}
    report = verify_families(model, FORCES | families - {"step_derivatives"}, samples=4)
    assert report.passed, report
    assert "forward_dynamics_parameter_derivatives" in [check.name for check in report.checks]


def test_set_values_equal_compiled_ones(robot, state):
    fork = robot.fork()
    robot.set_parameters({"reach": 0.55, "k": 3})
    assert_close(
        robot.inverse_dynamics(*state), Reference(gripper(0.55, 3)).inverse_dynamics(*state)
    )
    assert_close(fork.inverse_dynamics(*state), Reference(gripper()).inverse_dynamics(*state))
    assert pickle.loads(pickle.dumps(robot)).parameters["reach"] == 0.55


def test_a_payload_is_a_body_fixed_to_the_link(robot, state):
    q, payload = state[0], {"mass": 2.0, "com": (0.1, -0.2, 0.3), "inertia": (0.02, 0.03, 0.04)}
    bare = robot.mass_matrix(q)
    robot.set_payload("pad", 5.0)
    robot.set_payload("pad", **payload)
    assert_close(robot.mass_matrix(q), Reference(gripper(payload=payload)).mass_matrix(q))
    robot.set_payload("pad", 0)
    assert_close(robot.mass_matrix(q), bare, 1e-15)


def test_parameters_differ_by_row(robot, state):
    masses, single = np.linspace(0, 2, 11), robot.fork()
    robot.set_payload("pad", masses, (0, 0, 0.1))
    robot = pickle.loads(pickle.dumps(robot))
    single.set_payload("pad", masses[7], (0, 0, 0.1))
    assert_close(robot.forward_dynamics(*state)[7], single.forward_dynamics(*state), 1e-12)
    runs = [
        r.simulate(*state[:2], 0.05, sensors=[kg.SensorMarker("pad", "Position")])
        for r in (robot, single)
    ]
    assert_close(runs[0].sensors["pad.Position"][7], runs[1].sensors["pad.Position"], 1e-12)
    robot.set_payload("pad", 1.0)
    assert robot.forward_dynamics(*state).shape == (7,)


def test_inverse_kinematics_takes_each_rows_parameters(robot):
    robot.set_parameters({"reach": [0.3, 0.5, 0.7]})
    q = robot.inverse_kinematics(robot.neutral(), "pad", (1, 0.2, 0.3))
    assert_close(robot.forward_kinematics(q, "pad").translation, [(1, 0.2, 0.3)] * 3, 1e-8)


def test_parameters_by_rollout_are_never_paired_with_the_times(robot, state):
    reaches, single = np.array([0.3, 0.5, 0.7]), robot.fork()
    robot.set_parameters({"reach": reaches})
    run = robot.simulate(*state[:2], 0.002, 0.001)
    assert run.q.shape[:2] == (3, 3)
    for q in run.q, run.q[:, :2]:
        with pytest.raises(ValueError, match=r"Give it \(3, 1\) for a value for each rollout"):
            robot.forward_kinematics(q, "pad")
    for q0, goal in (run.q, (1, 0, 0)), (state[0], run.q[..., :3]):
        with pytest.raises(ValueError, match="ambiguous"):
            robot.solve_ik(q0, {"pad": goal})
    for method in robot.static_equilibrium, robot.eigenfrequencies:
        with pytest.raises(ValueError, match="ambiguous"):
            method(run.q)
    with pytest.raises(ValueError, match="ambiguous"):
        robot.advance(run.q, run.qd)
    poses = robot.forward_kinematics(run.q, "pad", parameters={"reach": reaches[:, None]})
    single.set_parameters({"reach": 0.7})
    assert_close(poses.matrix[2], single.forward_kinematics(run.q[2], "pad").matrix)


def test_equal_rows_are_still_rows(robot, state):
    robot.set_parameters({"reach": [0.4, 0.4]})
    robot.set_parameters({"k": 5})
    assert robot.inverse_dynamics(*state).shape == (2, 7) and robot.parameters["k"] == 5
    with pytest.raises(ValueError, match=r"do not broadcast.*\(3,\)"):
        robot.set_parameters({"k": [1, 2, 3]})


def test_gradients_match_differences(robot, state):
    loads = [kg.MassLoad("pad", (0, 3, 0)), kg.Force("pad", (1, 2, 3))]
    actual = robot.inverse_dynamics_parameter_derivatives(*state, loads)
    for column, (name, value) in enumerate(robot.parameters.items()):
        moved = robot.fork()
        moved.set_parameters({name: value + np.array([1e-6, -1e-6])})
        above, below = moved.inverse_dynamics(*state, loads)
        assert_close(actual[:, column], (above - below) / 2e-6, 1e-7)


def test_refusals(robot):
    before = robot.parameters
    with pytest.raises(ValueError, match='Did you mean "reach"'):
        robot.set_parameters({"k": 1, "raech": 1})
    with pytest.raises(ValueError, match="finite"):
        robot.set_parameters({"k": np.nan})
    with pytest.raises(ValueError, match=r'variable_inertia=\["palm"\]'):
        robot.set_payload("palm", 1)
    with pytest.raises(ValueError, match="mass of 0 or more"):
        robot.set_payload("pad", -1)
    with pytest.raises(ValueError, match="cannot be negative"):
        robot.set_parameters({"pad.mass": -1})
    for moment in "xx", "yy", "zz":
        with pytest.raises(ValueError, match="moment of inertia, and cannot be negative"):
            robot.set_parameters({f"pad.inertia.{moment}": [1, -1e-9]})
    with pytest.raises(ValueError, match="masked"):
        robot.set_parameters({"k": np.ma.array([1, 2], mask=[0, 1])})
    with pytest.raises(ValueError, match="negative principal moment"):
        robot.set_payload("pad", 1, inertia=(1, -1, 1))
    assert robot.parameters == before
    with pytest.raises(kg.ModelError, match="two different values"):
        gripper(kg.Parameter("k", 1), kg.Parameter("k", 2))


def logged(robot, rng, count=400):
    dq, qd, qdd = rng.normal(size=(3, count, 7))
    return robot.integrate(robot.neutral(), dq), qd, qdd


def test_a_fit_recovers_the_truth_within_its_errors(robot, rng):
    truth, motion, loads = robot.fork(), logged(robot, rng), [kg.Force("pad", (0, 0, 5))]
    truth.set_parameters({"pad.inertia.yy": 0.3, "pad.inertia.xz": 0.02})
    noise = np.array([0.01] * 6 + [0.05])
    forces = truth.inverse_dynamics(*motion, loads) + noise * rng.normal(size=(400, 7))
    forces[:, 6] += 0.5 * motion[1][:, 6]
    fit = robot.identify(*motion, forces, loads, friction=True, armature=True)
    expected = fit.base.matrix @ [*truth.inertial_parameters, 0.8, 0.2, 0.01]
    deviations = (fit.values - expected) / fit.standard_errors
    assert fit.unexcited == []
    assert np.abs(deviations).max() < 4 and deviations.std() > 0.3
    assert np.allclose(fit.rms, noise, rtol=0.15)


def test_a_fit_names_what_the_motion_left_out(robot, rng):
    q, qd, qdd = logged(robot, rng, 60)
    qd[:, 6] = 0
    fit = robot.identify(q, qd, qdd, robot.inverse_dynamics(q, qd, qdd) + 1e-3, friction=True)
    assert fit.unexcited == ["close.damping", "close.friction"]
    assert_close(fit.values[-2:], [0.3, 0.2])
    assert "not excited" in str(fit)


def test_the_total_mass_follows_the_parameters(robot):
    assert robot.total_mass == 4
    robot.set_payload("pad", 0.5)
    assert robot.total_mass == 4.5
    robot.set_payload("pad", [1, 2])
    assert_close(robot.total_mass, [5, 6])
