"""`for_casadi`: its expressions against the NumPy reference and `Robot`, and what it refuses."""

import sys

import mujoco
import numpy as np
import pytest

import kinegen as kg
from kinegen.derive.dynamics.forward_dynamics import forward_dynamics
from kinegen.derive.tree.tree import Tree
from kinegen.program.count import operation_count
from kinegen.reference import contacts, differences
from kinegen.reference.flexible import FlexibleReference
from kinegen.reference.soft import steps
from support import calls, flexible_rigs, legged, linkages, rigs
from support.driven_rigs import restless
from support.extras import optional
from support.peers import assert_close
from support.project import ARM, HOPPER, run_python

ca = optional("casadi")
SX, MX = ca.SX, ca.MX
CORNERS, SOLE = [1, 1, 1, 1, 0, 0], [0, 0, 0, 0, 1, 1]


def both(model):
    return kg.for_casadi(model), FlexibleReference(model)


@pytest.fixture(scope="module")
def free_hopper():
    return kg.for_casadi(kg.Model.from_urdf(HOPPER, floating_base=True))


@pytest.fixture(scope="module")
def symbolic_arm():
    return both(kg.Model.from_urdf(ARM, variable_inertia=["tool"]))


@pytest.fixture(scope="module")
def everything():
    return both(rigs.everything())


@pytest.fixture(scope="module")
def leg():
    return both(legged.one_leg())


def evaluated(expression_of, *values, kind=SX):
    """The results as arrays, by way of symbols and a function of them."""
    symbols = [kind.sym("x", np.size(value)) for value in values]
    results = expression_of(*symbols)
    listed = list(results) if isinstance(results, tuple | list) else [results]
    assert all(type(result) is kind for result in listed)
    arrays = [x.full() for x in ca.Function("f", symbols, listed).call(list(map(ca.DM, values)))]
    arrays = [x[:, 0] if x.shape[1] == 1 else x for x in arrays]
    return arrays if isinstance(results, tuple | list) else arrays[0]


def assert_all_close(actual, expected, tolerance=1e-9):
    for found, wanted in zip(actual, expected, strict=True):
        assert_close(np.squeeze(found), np.squeeze(wanted), tolerance)


def random_state(robot, rng):
    G = robot.generalized_count
    q = robot.integrate(robot.neutral(), rng.uniform(-0.7, 0.7, G)).full()[:, 0]
    return q, *rng.normal(size=(2, G))


@calls.every_method
def test_each_method_is_that_of_the_robot(method, hopper, free_hopper, rng):
    given = calls.states(hopper, method, rng)
    target = {"target": "foot"} if "target" in calls.SIGNATURES[method] else {}

    def call(*arrays):
        return getattr(free_hopper, method)(**dict(zip(given, arrays, strict=True)), **target)

    expected = np.squeeze(calls.call(hopper, method, given))
    for kind in SX, MX:
        assert_close(np.squeeze(evaluated(call, *given.values(), kind=kind)), expected)
    assert_close(np.squeeze(np.array(call(*given.values()))), expected)


def test_it_describes_the_model_as_the_robot_does(hopper, free_hopper):
    for name in "position_count", "generalized_count", "joint_names", "link_names", "total_mass":
        assert getattr(free_hopper, name) == pytest.approx(getattr(hopper, name))
    assert_close(free_hopper.neutral(), hopper.neutral())
    assert np.array_equal(free_hopper.upper_limits, hopper.upper_limits)
    assert free_hopper.link_id("foot") == hopper.link_id("foot")


def test_gravity_the_base_and_a_tool(arm, rng):
    robot, pose = kg.for_casadi(ARM), kg.Pose((0.1, 0.2, 0.3), (0.1, 0.2, 0.3, 0.9))
    q, qd, _ = random_state(robot, rng)
    robot.gravity(q)
    for either in robot, arm:
        either.set_gravity((1, 2, -3))
        either.set_base_frame(pose)
    assert_close(evaluated(robot.gravity, q), arm.gravity(q))
    found = evaluated(lambda q, qd: robot.control_terms(q, qd, "tool", tool=pose), q, qd)
    assert_all_close(found, arm.control_terms(q, qd, "tool", tool=pose))


