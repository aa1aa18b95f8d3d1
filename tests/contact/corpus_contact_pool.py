"""The contact pool with thousands of pairs and materials, in gradients, float32 and exports."""

import mujoco
import numpy as np

import kinegen as kg
from kinegen_runtime.mechanism import calls
from support.clutter import clutter
from support.exports import need
from support.mujoco_models import converged
from support.mujoco_steps import trajectories


def test_nine_thousand_pairs_with_as_many_materials_step_as_in_mujoco(rng):
    spec = mujoco.MjSpec()
    kinds = mujoco.mjtGeom.mjGEOM_SPHERE, mujoco.mjtGeom.mjGEOM_CAPSULE, mujoco.mjtGeom.mjGEOM_BOX
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(1, 1, 1))
    for n in range(10):
        body = spec.worldbody.add_body(pos=(n % 3 * 0.2, n // 3 % 2 * 0.2, 0.12 + n // 6 * 0.22))
        body.add_freejoint()
        for k in range(14):
            place = {"pos": rng.uniform(-0.08, 0.08, 3), "quat": rng.standard_normal(4)}
            geom = body.add_geom(type=kinds[k % 3], size=(0.02, 0.02, 0.02), **place)
            geom.friction[0], geom.solref[0] = rng.uniform((0.5, 0.01), (1, 0.03))
    steps = trajectories(m := converged(spec.compile()), count=1, steps=300)
    assert steps.contact_counts.max() > 15
    assert steps.errors(kg.build(kg.Model.from_mjcf(m)))[1].max() < 1e-6


def test_the_gradient_by_the_state_and_by_friction_is_that_of_differences(rng):
    m, _, q, qd = clutter()
    robot, h = kg.build(kg.Model.from_mjcf(m, variable_friction=True)), 1e-7
    # The larger of two coefficients counts, so equal ones would be at a kink.
    frictions = np.linspace(0.4, 0.9, len(robot.parameters))
    robot.set_parameters(dict(zip(robot.parameters, frictions, strict=True)))
    weights, dq, dqd = rng.standard_normal((3, *qd.shape))
    d_frictions = rng.standard_normal(len(frictions))

    def cost(t):
        parameters = dict(zip(robot.parameters, frictions + t * d_frictions, strict=True))
        state = robot.integrate(q, t * dq), qd + t * dqd
        return np.vecdot(robot.step(*state, None, 0.002, parameters=parameters)[1], weights)

    inputs, adjoints = (q, qd, 0 * qd, [], [0.002]), (0 * q, weights, [])
    by_settings, by_q, by_qd, *_ = calls.call(
        robot, "step_vjp_semi_implicit_euler", *inputs, *adjoints
    )
    by_frictions = by_settings[:, calls.manifest(robot).settings.parameters.span]
    q_dot = (robot.integrate(q, h * dq) - robot.integrate(q, -h * dq)) / (2 * h)
    ours = np.vecdot(by_q, q_dot) + np.vecdot(by_qd, dqd) + by_frictions @ d_frictions
    assert abs(by_frictions).max() > 1
    np.testing.assert_allclose(ours, (cost(h) - cost(-h)) / (2 * h), rtol=1e-4, atol=1e-4)


def test_float32_finds_the_same_contacts():
    m, robot, q, qd = clutter()
    single = kg.build(kg.Model.from_mjcf(m), float32=True).shape_contacts(q, qd)
    double = robot.shape_contacts(q, qd)
    assert (single.shape_ids == double.shape_ids).all()
    assert abs(single.forces - double.forces).max() < 1e-4 * abs(double.forces).max()


def test_an_export_lists_the_contacts(tmp_path):
    need("gcc")
    m, robot, q, _ = clutter()
    kg.export(m, tmp_path, name="clutter", functions=["shape_contacts"], verify=True)
    wall = robot.shape_contacts(q[0]).shape_names.index("wall")
    assert f"CLUTTER_SHAPE_WALL = {wall}," in (tmp_path / "include/clutter.h").read_text()
