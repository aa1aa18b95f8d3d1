"""Motions against dense samples, clouds against shapes, and clearance at scale, for all kinds."""

import importlib

import numpy as np
import pytest
import sympy as sp

import kinegen as kg
from kinegen.verify.trial import verify_subject
from kinegen_runtime.package.catalog import FAMILIES, PLANNING
from support.exports import write
from support.extras import optional
from support.families import verify_families
from support.planning_models import arm_at_sheet, capsule_distances
from support.project import ARM
from support.shape_zoo import CART, PEBBLE, SHAPES, SIZES, free_body, poses, zoo
from support.shelf import (
    HAND,
    PANDA,
    PANDA_SRDF,
    READY,
    Coal,
    cloud_of_shelf,
    panda_at_shelf,
    poses_in_shelf,
)
from support.subjects import SomeKernels

KERNELS = {name for name, family in FAMILIES.items() if family.feature == PLANNING}
AMONG_SPHERES = KERNELS - {"motion_collides"}
JOINTS = "revolute", "prismatic", "planar", "translation", "spherical", "ball", "floating"


def random_tree(seed):
    """Every kind of joint and shape, with a mimic joint, an adjustable one, a floor and terrain."""
    rng, model = np.random.default_rng(seed), kg.Model(f"tree{seed}")
    links = [kg.GROUND]
    for n, joint in enumerate([*rng.permutation(JOINTS)[:4], "revolute", "revolute"]):
        model.add_link(link := f"link{n}", mass=1, inertia=(0.01, 0.01, 0.01))
        xyz, options = [*rng.normal(0, 0.3, 3)], {"rpy": rng.normal(size=3)}
        if joint in JOINTS[:3]:
            options["axis"] = rng.normal(size=3)
        if n == 2:
            xyz[0] = kg.Parameter("reach", xyz[0])
        if n == 5:
            options["mimic"] = kg.Mimic("joint4", -1.7)
        parent = links[rng.integers(max(len(links) - 2, 0), len(links))]
        model.add_joint(f"joint{n}", str(joint), parent, link, xyz=xyz, **options)
        links.append(link)
        kind = [*SIZES][(seed + n) % len(SIZES)]
        vertices = PEBBLE if kind == "hull" else ()
        pose = rng.normal(0, 0.2, 3), rng.normal(size=3)
        model.add(kg.Shape(link, kind, SIZES[kind], *pose, vertices=vertices))
    model.add(kg.Shape(kg.GROUND, "plane", xyz=(0, 0, -1.5)))
    model.add(kg.Shape(kg.GROUND, "box", (0.001, 0.4, 0.4), (kg.Parameter("x", 0.6), 0, 0)))
    heights = rng.uniform(0, 0.3, (5, 4))
    model.add(kg.Shape(kg.GROUND, "height_field", (1, 1, 0.1), (0, 0, -1.2), heights=heights))
    return model


def four_bar():
    model = kg.Model("four_bar")
    for link, parent, x in ("crank", kg.GROUND, 0), ("rod", "crank", 0.3), ("arm", "rod", 0.5):
        model.add_link(link, mass=1, inertia=(0.01, 0.01, 0.01))
        model.add_joint(link, "revolute", parent, link, xyz=(x, 0.1, 0), axis=(0, 0, 1))
        model.add(kg.Shape(link, "sphere", 0.05, (0.1, 0.05, 0)))
    ends = [
        kg.MarkerBodyPosition("arm", xyz=(0, -0.4, 0)),
        kg.MarkerBodyPosition(kg.GROUND, xyz=(0.8, -0.1, 0)),
    ]
    model.add(kg.JointSpherical(*map(model.add, ends)))
    model.add(kg.Shape(kg.GROUND, "box", (1, 0.01, 1), (0, 0.7, 0)))
    return model


@pytest.mark.parametrize(("seed", "float32"), [(0, False), (1, False), (2, False), (3, True)])
def test_motions_agree_with_dense_samples(seed, float32):
    """Just above the samples' least distance a motion collides, and well below it is free."""
    robot, rng = kg.build(random_tree(seed), float32=float32), np.random.default_rng(seed)
    count, size = 60, robot.generalized_count
    starts = robot.integrate(robot.neutral(), rng.normal(0, 0.3, (count, size)))
    ways = rng.uniform(-1, 1, (count, size)) * (rng.random((count, size)) < rng.random((count, 1)))
    ends, times = robot.integrate(starts, ways), np.linspace(0, 1, 401)[:, None, None]
    cloud = kg.Spheres(rng.normal(0, 1, (50, 3)), rng.uniform(0, 0.02, 50))
    for given in {}, {"spheres": cloud, "parameters": {"reach": 0.9, "x": -0.4}}:
        sampled = robot.distance(robot.integrate(starts, times * ways), **given).distance
        least, step = sampled.min(axis=0), np.abs(np.diff(sampled, axis=0)).max(axis=0)
        assert (sampled.argmin(axis=0) % 400 > 0).sum() >= 5, "some are nearest on the way"
        assert robot.collides(starts, least + (1e-4 if float32 else 1e-7), to=ends, **given).all()
        assert not robot.collides(starts, least - step - 3e-3, to=ends, **given).any()