def test_a_list_of_targets_gives_a_list_of_poses(hopper, free_hopper, rng):
    q, targets = hopper.random_configuration(rng), ["foot", 0]
    found = free_hopper.forward_kinematics(q, targets)
    assert_close([x.full() for x in found], hopper.forward_kinematics(q, targets), 1e-14)


def test_whole_body_terms(hopper, free_hopper, rng):
    q, qd, _ = random_state(free_hopper, rng)
    found, expected = (x.whole_body_terms(q, qd, ["foot", 0]) for x in (free_hopper, hopper))
    assert found._fields == expected._fields
    assert_all_close(map(np.array, found), expected)


def test_items_and_every_kind_of_load_with_symbols(everything, rng):
    robot, reference = everything
    (q, qd, forces), (f, t), aux = random_state(robot, rng), rng.normal(size=(2, 3)), (0.2, 0.7)

    def loads(f, t):
        return [
            kg.Load("lower", t, f),
            kg.Force("tip", f, body_fixed=True, point=(0.1, 0.2, 0.3)),
            kg.Force("ball", [f[2], 0, 1]),
            kg.Torque("hull", t),
            kg.Torque("free", (1, 2, 3), body_fixed=True),
            kg.MassLoad("mass", f),
            kg.CoordinateForce("gap", t[0]),
            kg.CoordinateForce("pressure", t[1]),
        ]

    def call(q, qd, forces, f, t, aux):
        options = {"aux": aux, "parameters": {"stiffness": 30}}
        return robot.step(q, qd, forces, 0.01, loads(f, t), method="semi_implicit_euler", **options)

    changed = reference.with_aux(np.array(aux)).with_parameters(np.array([30.0]))
    inputs = q, qd, forces, np.array([0.01])
    expected = steps.step(changed, "semi_implicit_euler", *inputs, loads=loads(f, t))
    for kind in SX, MX:
        assert_all_close(evaluated(call, q, qd, forces, f, t, aux, kind=kind), expected)


@pytest.mark.parametrize("name", ["tip", "ball", "twist", "pose", "mass"])
def test_markers(name, everything, rng):
    robot, reference = everything
    q, qd, _ = random_state(robot, rng)
    found, expected = vars(robot.marker(name, q, qd)), reference.marker(name, q, qd)
    assert found
    assert_all_close(map(ca.DM.full, found.values()), (expected[quantity] for quantity in found))


def test_a_link_as_a_marker(hopper, free_hopper, rng):
    state = random_state(free_hopper, rng)[:2]
    found, expected = (vars(robot.marker("foot", *state)) for robot in (free_hopper, hopper))
    assert list(found) == list(expected)
    assert_all_close(map(ca.DM.full, found.values()), expected.values())


def test_a_step_of_symbolic_length_and_the_right_hand_side(hopper, free_hopper, rng):
    q, qd, forces = random_state(free_hopper, rng)
    found = evaluated(free_hopper.step, q, qd, forces, 0.02)
    assert_all_close(found, hopper.step(q, qd, forces, 0.02))
    y = np.concatenate([q, qd])
    found = evaluated(lambda y, u: free_hopper.right_hand_side(u)(0, y), y, forces)
    assert_close(found, hopper.right_hand_side(forces)(0, y))


@pytest.mark.parametrize("integrator", ["Euler", "implicitfast", "RK4"])
def test_an_mjcf_model_steps_unless_it_has_soft_constraints(integrator):
    text = f"""<mujoco><option integrator="{integrator}" timestep="0.01"/><worldbody><body>
    <joint name="j" axis="0 1 0" damping="0.5"/><geom size="0.1" pos="0.3 0 0"/></body></worldbody>
    <actuator><position joint="j" kp="20" kv="2"/></actuator></mujoco>"""
    robot, peer = kg.for_casadi(kg.Model.from_mjcf(text)), mujoco.MjModel.from_xml_string(text)
    data = mujoco.MjData(peer)
    data.qpos, data.qvel, data.ctrl = 0.2, -1, 0.7
    mujoco.mj_step(peer, data)
    found = evaluated(lambda u: robot.step([0.2], [-1], None, robot.timestep, controls=u), 0.7)
    assert_all_close(found, (data.qpos, data.qvel))
    limited = kg.Model.from_mjcf(text.replace("damping", 'range="-9 9" damping'))
    with pytest.raises(kg.ModelError, match="joint limits it iterates"):
        kg.for_casadi(limited).step([0], [0], None, 0.01)


