import pickle

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose

import kinegen as kg
from kinegen_runtime.loader import load_robot
from support import driven_rigs, rigs, traced
from support.extras import optional
from support.project import ARM

jax = optional("jax")
jnp = jax.numpy


@pytest.fixture(autouse=True)
def doubles():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="module")
def robot():
    return traced.laden_arm()


def test_methods_give_what_the_robot_does(hopper, rng):
    hopper.set_gravity((1, 0, -5))
    bound, (q, qd) = kg.for_jax(hopper), rigs.state(hopper, rng, (2,))
    tool = kg.Pose((0.1, 0.2, 0), (1, 2, 3, 4))
    loads = [
        kg.Force("foot", rng.normal(size=(3, 1, 3)), point=(0.1, 0, 0)),
        kg.Torque("shin", (1, 2, 3), body_fixed=True),
        kg.Load("thigh", (1, 0, 2), (3, 4, 0)),
        kg.MassLoad("body", (0, 1, 0)),
    ]

    def results(own):
        return [
            own.integrate(q, qd[0]),
            own.difference(q[0], q),
            own.forward_kinematics(q, "foot", tool=tool),
            own.forward_kinematics_all(q),
            own.forward_kinematics(q, ["foot", 0]),
            own.forward_velocity_kinematics(q, qd, own.link_id("shin")),
            own.forward_acceleration_kinematics(q, qd, -qd, "foot"),
            own.jacobian(q, "foot"),
            own.jacobian_derivative(q, qd, "foot", tool=tool),
            own.mass_matrix(q),
            own.coriolis_matrix(q, qd),
            own.velocity_product_forces(q, qd),
            own.gravity(q, loads[1]),
            own.passive_forces(q, qd),
            own.inverse_dynamics(q, qd, -qd, loads),
            own.forward_dynamics(q, qd, -qd, loads),
            *own.control_terms(q, qd, "foot", loads),
            *own.whole_body_terms(q, qd, ["foot", "body"], loads),
            own.center_of_mass(q),
            own.center_of_mass_jacobian(q),
            own.centroidal_momentum_matrix(q),
            own.kinetic_energy(q, qd),
            own.potential_energy(q),
            *own.step(q, qd, None, [0.01, 0.02], loads),
            *own.step(q, qd, -qd, 0.01, method="semi_implicit_euler"),
            own.neutral(),
        ]

    for actual, expected in zip(jax.jit(lambda: results(bound))(), results(hopper), strict=True):
        assert_allclose(actual, np.asarray(expected), rtol=1e-12, atol=1e-12, strict=True)


def test_time_first_order_states_and_constraints():
    robot = kg.build(driven_rigs.shaken())
    q, qd = robot.assemble([0, 0.1], [0, 0.3], time=0.4)

    def cost(own, aux, time):
        loads = kg.CoordinateForce("mass_travel", 3 * time)
        slip = own.constraints(q, time=time).velocity_residual
        return (own.aux_rates(q, qd, loads, aux=aux, time=time) + slip).sum()

    bound, arguments = kg.for_jax(robot), (np.array([0.7]), 0.4)
    found = jax.jit(jax.grad(lambda *x: cost(bound, *x), (0, 1)))(*arguments)
    assert_allclose(
        np.hstack(found),
        np.hstack(traced.slopes(lambda *x: cost(robot, *x), *arguments)),
        rtol=1e-7,
    )
    actual, expected = (own.step(q, qd, None, 0.01, aux=[2], time=0.4) for own in (bound, robot))
    assert_allclose(np.hstack(actual), np.hstack(expected))
    assert bound.marker("mass_travel", q).coordinates == 0.1


def test_gradients_through_a_scan_by_everything(robot, rng):
    bound, (q, qd) = kg.for_jax(robot), rigs.state(robot, rng, (2,))
    arguments = q, qd[0], rng.normal(size=(5, 3)), 0.01, np.array([1.0, 2, 3]), np.array([0.5, 2])

    def cost(q, qd, table, dt, push, masses):
        def rollout(q, mass):
            def step(state, forces):
                loads, parameters = [kg.Force("tool", push)], {"tool.mass": mass}
                return bound.step(*state, forces, dt, loads, parameters=parameters), None

            return jax.lax.scan(step, (q, qd), table)[0][0]

        return jnp.sum(jax.vmap(rollout)(q, masses) ** 2)

    def plain(q, qd, table, dt, push, masses):
        own = robot.fork()
        own.set_parameters({"tool.mass": masses})
        for forces in table:
            q, qd = own.step(q, qd, forces, dt, [kg.Force("tool", push)])
        return np.sum(q**2)

    found = jax.jit(jax.grad(cost, range(6)))(*arguments)
    for actual, expected in zip(found, traced.slopes(plain, *arguments), strict=True):
        assert_allclose(actual, expected, rtol=1e-6, atol=1e-8, strict=True)


