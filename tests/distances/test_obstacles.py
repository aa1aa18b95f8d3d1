"""Obstacles that move or grow at run time, terrain, and the queries outside NumPy."""

import numpy as np
import pytest
import sympy as sp

import kinegen as kg
from support.exports import need, run, write
from support.extras import optional
from support.families import verify_families
from support.shape_zoo import CART, PEBBLE, free_body, poses

DEFAULTS = {"x": 0.3, "yaw": 0.2, "w": 0.9, "radius": 0.08, "length": 0.1}
CHANGED = {"x": 0.1, "yaw": -0.7, "w": 0.2, "radius": 0.11, "length": 0.04}
Q, MOCAP = poses(12, spread=0.25), np.array([[0.1, 0.4, -0.1, 0.1, 0.2, 0.3, 0.9]])


def obstacles(folder, x, yaw, w, radius, length):
    model = kg.Model.from_mjcf(write(folder / "cart.xml", CART))
    for kind, size, xyz, options in [
        ("cylinder", (radius, length), (x, 0, 0), {"rpy": (0.3, 0.4, yaw)}),
        ("capsule", (radius, 2 * length), (0, -0.4, x), {"quat_xyzw": (0.1, 0.5, 0, w)}),
        ("ellipsoid", (radius, 0.05, length), (0, 0, 0.4), {}),
        ("box", (length, 0.1, radius), (0.3, 0.3, -0.3), {}),
        ("hull", (), (-x, 0, -0.1), {"rpy": (yaw, 0, 0), "vertices": PEBBLE + 0.1}),
    ]:
        model.add(kg.Shape(kg.GROUND, kind, size, xyz, name=kind, **options))
    return model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    marked = {name: kg.Parameter(name, value) for name, value in DEFAULTS.items()}
    return obstacles(tmp_path_factory.mktemp("obstacles"), **marked)


@pytest.fixture(scope="module")
def robot(model):
    return kg.build(model)


def test_parameters_give_what_constants_do(robot, tmp_path):
    constant = kg.build(obstacles(tmp_path, **CHANGED)).distances(Q, 10.0)
    for found, expected in zip(robot.distances(Q, 10.0, parameters=CHANGED), constant, strict=True):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)
    least = constant.distance.min(axis=1)
    assert (robot.collides(Q, 0.1, parameters=CHANGED) == (least < 0.1)).all()


def test_mocap_bodies_count(robot):
    q, mocap = robot.neutral(), np.array([[[0, y, 0, 0, 0, 0, 1.0]] for y in (0.17, 0.15)])
    near = robot.distance(q, mocap=mocap)
    np.testing.assert_allclose(near.distance, [0.01, -0.01], atol=1e-12)
    assert {robot.shape_names[i] for i in near.pair.flat} == {"cart", "crate"}
    assert robot.collides(q, mocap=mocap).tolist() == [False, True]


def test_verify_passes_with_the_gradient(model):
    report = verify_families(model, {"collides", "distances", "distance_vjp"})
    assert report.passed and all(check.compared for check in report.checks), report


@pytest.mark.parametrize("library", ["jax", "torch"])
def test_gradients_of_every_result(robot, library):
    module, rng = optional(library), np.random.default_rng(0)
    weights = rng.normal(size=6), rng.normal(size=(2, 3))

    def cost(robot, q, mocap, numbers, as_array=np.asarray):
        named = dict(zip(DEFAULTS, numbers, strict=True))
        near = robot.distance(q, mocap=mocap, parameters=named)
        others = zip((near.gradient, near.points), map(as_array, weights), strict=True)
        return near.distance.sum() + sum((x * weight).sum() for x, weight in others)

    given = Q, MOCAP, np.array([*CHANGED.values()])
    if library == "jax":
        with module.enable_x64(True):
            bound = kg.for_jax(robot)
            slopes = module.jit(module.grad(lambda *x: cost(bound, *x), (0, 1, 2)))(*given)
            flags, pair = bound.collides(Q, 0.1), bound.distance(Q).pair
    else:
        bound, tensors = kg.for_torch(robot), [module.tensor(x, requires_grad=True) for x in given]
        slopes = module.autograd.grad(cost(bound, *tensors, module.tensor), tensors)
        flags, pair = bound.collides(tensors[0], 0.1), bound.distance(tensors[0]).pair
    for found, expected in (flags, robot.collides(Q, 0.1)), (pair, robot.distance(Q).pair):
        np.testing.assert_array_equal(np.asarray(found), expected, strict=True)
    for k, slope in enumerate(slopes):
        change = rng.normal(0, 1e-6, given[k].shape)
        ends = [cost(robot, *given[:k], given[k] + x, *given[k + 1 :]) for x in (change, -change)]
        assert np.sum(np.asarray(slope) * change) == pytest.approx(-np.diff(ends)[0] / 2, rel=1e-5)


def test_an_export_has_the_queries_and_no_solver(robot, model, tmp_path):
    need("cc")
    kg.export(model, tmp_path / "cart", name="cart", functions=["collides", "distance"])
    sources = [path for path in (tmp_path / "cart").rglob("*.c") if "test" not in path.name]
    assert not any("find_contacts" in path.read_text() for path in sources)
    main = f"""#include <stdio.h>
    #include "cart.h"
    int main(void) {{
        const double q[] = {{{", ".join(map(str, Q[0]))}}};
        double hit, distance, gradient[6], pair[2], points[6];
        if (cart_collides(NULL, q, 1.0, &hit)) return 1;
        if (cart_distance(NULL, q, &distance, gradient, pair, points)) return 1;
        printf("%g %.17g %.17g %d", hit, distance, gradient[5], CART_SHAPE_CRATE);
    }}"""
    include, program = f"-I{tmp_path / 'cart/include'}", tmp_path / "main"
    run("cc", include, write(tmp_path / "main.c", main), *sources, "-lm", "-o", program)
    near = robot.distance(Q[0])
    expected = 1, near.distance, near.gradient[5], robot.shape_names.index("crate")
    assert [*map(float, run(program).split())] == pytest.approx(expected, abs=1e-12)


def test_what_cannot_take_the_parameters_refuses(robot, model):
    q, ground = robot.neutral(), kg.GROUND
    for call in robot.static_equilibrium, robot.shape_contacts, lambda q: robot.advance(q, None):
        with pytest.raises(ValueError, match="shapes whose pose or size has parameters"):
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


def on_terrain(heights):
    model = free_body()
    model.add(kg.Shape("body", "sphere", 0.05, name="ball"))
    model.add(kg.Shape("body", "hull", xyz=(0.2, 0, 0), vertices=PEBBLE, name="pebble"))
    model.add(kg.Shape(kg.GROUND, "height_field", (1, 0.8, 0.2), (0, 0, -0.4), heights=heights))
    return model


def test_terrain():
    """Its ridge runs along y at z = 0, and it falls by 0.4 to either side."""
    model = on_terrain(np.tile(0.4 - 0.4 * abs(np.linspace(-1, 1, 9)), (7, 1)))
    centres = [(0, 0.1, 0.3), (0, 0.1, 0.04), (-0.6, 0.3, 0.1), (0, 1.1, 0.4), (0, 0, -0.9)]
    q = np.hstack([centres, np.tile((0, 0, 0, 1), (5, 1))])
    heights = 0.3, 0.04, 0.34 / np.hypot(1, 0.4), 0.5, 0.3
    np.testing.assert_allclose(kg.build(model).distances(q, 1.0).distance[:, 0] + 0.05, heights)
    report = verify_families(model, {"collides", "distances"})
    assert report.passed, report