def test_time_and_constraints(rng):
    robot, reference = both(restless())
    q, qd, forces = random_state(robot, rng)
    now = reference.with_time(0.7)
    found = evaluated(lambda q, t: robot.forward_dynamics(q, qd, forces, time=t), q, 0.7)
    assert_close(found, now.forward_dynamics(q, qd, forces), 1e-6)
    expected = now.constraint_equations(q, qd)[:5]
    assert_all_close(map(ca.DM.full, robot.constraints(q, qd, time=0.7)), expected, 1e-6)


def test_a_cable(rng):
    robot, reference = both(flexible_rigs.cantilever(2))
    q, qd, forces = rng.normal(size=(3, robot.generalized_count)) * 1e-2
    q += robot.neutral()
    found = evaluated(robot.forward_dynamics, q, qd, forces)
    assert_close(found, reference.forward_dynamics(q, qd, forces))
    with pytest.raises(ValueError, match=r"implicit step.*method="):
        robot.step(q, qd, forces, 1e-3)


@pytest.mark.parametrize("active", [SOLE, CORNERS], ids=["sole", "redundant"])
def test_contacts_and_their_gradients(active, leg, rng):
    robot, reference = leg
    (q, qd, forces), flags = random_state(robot, rng), np.array(active, float)
    found = evaluated(lambda *state: robot.contact_dynamics(*state, active), q, qd, forces)
    assert_all_close(found, contacts.contact_dynamics(reference, q, qd, forces, flags), 1e-6)

    def lift(dq):
        return robot.impact(robot.integrate(q, dq), qd, active, 0.5)[0][5]

    def expected(dq):
        return contacts.impact(reference, reference.integrate(q, dq), qd, flags, 0.5)[0][5]

    found = evaluated(lambda dq: ca.gradient(lift(dq), dq), np.zeros(len(qd)))
    assert_close(found, differences.jacobian(expected, len(qd)), 1e-6)


def test_contacts_that_symbols_switch(rng):
    model = kg.Model.from_urdf(HOPPER, floating_base=True)
    model.add(kg.RigidContact("foot"))
    robot, reference = both(model)
    state = random_state(robot, rng)
    for flag in np.eye(2)[:, :1]:
        found = evaluated(robot.contact_dynamics, *state, flag, kind=MX)
        assert_all_close(found, contacts.contact_dynamics(reference, *state, flag), 1e-6)
    assert np.isnan(evaluated(robot.contact_dynamics, *state, 2)[0]).all()
    with pytest.raises(ValueError, match="boolean for each contact"):
        robot.contact_dynamics(*state, [2])
    with pytest.raises(ValueError, match="restitution"):
        robot.impact(*state[:2], [True], 1.5)


def test_a_redundant_loop_and_its_step():
    robot, reference = both(rigs.four_bar())
    q, qd = reference.project_state(np.array([0.1, -0.1, 0.05]), np.ones(3))
    forces = np.array([0.3, 0, 0])
    found = evaluated(robot.forward_dynamics, q, qd, forces)
    assert_close(found, reference.forward_dynamics(q, qd, forces), 1e-6)
    found = evaluated(robot.constraint_forces, q, qd, forces)
    assert_all_close(found, reference.constraint_forces(q, qd, forces), 1e-6)
    with pytest.raises(kg.ModelError, match=r"the constraints.*iterates.*forward_dynamics"):
        robot.step(SX.sym("q", 3), qd, forces, 0.01)


