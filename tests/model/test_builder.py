"""Models written in Python, the model options, and models at the edge of making sense."""

import math
import sys

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import kinegen as kg
from support.peers import assert_close
from support.project import ARM, HOPPER

pytestmark = pytest.mark.usefixtures("unoptimised")


def screw(axis, angle, distance):
    T = np.eye(4)
    T[:3, :3] = Rotation.from_euler(axis, angle).as_matrix()
    T["xyz".index(axis), 3] = distance
    return T


@pytest.mark.parametrize("modified", [False, True])
def test_a_dh_table_is_its_matrix_product(modified, rng):
    rows = [
        kg.DHRow(a=a, alpha=alpha, d=d, theta=theta, type=kind, mass=2, com=(0.1, 0.2, 0.3))
        for kind, (a, alpha, d, theta) in zip(
            ["revolute", "prismatic", "fixed", "continuous"], rng.normal(size=(4, 4)), strict=True
        )
    ]
    robot = kg.build(kg.Model.from_dh(rows, modified=modified))
    assert robot.joint_names == ["joint1", "joint2", "joint4"]
    q, T, centres = rng.normal(size=3), np.eye(4), []
    motions = [(q[0], 0), (0, q[1]), (0, 0), (q[2], 0)]
    for number, (row, (turn, slide)) in enumerate(zip(rows, motions, strict=True), start=1):
        z, x = screw("z", row.theta + turn, row.d + slide), screw("x", row.alpha, row.a)
        T = T @ (x @ z if modified else z @ x)
        centres.append(T[:3] @ (*row.com, 1))
        assert_close(robot.forward_kinematics(q, f"link{number}"), T, 1e-14)
    assert_close(robot.center_of_mass(q), np.mean(centres, axis=0), 1e-14)


def test_the_builder_and_a_file_give_one_model():
    model = kg.Model("hopper")
    model.add_link("body", mass=8, inertia=np.diag([0.15, 0.2, 0.25]))
    model.add_link("thigh", mass=1, com=[0, 0, -0.15], inertia=(0.008, 0, 0, 0.008, 0, 0.001))
    model.add_link("shin", mass=np.float32(0.5), com=(0, 0, -0.1), inertia=(0.003, 0.003, 0.0002))
    model.add_link("foot")
    hip = {"limits": (-1, 1), "effort_limit": 60, "velocity_limit": 12}
    leg = {"limits": (0, 0.2), "effort_limit": 600, "velocity_limit": 4}
    model.add_joint("hip", "revolute", "body", "thigh", xyz=(0, 0, -0.05), axis=(0, 1, 0), **hip)
    model.add_joint("leg", "prismatic", "thigh", "shin", xyz=(0, 0, -0.2), axis=(0, 0, -1), **leg)
    model.add_joint("ankle", "fixed", "shin", "foot", xyz=(0, 0, -0.25))
    assert model.fingerprint == kg.Model.from_urdf(HOPPER).fingerprint
    assert model.fingerprint != kg.Model.from_urdf(HOPPER, floating_base=True).fingerprint


def test_lock_order_and_armature_change_the_plain_arm_as_they_say(arm, rng):
    options = {"lock": {"shoulder": -0.4}, "joint_order": ["elbow", "waist"]}
    robot = kg.build(kg.Model.from_urdf(ARM, armature={"elbow": 0.3}, **options))
    assert robot.joint_names == ["elbow", "waist"]
    assert robot.upper_limits.tolist() == [2.6, math.inf]
    q, qd, qdd = rng.normal(size=(3, 2))
    A = np.eye(3)[:, [2, 0]]
    expected = arm.inverse_dynamics(A @ q + (0, -0.4, 0), A @ qd, A @ qdd) @ A + (0.3 * qdd[0], 0)
    assert_close(robot.inverse_dynamics(q, qd, qdd), expected)


def test_planar_and_spherical_coordinates():
    model = kg.Model()
    for link in "puck", "ball":
        model.add_link(link, mass=1, inertia=(1, 1, 1))
    model.add_joint("table", "planar", kg.GROUND, "puck", axis=(0, 0, 1))
    model.add_joint("socket", "spherical", "puck", "ball", reference=(0, 0, 3, 4))
    robot = kg.build(model)
    assert robot.neutral().tolist() == [0, 0, 0, 0, 0, 0.6, 0.8]
    assert (robot.position_slice("socket"), robot.velocity_slice("socket")) == (
        slice(3, 7),
        slice(3, 6),
    )
    q = [0.2, 0.3, 0.5, math.sin(0.4), 0, 0, math.cos(0.4)]
    expected = screw("x", 0, 0.2) @ screw("y", 0, 0.3) @ screw("z", 0.5, 0) @ screw("x", 0.8, 0)
    assert_close(robot.forward_kinematics(q, "ball"), expected, 1e-14)


def test_a_model_without_joints():
    model = kg.Model()
    model.add_link("anvil", mass=2, com=(0, 0, 0.5))
    robot = kg.build(model)
    assert robot.forward_dynamics([], [], [], [kg.Load("anvil", force=(1, 2, 3))]).shape == (0,)
    assert robot.jacobian(np.zeros((5, 0)), "anvil").shape == (5, 6, 0)
    assert robot.potential_energy([]) == pytest.approx(9.80665)
    assert robot.inverse_kinematics([], "anvil", (0, 0, 0)).shape == (0,)
    assert kg.verify(robot, model).passed


