"""Markers, and the items on them, by their own consistency and by closed forms."""

import pickle

import numpy as np
import pytest
import sympy as sp
from scipy.spatial.transform import Rotation

import kinegen as kg
from kinegen.model.material_points import CablePoint, MeshPoint
from kinegen.reference import differences
from support import rigs
from support.marker_table import marker_table
from support.peers import assert_close
from support.project import ROOT

LENGTH, RATE = sp.symbols("length rate")


@pytest.fixture(scope="module")
def robot():
    return kg.build(rigs.everything())


def gradient(robot, q, function):
    return differences.jacobian(lambda d: function(robot.integrate(q, d)), robot.generalized_count)


@pytest.mark.parametrize(
    ("name", "quantities"),
    [
        (name, ("position", "velocity", "position_jacobian"))
        for name in ("anchor", "tip", "mid", "ball", "hull", "lower")
    ]
    + [
        (name, ("coordinates", "coordinate_rates", "coordinate_jacobian"))
        for name in ("angle", "zero", "pose", "gap", "turns", "all")
    ],
)
def test_position_and_coordinate_jacobians(robot, name, quantities, rng):
    (q, qd), (value, rate, jacobian) = rigs.state(robot, rng), quantities
    state = robot.marker(name, q, qd)
    J = gradient(robot, q, lambda q: getattr(robot.marker(name, q), value))
    assert_close(getattr(state, jacobian), J)
    assert_close(getattr(state, rate), J @ qd)


@pytest.mark.parametrize("name", ["tip", "mid", "hull", "lower"])
def test_rotation_jacobian(robot, name, rng):
    q, qd = rigs.state(robot, rng)
    state = robot.marker(name, q, qd)
    spin = gradient(robot, q, lambda q: robot.marker(name, q).rotation @ state.rotation.T)
    assert_close(state.rotation_jacobian, J := spin[(2, 0, 1), (1, 2, 0)])
    assert_close(state.angular_velocity, J @ qd)
    assert_close(state.rotation @ state.angular_velocity_local, J @ qd)


@pytest.mark.parametrize(("rig", "name"), [(rigs.geared, "marker0"), (rigs.everything, "twist")])
def test_a_rotation_coordinate_has_its_derivative_about_its_own_axis(rig, name, rng):
    robot = kg.build(rig())
    q, qd = rigs.state(robot, rng)
    if name == "twist":
        qd[:] = 0
        qd[robot.velocity_slice("fly")][:3] = robot.forward_kinematics(q, "lower").rotation[:, 2]
    rate = gradient(robot, q, lambda q: robot.marker(name, q).coordinates) @ qd
    assert_close(robot.marker(name, q, qd).coordinate_rates, rate)


def test_mass_jacobian(robot, rng):
    q, _ = rigs.state(robot, rng)
    centre = gradient(robot, q, lambda q: robot.forward_kinematics(q, "lower").matrix[:3])
    assert_close(robot.marker("mass", q).mass_jacobian, (0.1, 0.02, -0.03, 1) @ centre)


def test_which_markers_include_references_and_which_wrap(robot):
    q = robot.neutral()
    assert (robot.marker("angle", q).coordinates, q[0]) == (0, 0.2)
    assert_close(robot.marker("all", q).coordinates, q)
    assert robot.marker("pressure", q, aux=(0, 3)).coordinates == 2
    q[0] = 7
    assert_close(robot.marker("turns", q).coordinates, [-7])
    lower = robot.forward_kinematics(q, "lower")
    turn = Rotation.from_rotvec((0, 0, 3.3)).as_matrix()
    q[robot.position_slice("fly")][3:] = Rotation.from_matrix(lower.rotation @ turn).as_quat()
    assert_close(robot.marker("twist", q).coordinates, [3.3 - 2 * np.pi - 0.5])


def test_a_state_has_what_its_type_promises(robot):
    state = robot.marker("ball", robot.neutral())
    assert set(vars(state)) == {"position", "velocity", "position_jacobian"}
    with pytest.raises(AttributeError, match=r'no "rotation"; it provides "position"'):
        _ = state.rotation


@pytest.mark.parametrize("name", ["tip", "lower", "mass", "pose"])
def test_batches_and_out(robot, name, rng):
    q, qd = rigs.state(robot, rng, (3, 5))
    out = robot.marker(name, q[::-1])
    assert robot.marker(robot.marker_id(name), q, qd, out=out) is out
    for quantity, value in vars(robot.marker(name, q[2, 3], qd[2, 3])).items():
        assert_close(getattr(out, quantity)[2, 3], value, 1e-13)
    with pytest.raises(TypeError, match="earlier state of this marker"):
        robot.marker(name, q, out=robot.marker("ball", q))