def test_a_singular_position_is_nan_unless_it_is_asked_for():
    """Nearly flat, it still moves 1 kg at 0.4 m, and two rods about their ends."""
    model, flat = linkages.parallelogram(), (np.pi / 2 - 1e-4) * linkages.SWING
    accelerations = []
    for singular in False, True:
        robot = kg.for_casadi(model, singular=singular)
        robot.set_gravity((0, 0, 0))
        accelerations.append(evaluated(robot.forward_dynamics, flat, linkages.SWING, [1, 0, 0]))
    assert np.isnan(accelerations[0]).all()
    assert_close(accelerations[1], linkages.SWING / (0.4**2 * (1 + 2 / 3)), 1e-5)


def test_a_singular_mass_matrix_is_nan_also_in_the_derivatives():
    model = kg.Model()
    model.add_joint("turn", "revolute", kg.GROUND, model.add_link("hub"), axis=rigs.Z)
    model.add_joint("reach", "prismatic", "hub", model.add_link("bob", mass=2))
    robot = kg.for_casadi(model)

    def call(q, forces):
        qdd = robot.forward_dynamics(q, [0, 0], forces)
        return qdd, ca.jacobian(qdd, forces)[1, 1]

    assert_all_close(evaluated(call, [0, 0.5], [1, 1]), ([2, 0.5], 0.5))
    assert all(np.isnan(x).all() for x in evaluated(call, [0, 0], [1, 1]))


def test_derivatives_by_a_parameter_and_of_the_second_order(symbolic_arm, rng):
    robot, reference = symbolic_arm
    q, qd, forces = random_state(robot, rng)
    x, others = np.append(q, 1.3), list(robot.parameters.values())[1:]

    def call(x):
        qdd = robot.forward_dynamics(x[:3], qd, forces, parameters={"tool.mass": x[3]})
        return ca.hessian(qdd[1], x)

    def expected(dx):
        heavier = reference.with_parameters(np.array([(x + dx)[3], *others]))
        return heavier.forward_dynamics((x + dx)[:3], qd, forces)[1]

    hessian, gradient = evaluated(call, x, kind=MX)
    assert_close(gradient, differences.jacobian(expected, 4), 1e-7)
    a, b = rng.normal(size=(2, 4))
    across = differences.slope(lambda s: differences.slope(lambda t: expected(s * a + t * b)))
    assert_close(a @ hessian @ b, across, 1e-5)


def test_a_gradient_is_that_of_the_normalised_quaternion(everything, rng):
    robot, _ = everything
    q, part = random_state(robot, rng)[0], slice(6, 10)

    def call(q):
        total = ca.sum1(robot.marker("pose", q).coordinates)
        return total, ca.gradient(total, q)

    (value, gradient), longer = evaluated(call, q), q.copy()
    longer[part] *= 2
    assert np.abs(gradient[part]).max() > 0.1 and abs(gradient[part] @ q[part]) < 1e-12
    assert_close(evaluated(call, longer)[0], value)


def test_the_expressions_are_as_short_as_our_kernels():
    robot, symbols = kg.for_casadi(ARM), [SX.sym("x", 3) for _ in range(3)]
    nodes = ca.n_nodes(robot.forward_dynamics(*symbols))
    ours = operation_count(forward_dynamics.program(Tree(kg.Model.from_urdf(ARM))))
    assert nodes < 1.3 * ours  # Symbols, constants and negations are nodes too.


def test_it_needs_no_compiler_and_leaves_the_cache_alone(tmp_path):
    code = f"import kinegen; print(kinegen.for_casadi({str(ARM)!r}).total_mass)"
    mass = run_python("-c", code, CC="no-compiler", PATH="", KINEGEN_CACHE=tmp_path)
    assert float(mass) == pytest.approx(sum(link.mass for link in kg.Model.from_urdf(ARM).links))
    assert not any(tmp_path.iterdir())


def test_a_later_change_of_the_model_does_not_reach_it():
    model = kg.Model.from_urdf(ARM)
    robot = kg.for_casadi(model)
    model.add(kg.Force("tool", (0, 0, 100)))
    q = [0.1, 0.2, 0.3]
    assert_close(robot.gravity(q).full(), kg.for_casadi(ARM).gravity(q).full())


