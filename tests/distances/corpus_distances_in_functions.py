"""The queries within a user's function, and that function's derivatives."""

import numpy as np
import pytest
import sympy as sp

import kinegen as kg
from support.families import verify_families
from support.shape_zoo import CART, free_body, poses

Q = poses(6, spread=0.25)


def intrusion(robot, q):
    return 0.2 * sp.ones(2, 1) - robot.distances(q, 0.2).distance


def nearest(robot, q, x, cart):
    near = robot.distance(q, parameters={"x": x}, mocap=cart)
    return sp.Matrix([near.distance, near.gradient, near.points[0, :].T])


def if_free(robot, q):
    return sp.Piecewise((0, robot.collides(q, 0.15)), (robot.distance(q).distance, True))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    (path := tmp_path_factory.mktemp("cart") / "cart.xml").write_text(CART)
    model = kg.Model.from_mjcf(path)
    model.add(kg.Shape(kg.GROUND, "sphere", 0.1, (kg.Parameter("x", 0.3), 0, 0)))
    for function in (
        kg.Function(intrusion),
        kg.Function(nearest, x=(), cart=7),
        kg.Function(if_free),
    ):
        model.add(function)
    return model


def test_collides_is_a_condition(model):
    robot = kg.build(model)
    near, f = robot.distance(Q), robot.function("if_free")
    is_free = near.distance >= 0.15
    assert 0 < is_free.sum() < len(Q)
    np.testing.assert_allclose(f(Q), near.distance * is_free, rtol=0, atol=1e-14)
    np.testing.assert_allclose(f.derivatives(Q)[0], near.gradient * is_free[:, None], 0, 1e-14)


def test_derivatives_of_the_gradient_and_the_points_by_every_argument(model):
    robot, rng = kg.build(model), np.random.default_rng(0)
    f, x, cart = robot.function("nearest"), 0.2, np.array([0.1, 0.4, -0.1, 0.1, 0.2, 0.3, 0.9])
    near = robot.distance(Q, parameters={"x": x}, mocap=[cart])
    assert len(np.unique(near.pair, axis=0)) == 2
    expected = np.column_stack([near.distance, near.gradient, near.points[:, 0]])
    np.testing.assert_allclose(f(Q, x, cart), expected, rtol=0, atol=1e-14)
    dq, dx, dc = (rng.normal(0, 1e-6, shape) for shape in (6, (), 7))
    ahead, behind = (f(robot.integrate(Q, s * dq), x + s * dx, cart + s * dc) for s in (1, -1))
    by_q, by_x, by_cart = f.derivatives(Q, x, cart)
    np.testing.assert_allclose(by_q @ dq + by_x * dx + by_cart @ dc, (ahead - behind) / 2, 0, 1e-13)


def test_verify_passes(model):
    report = verify_families(model, {"function", "function_derivatives"})
    assert report.passed and len(report.checks) == 7, report


def test_an_obstacle_that_is_added_later_outdates_a_list_of_pairs():
    model = free_body()
    model.add(kg.Shape("body", "sphere", 0.1))
    model.add(kg.Shape(kg.GROUND, "sphere", 0.1))
    model.add(kg.Function(lambda robot, q: robot.distances(q).distance, name="each"))
    model.add(kg.Shape(kg.GROUND, "plane"))
    with pytest.raises(kg.ModelError, match="distances"):
        kg.build(model).function("each")(Q)