def test_a_marker_works_wherever_a_link_does(robot, rng):
    (q, qd), qdd = rigs.state(robot, rng), rng.normal(size=robot.generalized_count)
    tool = kg.Pose((0.1, 0, 0.05), Rotation.from_euler("xyz", (0.2, -0.4, 0.3)).as_quat())
    for method, state in {
        "forward_kinematics": [q],
        "jacobian": [q],
        "forward_velocity_kinematics": [q, qd],
        "jacobian_derivative": [q, qd],
        "forward_acceleration_kinematics": [q, qd, qdd],
    }.items():
        call = getattr(robot, method)
        assert_close(call(*state, "tip"), call(*state, "slider", tool=tool))
    pose = robot.forward_kinematics(q, "tip")
    assert_close(pose.rotation, robot.marker("tip", q).rotation)
    reached = robot.inverse_kinematics(robot.neutral(), "tip", pose)
    assert_close(robot.forward_kinematics(reached, "tip"), pose, 1e-6)
    wrench = rng.normal(size=(2, 3))
    efforts = robot.gravity(q, [kg.Load("tip", *wrench)]) - robot.gravity(q)
    assert_close(efforts, (wrench @ pose.rotation.T).ravel() @ robot.jacobian(q, "tip"))


def test_connectors_and_kept_loads_act_in_the_dynamics(robot, rng):
    (q, qd), qdd = rigs.state(robot, rng), rng.normal(size=robot.generalized_count)
    forces = robot.inverse_dynamics(q, qd, qdd)
    terms = robot.velocity_product_forces(q, qd) + robot.gravity(q) - robot.passive_forces(q, qd)
    assert_close(forces, robot.mass_matrix(q) @ qdd + terms)
    assert_close(robot.forward_dynamics(q, qd, forces), qdd)
    opposed = [
        kg.Force("tip", (0, -1, -2), body_fixed=True),
        kg.Torque("hull", (-0.1, 0, -0.2)),
        kg.CoordinateForce("twist", -0.4),
        kg.MassLoad("mass", (-1, 0, 0)),
    ]
    weight = sum(link.mass for link in rigs.everything().links) * 9.80665
    assert_close(robot.gravity(q, opposed), weight * robot.center_of_mass_jacobian(q)[2])


def test_springs_and_force_laws_are_the_gradient_of_their_energy(rng):
    robot = kg.build(rigs.conservative())
    q, qd = rigs.state(robot, rng)
    forces = robot.gravity(q) - robot.passive_forces(q, qd)
    assert_close(gradient(robot, q, robot.potential_energy), forces)


