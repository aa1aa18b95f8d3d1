"""Obstacles with parameters in every interface, in steps and in `optimize`, and terrain."""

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


def with_poses(x, yaw, height):
    model = free_body()
    model.add(kg.Shape("body", "hull", xyz=(x / 4, 0, 0), rpy=(0, yaw, 0), vertices=PEBBLE + 0.03))
    model.add(kg.Shape("body", "sphere", 0.05))
    model.add(kg.Shape(kg.GROUND, "sphere", 0.1, (x, 0, 0)))
    model.add(kg.Shape(kg.GROUND, "sphere", 0.1, (0, 0.2, 0)))
    model.add(kg.Shape(kg.GROUND, "plane", (), (0, 0, height), (yaw / 4, 0, 0)))
    return model


def test_shapes_whose_poses_have_parameters_make_contact():
    model = with_poses(kg.Parameter("x", -0.4), kg.Parameter("yaw", 0), kg.Parameter("z", -0.5))
    given, state = {"x": 0.1, "yaw": 0.7, "z": -0.1}, (poses(200), np.zeros(6), np.zeros(6), 0.002)
    _, qd = kg.build(model).step(*state, parameters=given)
    _, expected = kg.build(with_poses(*given.values())).step(*state)
    assert np.count_nonzero(abs(expected[:, :3]).max(axis=1) > 1e-6) > 50
    np.testing.assert_allclose(qd, expected, rtol=0, atol=1e-10)
    report = verify_families(model, {"shape_contacts", "step", "step_vjp"})
    assert report.passed, report


def test_an_optimised_motion_avoids_an_obstacle_that_moves():
    model = kg.Model("puck")
    model.add_link("puck", mass=1, inertia=(0.01, 0.01, 0.01))
    model.add_joint("slide", "translation", kg.GROUND, "puck")
    model.add(kg.Shape("puck", "box", (0.05, 0.05, 0.05), rpy=(0.3, 0.2, 0.1)))
    size = 0.1, kg.Parameter("width", 0.1), 0.3
    model.add(kg.Shape(kg.GROUND, "ellipsoid", size, (0.5, kg.Parameter("y", 0.05), 0)))

    def stage(robot, q, forces):
        return 0.1 * forces, 300 * (0.15 - robot.distances(q, 0.15).distance[0])

    def end(robot, q, qd):
        return 50 * (q - sp.Matrix([1, 0, 0])), 10 * qd

    model.add(kg.StepOptions(contact=False))
    model.add(kg.Function(stage))
    model.add(kg.Function(end))
    robot, rest = kg.build(model), np.zeros(3)
    robot.set_gravity(rest)
    costs = {"running": robot.function("stage"), "final": robot.function("end")}
    for y in 0.05, -0.05:
        robot.set_parameters({"y": y})
        assert robot.collides([0.5, 0, 0])
        plan = robot.optimize(rest, rest, np.zeros((50, 3)), 0.02, **costs)
        assert plan.converged and abs(plan.q[-1] - (1, 0, 0)).max() < 0.01
        assert robot.distance(plan.q).distance.min() > 0.13 and plan.q[25, 1] * y < 0


def test_without_contact_shapes_pass_through_each_other(tmp_path):
    model = with_poses(0.1, 0.7, -0.1)
    model.add(kg.StepOptions(contact=False))
    robot, q = kg.build(model), poses(20)
    assert robot.collides(q).any()
    _, qd = robot.step(q, np.zeros(6), np.zeros(6), 0.002)
    np.testing.assert_allclose(qd, 0.002 * robot.forward_dynamics(q, *np.zeros((2, 6))), 0, 1e-14)
    with pytest.raises(ValueError, match="no shapes that can touch"):
        robot.shape_contacts(q[0])
    kg.export(model, tmp_path, functions=["step"])
    assert not any("find_contacts" in path.read_text() for path in tmp_path.rglob("*.c"))
    report = kg.verify(robot, model)
    assert report.passed, report


def test_a_centre_on_the_surface_of_a_box_has_the_derivative_of_its_gradient():
    torch, model = optional("torch"), free_body()
    model.add(kg.Shape("body", "sphere", 0.1))
    model.add(kg.Shape(kg.GROUND, "box", (0.5, 0.5, 0.5)))
    q = torch.tensor([0, 0, 0.5, 0, 0, 0, 1], dtype=torch.float64, requires_grad=True)
    kg.for_torch(kg.build(model)).distance(q).distance.backward()
    assert q.grad[:3].tolist() == [0, 0, 1]