def test_a_step_with_contact_by_its_controls(unoptimised):
    robot, (q, qd, controls) = traced.puck()

    def cost(own, q, qd, controls):
        return own.step(q, qd, None, robot.timestep, controls=controls)[1] @ np.array([1, 2, 3.0])

    found = jax.grad(lambda *x: cost(kg.for_jax(robot), *x), (0, 1, 2))(q, qd, controls)
    expected = traced.slopes(lambda *x: cost(robot, *x), q, qd, controls, step=1e-7)
    assert abs(expected[0][1]) > 1  # The ground pushes back.
    assert_allclose(np.hstack(found), np.hstack(expected), rtol=1e-6, atol=1e-7)


def test_vmap_makes_one_call_without_python(robot, rng):
    bound, (q, qd) = kg.for_jax(robot), rng.normal(size=(2, 20, 3))
    inner = jax.vmap(lambda q, qd: bound.inverse_dynamics(q, qd, jnp.eye(3)), (1, None))
    nested = jax.jit(jax.vmap(inner, (None, 0)))
    text = nested.lower(q.T, qd).as_text()
    assert text.count("custom_call") == 1 and "callback" not in text and "while" not in text
    expected = robot.inverse_dynamics(q[:, None], qd[:, None, None], np.eye(3))
    assert_allclose(nested(q.T, qd), expected, rtol=1e-12)
    assert nested(q.T, qd[:0]).shape == (0, 20, 3, 3)


@pytest.mark.parametrize("has_doubles", [False, True])
def test_float32(robot, has_doubles):
    q = np.float32([0.3, -0.5, 0.8])
    expected = traced.slopes(lambda x: robot.step(x, q, q, 0.01)[1].sum(), np.float64(q))[0]
    with jax.enable_x64(has_doubles):
        cost = jax.value_and_grad(lambda x, dt: kg.for_jax(robot).step(x, q, q, dt)[1].sum())
        value, found = jax.jit(cost)(q, 0.01)
    assert value.dtype == found.dtype == np.float32
    assert_allclose(found, expected, rtol=1e-5, atol=1e-7)


def test_only_the_rows_that_fail_are_nan(robot):
    bound, q, masses = kg.for_jax(robot), np.ones((19, 3)), np.ones(19)
    q[3, 1], masses[17] = np.inf, -1

    def cost(q, mass):
        return bound.step(q, q, None, 0.01, parameters={"tool.mass": mass})[1].sum()

    for found in jax.tree.leaves(jax.jit(jax.vmap(jax.value_and_grad(cost, (0, 1))))(q, masses)):
        assert np.isnan(found[np.array([3, 17])]).all()
        assert np.isfinite(np.delete(found, [3, 17], axis=0)).all()
    assert np.isnan(cost(q[0], -1.0)) and np.isnan(jax.grad(cost)(q[0], -1.0)).all()


def test_a_robot_with_parameters_by_row(robot):
    own, q = robot.fork(), np.ones(3)
    own.set_parameters({"tool.mass": [1, 2], "tool.com.x": [0.1, 0.2]})
    bound = pickle.loads(pickle.dumps(kg.for_jax(own)))
    own.set_parameters({"tool.com.x": 0.3})
    assert_allclose(bound.gravity(q, parameters={"tool.com.x": 0.3}), own.gravity(q), rtol=1e-12)


def test_derivatives_that_it_lacks_are_errors(robot):
    def cost(q):
        return kg.for_jax(robot).step(q, q, None, 0.01)[1].sum()

    for second in jax.hessian(cost), jax.jacrev(jax.grad(cost)):
        with pytest.raises((NotImplementedError, TypeError), match=r"only first|forward-mode"):
            second(jnp.ones(3))
    with pytest.raises(TypeError, match="forward-mode"):
        jax.jacfwd(cost)(jnp.ones(3))


