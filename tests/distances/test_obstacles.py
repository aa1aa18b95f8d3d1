"""Obstacles that move or grow at run time, and the queries within a user's function."""

import numpy as np
import pytest
import sympy as sp

import kinegen as kg
from support.extras import optional
from support.shape_zoo import CART, free_body, poses

Q = poses(6, spread=0.25)


def intrusion(robot, q):
    return 0.2 * sp.ones(2, 1) - robot.distances(q, 0.2).distance


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    (path := tmp_path_factory.mktemp("cart") / "cart.xml").write_text(CART)
    model, radius = kg.Model.from_mjcf(path), kg.Parameter("radius", 0.1)
    model.add(kg.Shape(kg.GROUND, "sphere", radius, (kg.Parameter("x", 0.3), 0, 0)))
    model.add(kg.Function(intrusion))
    return model


@pytest.fixture(scope="module")
def robot(model):
    return kg.build(model)


def test_parameters_and_mocap_poses_move_obstacles(robot):
    mocap = np.array([[[0, y, 0, 0, 0, 0, 1.0]] for y in (0.17, 0.15)])
    each = robot.distances(
        robot.neutral(), mocap=mocap, parameters={"x": 0.4, "radius": [0.2, 0.5]}
    )
    assert [robot.shape_names[i] for i in each.pair[0, 0]] == ["cart", "crate"]
    np.testing.assert_allclose(each.distance, [[0.01, 0.15], [-0.01, -0.15]], rtol=0, atol=1e-12)


def test_in_a_function_the_derivative_of_a_distance_is_its_gradient(robot):
    each, f = robot.distances(Q, 0.2), robot.function("intrusion")
    assert 0 < np.count_nonzero(each.distance < 0.2) < each.distance.size
    np.testing.assert_allclose(f(Q), 0.2 - each.distance, rtol=0, atol=1e-14)
    np.testing.assert_allclose(f.derivatives(Q)[0], -each.gradient, rtol=0, atol=1e-14)


def test_what_cannot_take_the_parameters_refuses(robot, model):
    q, ground = robot.neutral(), kg.GROUND
    for call in robot.static_equilibrium, robot.shape_contacts, lambda q: robot.advance(q, None):
        with pytest.raises(ValueError, match="shapes whose size has parameters"):
            call(q)
    with pytest.raises(ValueError, match='"radius" is a shape\'s size, and cannot be negative'):
        robot.distance(q, parameters={"radius": -0.1})
    with pytest.raises(kg.ModelError, match="positive radius"):
        free_body().add(kg.Shape(ground, "sphere", kg.Parameter("r", 0)))
    with pytest.raises(kg.ModelError, match="cannot vary in time"):
        kg.Shape(ground, "sphere", 0.1, (sp.Symbol("time"), 0, 0))
    with pytest.raises(kg.ModelError, match="height field cannot have parameters"):
        size = 1, 1, kg.Parameter("base", 1)
        free_body().add(kg.Shape(ground, "height_field", size, heights=np.ones((2, 2))))
    if optional("casadi"):
        with pytest.raises(kg.ModelError, match="distance has no CasADi form"):
            kg.for_casadi(model).distance(q)
        with pytest.raises(kg.ModelError, match="function has no CasADi form"):
            kg.for_casadi(model).function("intrusion")(q)