Q = SX.sym("q", 3)
REFUSALS = [
    (lambda r: r.gravity(SX.sym("q", 4)), ValueError, r"q must be a vector of 3.*\(4, 1\)"),
    (lambda r: r.gravity(MX.sym("q", 3, 5)), ValueError, "For a batch.*map"),
    (lambda r: r.gravity(np.zeros((5, 3))), ValueError, "For a batch.*map"),
    (lambda r: r.gravity(0.5), ValueError, "q must be a vector of 3"),
    (lambda r: r.gravity([Q, 0, 0]), ValueError, "each entry of q must be one number"),
    (lambda r: r.gravity([0, np.nan, 0]), ValueError, "q must be finite"),
    (lambda r: r.gravity("abc"), TypeError, "q must hold real numbers"),
    (lambda r: r.gravity(None), TypeError, "q must be an array"),
    (lambda r: r.kinetic_energy(Q, MX.sym("qd", 3)), TypeError, "mix SX and MX"),
    (lambda r: r.gravity(Q, kg.Force("tool", Q[:2])), ValueError, r"loads\[0\] must be a vector"),
    (lambda r: r.gravity(Q, kg.Force("tool", np.ones((2, 3)))), ValueError, "For a batch"),
    (lambda r: r.gravity(Q, kg.CoordinateForce("tool", Q[0])), ValueError, "provides coordinate"),
    (lambda r: r.gravity(Q, Q), TypeError, "list of loads"),
    (lambda r: r.gravity(Q, [Q]), TypeError, "Load, Force, Torque"),
    (lambda r: r.gravity(Q, out=np.zeros(3)), TypeError, "out"),
    (lambda r: r.gravity(Q, at=("tool", None)), TypeError, "at"),
    (lambda r: r.gravity(Q, aux=[1]), ValueError, "aux must be a vector of 0"),
    (lambda r: r.gravity(Q, time=Q), ValueError, "time must be one number"),
    (lambda r: r.gravity(Q, parameters={"tool.mas": 1}), ValueError, 'Did you mean "tool.mass"'),
    (lambda r: r.gravity(Q, parameters={"tool.mass": -1}), ValueError, "cannot be negative"),
    (lambda r: r.gravity(Q, parameters={"tool.mass": Q}), ValueError, "must be one number"),
    (lambda r: r.gravity(Q, parameters=Q), TypeError, "dict by name"),
    (lambda r: r.jacobian(Q, "tol"), ValueError, 'Did you mean "tool"'),
    (lambda r: r.jacobian(Q, "tool", tool=SX.eye(4)), TypeError, "Pose of numbers"),
    (lambda r: r.whole_body_terms(Q, Q, "tool"), TypeError, "list of names"),
    (lambda r: r.step(Q, Q, Q, 0.1, method="euler"), ValueError, "no method"),
    (lambda r: r.step(Q, Q, Q, 0.1, controls=Q), ValueError, "no actuators"),
    (lambda r: r.impact(Q, Q, [1]), ValueError, "no rigid contacts"),
    (lambda r: r.inverse_kinematics, AttributeError, "iterates.*IPOPT"),
    (lambda r: r.step_derivatives, AttributeError, "casadi.jacobian"),
    (lambda r: r.simulate, AttributeError, "mapaccum"),
    (lambda r: kg.Force("tool", (0, 0, 1), point=Q), ValueError, "point must be"),
    (lambda r: kg.Model.from_urdf(ARM).add(kg.Force("tool", Q)), TypeError, "for_casadi"),
]


@pytest.mark.parametrize(("call", "error", "message"), REFUSALS)
def test_refusals(call, error, message, symbolic_arm):
    with pytest.raises(error, match=message):
        call(symbolic_arm[0])


def test_a_robot_refuses_a_load_of_symbols(arm):
    with pytest.raises(TypeError, match="for_casadi"):
        arm.gravity([0, 0, 0], kg.Force("tool", [Q[0], 0, 0]))
    with pytest.raises(TypeError, match="expected a Model"):
        kg.for_casadi(arm)


def test_without_casadi_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "casadi", None)
    with pytest.raises(ImportError, match='extra "casadi": pip install casadi'):
        kg.for_casadi(ARM)
