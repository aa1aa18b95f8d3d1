"""Every kind of sensor: with each integrator, in gradients, in float32, and far from the origin."""

import mujoco
import numpy as np
import pytest

import kinegen as kg
from support.families import verify_families
from support.mujoco_models import converged, mujoco_model
from support.mujoco_steps import CONES, INTEGRATORS, trajectories


def worst(robot, steps, quantile=1.0):
    errors = steps.sensor_errors(robot)
    del errors["clock"]
    return max((np.quantile(error, quantile), name) for name, error in errors.items())


@pytest.mark.parametrize(
    ("method", "cone"), [("rk4", "pyramidal"), ("semi_implicit_euler", "elliptic")]
)
def test_other_methods_and_cones(method, cone):
    m = converged(mujoco_model("sensors"))
    m.opt.integrator, m.opt.cone = INTEGRATORS[method], CONES[cone]
    robot = kg.build(kg.Model.from_mjcf(m))
    assert worst(robot, trajectories(m, count=6, steps=100, speed=1))[0] < 1e-3


def test_verify_with_gradients_and_parameters():
    model = kg.Model.from_mjcf(mujoco_model("sensors"), variable_inertia=["foot"])
    report = verify_families(model, ["sensed_step_implicitfast", "sensed_step_vjp_implicitfast"])
    assert len(report.checks) == 3
    assert report, report


def test_float32():
    m = converged(mujoco_model("sensors"))
    robot = kg.build(kg.Model.from_mjcf(m), float32=True)
    assert worst(robot, trajectories(m, count=6, steps=100, speed=1), 0.95)[0] < 1e-2


def test_rays_in_every_direction_from_above_and_below_terrain():
    rng = np.random.default_rng(0)
    axes = np.vstack([np.eye(3), -np.eye(3), rng.normal(size=(6, 3))])
    sites = "".join(f'<site name="{n}" zaxis="{x} {y} {z}"/>' for n, (x, y, z) in enumerate(axes))
    rays = "".join(f'<rangefinder site="{n}"/>' for n in range(len(axes)))
    m = mujoco.MjModel.from_xml_string(f"""<mujoco><option><flag contact="disable"/></option>
      <asset><hfield name="land" nrow="23" ncol="31" size="1 0.8 0.6 0.2"/></asset>
      <worldbody><geom type="hfield" hfield="land"/>
        <geom type="capsule" size="0.2 0.3" pos="0.5 0 1"/>
        <geom type="cylinder" size="0.2 0.3" pos="-0.5 0 1"/>
        <body><freejoint/><geom size="0.1"/>{sites}</body></worldbody>
      <sensor>{rays}</sensor></mujoco>""")
    m.hfield_data = np.clip(rng.uniform(-0.2, 1.2, 23 * 31), 0, 1)
    positions = rng.uniform((-1.3, -1.1, -0.4), (1.3, 1.1, 1.4), (500, 3))
    q, d, expected = np.hstack([positions, np.tile((0, 0, 0, 1), (500, 1))]), mujoco.MjData(m), []
    for d.qpos[:3] in positions:
        mujoco.mj_forward(m, d)
        expected.append(d.sensordata.copy())
    ours = kg.build(kg.Model.from_mjcf(m)).advance(q, np.zeros(6)).sensordata
    np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-9)


def test_with_a_hard_constraint_and_a_locked_joint_and_without_the_soft_solver():
    text = """<mujoco><worldbody><site name="ground"/>
      <body name="arm" pos="0 0 1"><joint name="a" axis="0 1 0"/><geom size="0.1" contype="0"
        conaffinity="0" pos="0.3 0 0"/>
        <body name="hand" pos="0.5 0 0"><joint name="b" axis="0 1 0"/><joint name="c" ref="20"/>
          <geom size="0.1" contype="0" conaffinity="0" pos="0.3 0 0"/>
          <site name="tip" pos="0.4 0 0"/>
      </body></body></worldbody>
      <sensor><accelerometer site="tip"/><framequat objtype="site" objname="tip"/>
        <touch site="tip"/><jointpos joint="c"/><subtreeangmom body="arm"/>
        <force name="force" site="tip"/></sensor>
    </mujoco>"""
    model = kg.Model.from_mjcf(text, lock={"c": 0.5})
    model.add(kg.ConnectorDistance("ground", "tip", 1.2))
    assert "force" not in kg.build(model).sensor_slices
    report = verify_families(model, ["sensed_step_semi_implicit_euler"])
    assert report, report


def test_the_reference_lists_the_points_of_a_pair_in_the_same_order():
    model = kg.Model.from_mjcf("""<mujoco><worldbody><geom type="plane" size="1 1 1"/>
      <body pos="0 0 0.1"><freejoint/><geom type="box" size="0.1 0.1 0.1"/>
        <geom type="capsule" size="0.1 0.1" pos="0.3 0 0" euler="90 0 0"/></body></worldbody>
      <sensor><contact num="3" data="found force pos"/></sensor></mujoco>""")
    report = verify_families(model, ["sensed_step_semi_implicit_euler"])
    assert report, report