def test_a_deep_chain_of_fixed_joints():
    model, count = kg.Model(), sys.getrecursionlimit() + 100
    for i in range(count):
        model.add_link(f"l{i}", mass=1)
        ends = (f"l{i - 1}" if i else kg.GROUND, f"l{i}")
        model.add_joint(f"j{i}", "fixed" if i else "prismatic", *ends, xyz=(0, 0, 1))
    robot = kg.build(model)
    assert robot.mass_matrix([0]).tolist() == [[count]]
    assert robot.forward_kinematics([2], f"l{count - 1}").translation.tolist() == [2, 0, count]


def test_only_forward_dynamics_refuses_massless_links():
    model = kg.Model.from_dh([kg.DHRow(a=1), kg.DHRow(a=1)])
    robot = kg.build(model)
    assert not robot.inverse_dynamics([1, 2], [3, 4], [5, 6]).any()
    with pytest.raises(kg.SolverError, match=r'singular at joint "joint\d"'):
        robot.forward_dynamics([1, 2], [3, 4], [5, 6])
    with pytest.raises(kg.SolverError, match="no mass"):
        robot.center_of_mass([1, 2])
    assert kg.verify(robot, model).passed


def test_a_row_with_a_singular_mass_matrix_is_named():
    """A point mass on two links cannot tell its joints apart when the arm is straight."""
    robot = kg.build(kg.Model.from_dh([kg.DHRow(a=0.7), kg.DHRow(a=0.3, mass=1)]))
    q = np.ones((3, 7, 2))
    q[1, 5, 1] = 0
    assert np.isfinite(robot.forward_dynamics(q[0], [0, 0], [1, 1])).all()
    with pytest.raises(kg.SolverError, match=r"row \(1, 5\): the mass matrix is singular"):
        robot.forward_dynamics(q, [0, 0], [1, 1])


def test_round_off_does_not_hide_a_singular_mass_matrix(rng):
    """Three hinges and a slide carry a point mass, which has three degrees of freedom."""
    model, parent = kg.Model(), kg.GROUND
    for i, kind in enumerate(["revolute"] * 3 + ["prismatic"]):
        link = model.add_link(f"link{i}", mass=kind == "prismatic")
        model.add_joint(f"joint{i}", kind, parent, link, axis=rng.normal(size=3))
        parent = link
    robot = kg.build(model)
    for _ in range(20):
        with pytest.raises(kg.SolverError, match="singular"):
            robot.forward_dynamics(robot.random_configuration(rng), np.ones(4), np.ones(4))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lock": ["elbo"]}, 'Did you mean "elbow"'),
        ({"lock": {"elbow": (1, 2)}}, "2 value"),
        ({"lock": {"elbow": math.nan}}, 'elbow".*finite'),
        ({"armature": {"flange": 1}}, "one axis"),
        ({"armature": {"elbow": -1}}, "negative"),
        ({"armature": 0.1}, "by joint name"),
        ({"joint_order": "depth"}, "breadth_first"),
        ({"joint_order": ["elbow", "waist"]}, 'leaves out "shoulder"'),
        ({"joint_order": ["elbow", "elbow", "waist", "shoulder"]}, "twice"),
        ({"joint_order": ["elbow", "flange", "waist", "shoulder"]}, '"flange"'),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(kg.ModelError, match=message):
        kg.Model.from_urdf(ARM, **options)


def test_names_may_come_in_any_collection():
    locks = "elbow", ["elbow"], {"elbow"}, {"elbow": None}, np.array(["elbow", "elbow"])
    assert len({kg.Model.from_urdf(ARM, lock=lock).fingerprint for lock in locks}) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.add_link(""), "not empty"),
        (lambda m: m.add_link("b", mass="heavy"), "numeric"),
        (lambda m: m.add_link("b", com=(1, 2)), "3 number"),
        (lambda m: m.add_link("b", inertia=np.tri(3)), "not symmetric"),
        (lambda m: m.add_joint("j", "revolute", "a", "b", limits=(1, -1)), "lower limit"),
        (lambda m: m.add_joint("j", "planar", "a", "b", armature=1), "one axis"),
        (lambda m: m.add_joint("j", "spherical", "a", "b", reference=(0, 0, 0, 0)), "zero"),
        (lambda m: kg.Model.from_dh([(1, 0, 0, 0)]), "row 1.*DHRow"),
        (lambda m: kg.build(kg.Model()), "no links"),
    ],
)
def test_bad_arguments_to_the_builder(call, message):
    model = kg.Model()
    model.add_link("a")
    with pytest.raises(kg.ModelError, match=message):
        call(model)
    assert (len(model.links), model.joints) == (1, ())


def test_unknown_keywords():
    with pytest.raises(TypeError, match="floating_base"):
        kg.Model.from_urdf(ARM, floating=True)
    with pytest.raises(ValueError, match="derivatives"):
        kg.build(ARM, features=["derivative"])