def test_a_cloud_is_as_near_as_the_same_spheres_as_shapes():
    rng, q = np.random.default_rng(0), poses(100, spread=0.25)
    centres, radii = rng.normal(0, 0.2, (60, 3)), rng.uniform(0.001, 0.05, 60)
    models = free_body(), free_body()
    for model in models:
        for name, (kind, xyz, xyzw) in SHAPES.items():
            if name.endswith("on_body"):
                options = {"quat_xyzw": xyzw, "vertices": PEBBLE if kind == "hull" else ()}
                model.add(kg.Shape("body", kind, SIZES[kind], xyz, name=name, **options))
    for i, (centre, radius) in enumerate(zip(centres, radii, strict=True)):
        models[1].add(kg.Shape(kg.GROUND, "sphere", radius, centre, name=str(i)))
    (alone, among), cloud = map(kg.build, models), kg.Spheres(centres, radii)
    each, every = alone.distances(q, 0.1, spheres=cloud), among.distances(q, 0.1)
    for k, name in enumerate(alone.shape_names):
        own = (every.pair[0] == among.shape_names.index(name)).any(axis=1)
        nearest = np.arange(len(q)), every.distance[:, own].argmin(axis=1)
        np.testing.assert_allclose(each.distance[:, k], every.distance[:, own][nearest], 0, 1e-9)
        np.testing.assert_allclose(each.gradient[:, k], every.gradient[:, own][nearest], 0, 1e-7)
        assert ((each.pair[:, k, 1] < 0) == (each.distance[:, k] == 0.1)).all()
    least = among.distance(q).distance
    np.testing.assert_allclose(alone.distance(q, spheres=cloud).distance, least, rtol=0, atol=1e-9)
    assert alone.collides(q, least + 1e-7, spheres=cloud).all()
    assert not alone.collides(q, least - 1e-7, spheres=cloud).any()
    nothing = alone.distance(q[0], spheres=kg.Spheres([]))
    assert nothing.distance == 1e30 and nothing.pair.tolist() == [-1, -1]


@pytest.mark.parametrize("layout", ["random", "equal", "ordered", "grid"])
def test_a_large_cloud_on_several_threads(layout):
    robot, rng = kg.build(arm_at_sheet(has_sheet=False)), np.random.default_rng(0)
    points = {
        "random": rng.uniform(0.3, 1, (200_001, 3)),
        "equal": np.full((50_000, 3), 0.4),
        "ordered": np.linspace((0.5, -1, 0), (0.5, 1, 0.2), 200_000),
        "grid": np.mgrid[0.3:1:400j, -1:1:400j, 0:0:1j].reshape(3, -1).T,
    }[layout]
    q = rng.uniform(-2, 1.2, (300, 3))
    found = robot.distance(q, spheres=kg.Spheres(points)).distance
    expected = capsule_distances(robot, q[:10], points).min(axis=(1, 2))
    np.testing.assert_allclose(found[:10], expected, rtol=0, atol=1e-12)
    assert found[-1] == robot.distance(q[-1], spheres=kg.Spheres(points)).distance


def test_mocap_bodies_are_obstacles(tmp_path):
    robot = kg.build(kg.Model.from_mjcf(write(tmp_path / "cart.xml", CART)))
    way = np.zeros(robot.generalized_count)
    way[3] = 2
    start, end = (robot.integrate(robot.neutral(), x) for x in (-way, 0.9 * way))
    mocap = np.array([[[0, y, 0, 0, 0, 0, 1.0]] for y in (0.17, 0.15)])
    assert robot.collides(start, to=end, mocap=mocap).tolist() == [False, True]
    found = robot.solve_ik(robot.neutral(), {}, clearance=0.02, mocap=mocap)
    assert found.solved.all() and not robot.collides(found.q, 0.02, mocap=mocap).any()
    assert robot.collides(found.q[0], 0.02, mocap=mocap[1])


@pytest.mark.parametrize(
    ("make", "kernels", "float32"),
    [
        (zoo, KERNELS, False),
        (lambda: random_tree(0), KERNELS, False),
        (four_bar, KERNELS, False),
        (panda_at_shelf, KERNELS, False),
        (panda_at_shelf, KERNELS, True),
        (lambda: arm_at_sheet(has_sheet=False), AMONG_SPHERES, False),
    ],
    ids=["zoo", "tree", "loop", "panda", "panda_float32", "no_pairs"],
)
def test_verify_passes(make, kernels, float32):
    model = make()
    report = verify_subject(SomeKernels(kg.build(model, float32=float32), kernels), model, 2)
    assert report.passed and {x.name for x in report.checks if x.compared} >= kernels, report


def test_verify_faults_each_kernel_of_a_thinner_arm():
    def arm(radius):
        model = kg.Model.from_urdf(ARM)
        model.add(kg.Shape("forearm", "capsule", (radius, 0.15), (0.15, 0, 0), (0, np.pi / 2, 0)))
        model.add(kg.Shape(kg.GROUND, "sphere", 0.1, (0.7, 0, 0.2)))
        return model

    report = verify_subject(SomeKernels(kg.build(arm(0.02)), KERNELS), arm(0.09), 2)
    assert {check.name for check in report.checks if not check.passed} >= KERNELS, report