def test_a_package_without_gradients_names_the_feature(robot, tmp_path, unoptimised):
    bound = kg.for_jax(load_robot(kg.generate(ARM, tmp_path, functions=["kinetic_energy"])))
    assert_allclose(
        bound.kinetic_energy([1, 2, 3], [1, 0, 0]), robot.kinetic_energy([1, 2, 3], [1, 0, 0])
    )
    with pytest.raises(kg.BuildError, match=r'features=\["gradients"\]'):
        jax.grad(bound.kinetic_energy)(jnp.ones(3), jnp.ones(3))
    assert jax.grad(kg.for_jax(robot).kinetic_energy)(jnp.ones(3), jnp.ones(3))[0] == pytest.approx(
        0
    )


def test_wrong_arguments(robot):
    bound, q = kg.for_jax(robot), jnp.ones(3)
    for error, message, call in [
        (ValueError, r"qd must have 3 entries.*\(4,\)", lambda: bound.step(q, jnp.ones(4), q, 1)),
        (
            ValueError,
            "do not broadcast: dq has",
            lambda: bound.integrate(jnp.eye(3), jnp.ones((2, 3))),
        ),
        (
            TypeError,
            "q must hold float32 or float64, not int",
            lambda: bound.gravity(jnp.arange(3)),
        ),
        (TypeError, "not bfloat16", lambda: bound.gravity(q.astype(jnp.bfloat16))),
        (TypeError, "q must", lambda: bound.gravity(None)),
        (ValueError, 'Did you mean "tool"', lambda: bound.jacobian(q, "tol")),
        (
            ValueError,
            'Did you mean "tool.mass"',
            lambda: bound.gravity(q, parameters={"tool.mas": 1}),
        ),
        (ValueError, "has no rigid contacts", lambda: bound.impact(q, q, [True])),
        (ValueError, "no actuators", lambda: bound.step(q, q, q, 1, controls=q)),
        (ValueError, "only explicit steps", lambda: bound.step(q, q, q, 1, method="implicit")),
        (
            ValueError,
            r"loads\[0\] must have 3",
            lambda: jax.jit(lambda x: bound.gravity(q, kg.Force("tool", x)))(q[:2]),
        ),
        (TypeError, "list of loads", lambda: bound.gravity(q, robot.load_buffer())),
        (TypeError, "not written in place", lambda: bound.gravity(q, out=q)),
        (AttributeError, "repeat step", lambda: bound.simulate),
        (TypeError, "expected a Robot", lambda: kg.for_jax("arm.urdf")),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_a_gradient_does_not_depend_on_those_taken_before(robot, rng):
    bound, arguments = kg.for_jax(robot), tuple(rng.normal(size=(3, 3)))

    def cost(q, qd, qdd):
        return bound.inverse_dynamics(q, qd, qdd) @ jnp.arange(1.0, 4)

    def in_parts(*x):
        """Three calls in one loss, each differentiated by one argument."""
        held = jax.lax.stop_gradient(x)
        return sum(cost(*held[:i], x[i], *held[i + 1 :]) for i in range(3))

    jitted = jax.jit(cost)
    transforms = {
        "plain": cost,
        "jit": jitted,
        "in parts": in_parts,
        "cond": lambda *x: jax.lax.cond(True, cost, cost, *x),
        "vmap of jit": lambda q, *x: jax.vmap(jitted, (0, None, None))(q[None], *x)[0],
        "scan": lambda *x: jax.lax.scan(lambda s, _: (s + jitted(*x) / 2, None), 0.0, length=2)[0],
        "checkpoint": jax.checkpoint(jitted),
    }
    expected = traced.slopes(lambda *x: robot.inverse_dynamics(*x) @ np.arange(1, 4), *arguments)
    for name, by in traced.gradient_requests(rng, transforms, 2):
        found = jax.grad(transforms[name], by)(*arguments)
        assert_allclose(found, [expected[i] for i in by], atol=1e-7, err_msg=f"{name} by {by}")


def test_an_infinite_slope_by_one_argument_leaves_the_others_right():
    model = kg.Model("cart", gravity=(0, 0, 0))
    model.add_joint("rail", "prismatic", kg.GROUND, model.add_link("cart", mass=2))
    ends = [model.add(kg.MarkerNodeCoordinate(node)) for node in (kg.GROUND, "rail")]
    length, time = sp.symbols("length time")
    model.add(kg.ForceLaw(*ends, 30 * length + sp.sqrt(time)))
    bound = kg.for_jax(kg.build(model))

    def qdd(q, time):
        return bound.forward_dynamics(q, [0.0], [0.0], time=time)[0]

    assert jax.grad(qdd)(jnp.ones(1), 0.0) == pytest.approx(-15)
    assert np.isnan(jax.grad(qdd, 1)(jnp.ones(1), 0.0))