def test_first_order_states(robot, rng):
    q, qd = rigs.state(robot, rng)
    rates = robot.aux_rates(q, qd, [kg.CoordinateForce("pressure", 5)], aux=(9, 1.25))
    assert_close(rates, [0, qd[0] - 2 * 0.25 + 5])
    apart = robot.marker("hull", q).position - robot.marker("ball", q).position
    change = robot.passive_forces(q, qd, aux=(0, 4)) - robot.passive_forces(q, qd)
    assert_close(change[robot.velocity_slice("bob")], 3 * apart / np.linalg.norm(apart))


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (kg.SpringDamper("tip", "angle"), 'provide position, but .*"angle" provides coordinate'),
        (kg.TorsionalSpringDamper("tip", "ball"), 'orientation, but .*"ball" provides position'),
        (kg.RigidBodySpringDamper("anchor", "tip"), "position and orientation, but"),
        (kg.CartesianSpringDamper("mass", "tip"), "provides mass"),
        (kg.CoordinateSpringDamper("angle", "pressure"), "coordinate and rate, but"),
        (kg.ConnectorCoordinate("angle", "lower"), 'the link "lower" provides position'),
        (kg.ConnectorCoordinateVector("angle", "all"), "provide coordinates"),
        (kg.ConnectorDistance("pose", "tip", 1), "provides coordinates"),
        (kg.JointSpherical("gap", "tip"), "provide position"),
        (kg.JointRevoluteZ("ball", "tip"), "position and orientation"),
        (kg.JointPrismaticX("ball", "tip"), "position and orientation"),
        (kg.JointGeneric("ball", "tip"), "position and orientation"),
        (kg.ForceLaw("ball", "angle", LENGTH), 'provide position, but .*"angle"'),
        (kg.ForceLaw("ball", "tip", sp.Symbol("x")), 'unknown symbols "x"'),
        (kg.ForceLaw("ball", "tip", RATE, inputs={"rate": "angle"}), "different names"),
        (kg.ForceLaw("ball", "tip", RATE, energy=RATE), 'unknown symbols "rate"'),
        (kg.StateEquation("angle", 1), "needs a MarkerNodeODE1Coordinate"),
        (kg.Torque("ball", (0, 0, 1)), "provide orientation"),
        (kg.Force("ball", (0, 0, 1), body_fixed=True), "position and orientation"),
        (kg.MassLoad("tip", (0, 0, 1)), "provide mass"),
        (kg.CoordinateForce("all", 1), "provides coordinates"),
        (kg.SpringDamper("tip", "tip"), "both ends"),
        (kg.SpringDamper("tip", "ancor"), 'Did you mean "anchor"'),
        (kg.SpringDamper(kg.GROUND, "tip"), "GROUND is not a marker"),
        (kg.SpringDamper(kg.MarkerBodyPosition("upper"), "angle"), "provides coordinate"),
        (kg.SpringDamper("tip", "mid", force=kg.Parameter("stiffness", 1)), "two different values"),
        (kg.ConnectorCoordinateVector("pose", "all", scaling0=[[1]]), r"shape \(1, 7\)"),
        (kg.MarkerBodyPosition("uper"), 'Did you mean "upper"'),
        (kg.MarkerBodyPosition(["upper"]), "must be a string"),
        (kg.MarkerBodyPosition("upper", name="lower"), "is taken"),
        (kg.MarkerBodyMass(kg.GROUND), "no mass"),
        (kg.MarkerNodeRigid("bob"), "no orientation"),
        (kg.MarkerNodePosition(["bob"]), "by its name"),
        (kg.MarkerNodeCoordinate("fly", 7), "out of range"),
        (kg.MarkerNodeCoordinate("valve"), "use MarkerNodeODE1Coordinate"),
        (kg.MarkerNodeODE1Coordinate("fly"), "no FirstOrderNode"),
        (kg.MarkerBodiesRelativeRotationCoordinate("base", "lower", unwrap=True), "unwrap needs"),
        (kg.PointMass("elbow", 1), "this name already"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_a_wrong_item_is_refused_and_leaves_no_trace(item, message):
    model = rigs.everything()
    before = model.fingerprint
    with pytest.raises(kg.ModelError, match=message):
        model.add(item)
    assert model.fingerprint == before


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: kg.SpringDamper("a", "b", stiffness=np.nan), "finite"),
        (lambda: kg.CartesianSpringDamper("a", "b", damping=(1, 2)), "one number or 3"),
        (lambda: kg.RigidBodySpringDamper("a", "b", stiffness=np.eye(3)), "6x6"),
        (lambda: kg.JointSpherical("a", "b", axes=(0, 0, 0)), "not all False"),
        (lambda: kg.JointSpherical("a", "b", axes=(1, [1, 1], 1)), "True or False"),
        (lambda: kg.ConnectorDistance("a", "b", 0), "positive"),
        (lambda: kg.ConnectorCoordinate("a", "b", velocity_level="no"), "True or False"),
        (lambda: kg.ConnectorCoordinateVector("a", "b", offset=None), "numeric"),
        (lambda: kg.MarkerBodyPosition("a", show="no"), "True or False"),
        (lambda: kg.FirstOrderNode(None), "string"),
        (lambda: kg.ForceLaw("a", "b", "length"), "SymPy expression"),
        (lambda: kg.ForceLaw("a", "b", sp.gamma(LENGTH)), "cannot be compiled"),
        (lambda: kg.ForceLaw("a", "b", LENGTH, inputs=["k"]), "must map symbols"),
    ],
)
def test_a_wrong_setting_is_refused(make, message):
    with pytest.raises(kg.ModelError, match=message):
        make()


@pytest.mark.parametrize(
    "load", [kg.Torque("ball", rigs.Z), kg.Force("angle", rigs.Z), kg.CoordinateForce("tip", 1)]
)
def test_a_load_on_the_wrong_marker_is_refused_in_a_call(robot, load):
    with pytest.raises(ValueError, match=f'needs a target that provides .*but "{load.target}"'):
        robot.gravity(robot.neutral(), [load])


def test_items_may_be_added_before_the_tree_is_whole():
    def build(is_early):
        model = kg.Model("order", joint_order=["b", "a"])
        steps = [
            lambda: model.add(kg.MarkerBodyPosition(kg.GROUND, name="anchor")),
            lambda: [rigs.body(model, name) for name in ("one", "two")],
            lambda: model.add(
                kg.SpringDamper("anchor", kg.MarkerBodyPosition("two", show=np.True_))
            ),
            lambda: model.add_joint("a", "revolute", kg.GROUND, "one"),
            lambda: model.add(kg.MarkerNodeCoordinate("a")),
            lambda: model.add_joint("b", "revolute", "one", "two"),
        ]
        for i in range(6) if is_early else (1, 3, 5, 0, 2, 4):
            steps[i]()
        return model.fingerprint

    assert build(True) == build(False)


@pytest.mark.parametrize("kind", [CablePoint, MeshPoint])
def test_released_pickles_find_material_points(kind):
    assert pickle.loads(f"ckinegen.model.sites\n{kind.__name__}\n.".encode()) is kind


def test_the_table_in_the_docs_is_current():
    table = marker_table(getattr(kg, name) for name in kg.__all__)
    assert table in (ROOT / "docs/markers.md").read_text("utf-8"), f"it should read\n{table}"