@pytest.mark.parametrize(("clearance", "float32"), [(0, False), (0.02, False), (0.005, True)])
def test_the_poses_in_the_shelf_are_solved(clearance, float32):
    robot, coal = kg.build(panda_at_shelf(), float32=float32), Coal()
    goals = poses_in_shelf(robot, 1000, clearance)
    found = robot.solve_ik(READY, {HAND: goals}, clearance=clearance)
    assert found.solved.mean() >= 0.98
    assert (robot.distance(found.q[found.solved]).distance >= clearance).all()
    assert min(map(coal.distance, found.q[found.solved][:300])) >= clearance
    for row in range(0, 1000, 37):
        alone = robot.solve_ik(READY, {HAND: goals[row]}, clearance=clearance)
        np.testing.assert_array_equal(alone.q, found.q[row])


def test_steering_solves_what_a_plain_descent_puts_in_the_shelf():
    robot, local = kg.build(panda_at_shelf()), kg.IkOptions(restarts=0)
    goals = poses_in_shelf(robot, 1000, 0.005)
    plain = robot.solve_ik(READY, {HAND: goals}, local)
    is_near = plain.solved & robot.collides(plain.q, 0.005)
    steered = robot.solve_ik(plain.q[is_near], {HAND: goals[is_near]}, local, clearance=0.005)
    assert is_near.sum() > 100 and steered.solved.mean() > 0.5


def test_a_posture_comes_nearer_and_stays_clear():
    robot = kg.build(panda_at_shelf())
    goals = {HAND: poses_in_shelf(robot, 300, 0.01)}
    first = robot.solve_ik(READY, goals, clearance=0.01)
    second = robot.solve_ik(first.q, goals, posture=READY, clearance=0.01)
    before, after = (np.linalg.norm(x.q - READY, axis=1)[first.solved] for x in (first, second))
    assert (
        second.solved[first.solved].all() and not robot.collides(second.q[first.solved], 0.01).any()
    )
    assert (after <= before + 1e-5).all() and np.median(before - after) > 0.01


def test_the_shelf_as_a_cloud():
    robot, cloud = (
        kg.build(kg.Model.from_urdf(PANDA, srdf=PANDA_SRDF)),
        kg.Spheres(cloud_of_shelf(20_000), 0.005),
    )
    goals = poses_in_shelf(kg.build(panda_at_shelf()), 300, 0.01)
    found = robot.solve_ik(READY, {HAND: goals}, clearance=0.005, spheres=cloud)
    assert found.solved.mean() >= 0.98
    assert (robot.distance(found.q[found.solved], spheres=cloud).distance >= 0.005).all()


def test_a_package_has_it_with_its_feature(tmp_path, monkeypatch):
    model, start, end = arm_at_sheet(), [1, 0, 0], [-1, 0, 0]
    kg.generate(model, tmp_path, name="plain_arm", functions=["collides"])
    kg.generate(
        model,
        tmp_path,
        name="planning_arm",
        functions=["collides", "solve_ik"],
        features="planning",
    )
    monkeypatch.syspath_prepend(tmp_path)
    plain, robot = (importlib.import_module(f"{x}_arm").load() for x in ("plain", "planning"))
    with pytest.raises(kg.BuildError, match=r'features=\["planning"\]'):
        plain.collides(start, to=end)
    cloud = kg.Spheres([(0.3, 0.5, 0.3)], 0.1)
    assert robot.collides(start, to=end) and robot.collides(start, spheres=cloud)
    assert not robot.collides(
        robot.solve_ik(start, {}, clearance=0.01, spheres=cloud).q, spheres=cloud
    )
    assert kg.verify(robot, model, samples=2).passed


@pytest.mark.parametrize("library", ["jax", "torch"])
def test_other_back_ends_check_motions_and_refuse_spheres(library):
    module, robot = optional(library), kg.build(arm_at_sheet())
    bound, array = (
        (kg.for_jax(robot), np.array) if library == "jax" else (kg.for_torch(robot), module.tensor)
    )
    start, ends = array([1.0, 0, 0]), array([[-1.0, 0, 0], [2, 0, 0]])
    assert bound.collides(start, to=ends).tolist() == [True, False]
    with pytest.raises(TypeError, match="spheres= is only for"):
        bound.distance(start, spheres=kg.Spheres([]))


def test_a_function_checks_a_motion():
    def blocked(robot, q, goal):
        return sp.Piecewise((q[0], robot.collides(q, to=goal)), (0, True))

    model = arm_at_sheet()
    model.add(kg.Function(blocked, goal=3))
    function = kg.build(model).function("blocked")
    assert function([1, 0, 0], [[-1, 0, 0], [2, 0, 0]]).tolist() == [1, 0]
    assert verify_families(model, {"function", "function_derivatives"}).passed
