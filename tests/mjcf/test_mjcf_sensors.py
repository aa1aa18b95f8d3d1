"""MJCF's sensors, against MuJoCo's sensordata."""

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

import kinegen as kg
from kinegen.reference.motion import MotionReference
from kinegen.reference.soft.sensors import sensordata
from support.mujoco_models import converged, from_mujoco, mjcf_text, mujoco_model
from support.mujoco_steps import CONES, trajectories


@pytest.fixture(scope="module")
def m():
    return converged(mujoco_model("sensors"))


@pytest.fixture(scope="module")
def robot(m):
    return kg.build(kg.Model.from_mjcf(m))


def falling(m):
    """MuJoCo's data along some falls, under a load, with any rotation of the mocap body."""
    rng = np.random.default_rng(0)
    for _ in range(4):
        d = mujoco.MjData(m)
        d.qvel, d.mocap_quat = rng.normal(size=m.nv), rng.normal(size=4)
        for _ in range(10):
            d.ctrl, d.body("foot").xfrc_applied = rng.normal(size=m.nu), rng.normal(size=6) / 10
            mujoco.mj_step(m, d, 10)
            mujoco.mj_forward(m, d)
            yield d


def inputs(m, d):
    """The state, and the other arguments of `advance`."""
    force, torque = np.split(d.body("foot").xfrc_applied, 2)
    loads = [kg.Force("foot", force, point=m.body("foot").ipos), kg.Torque("foot", torque)]
    mocap = np.hstack([d.mocap_pos, np.roll(d.mocap_quat, -1)])
    keywords = {"aux": d.act.copy(), "mocap": mocap, "loads": loads, "time": d.time}
    return from_mujoco(m, d.qpos, d.qvel), keywords


def test_every_sensor_along_mujocos_steps(m, robot):
    steps = trajectories(m, count=6, steps=100, speed=1)
    errors = steps.sensor_errors(robot)
    del errors["clock"]
    assert len(errors) == m.nsensor - 2
    assert {name for name, error in errors.items() if error.max() > 1e-5} == set()
    slices = robot.sensor_slices
    assert [name for name in errors if not steps.sensordata[:, slices[name]].any()] == []


def test_loads_mocap_poses_and_time(m, robot):
    for d in falling(m):
        state, keywords = inputs(m, d)
        ours = robot.advance(*state, d.ctrl, **keywords).sensordata
        assert_allclose(ours, d.sensordata, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("cone", CONES)
def test_the_reference(cone):
    m = converged(mujoco_model("sensors"))
    m.opt.cone = CONES[cone]
    reference, dt = MotionReference(kg.Model.from_mjcf(m)), np.array(m.opt.timestep)
    for _, d in zip(range(8), falling(m), strict=False):
        state, given = inputs(m, d)
        now = reference.with_mocap(given["mocap"].ravel()).with_aux(given["aux"]).with_time(d.time)
        ours = sensordata(now, *state, np.zeros(m.nv), d.ctrl, dt, loads=given["loads"])
        assert_allclose(ours, d.sensordata, rtol=1e-5, atol=1e-5)


def test_sensors_by_name(m, robot):
    gyro = m.sensor("gyro")
    assert robot.sensor_slices["gyro"] == slice(gyro.adr[0], gyro.adr[0] + 3)
    assert "custom" not in robot.sensor_slices
    with pytest.raises(KeyError, match='the sensor "custom" is not supported: its type is "user"'):
        robot.sensor_slices["custom"]
    with pytest.raises(KeyError, match=r'no sensor .giro.\. Did you mean "gyro"'):
        robot.sensor_slices["giro"]


@pytest.mark.parametrize(
    ("old", "new", "name", "reason"),
    [
        ('<gyro name="gyro"', '<gyro nsample="2" delay="0.004" name="gyro"', "gyro", "a delay"),
        ('site="down"', 'name="ray" site="down" data="dist normal"', "ray", "data other than"),
        ('<body name="tail"', '<body gravcomp="1" name="tail"', "energy", "gravcomp"),
        ("</equality>", '<tendon name="tie" tendon1="cord"/></equality>', "ankle force", '"tie"'),
    ],
)
def test_what_is_not_computed_says_why(old, new, name, reason):
    text = mjcf_text("sensors").replace(old, new)
    with pytest.warns(kg.ModelWarning) as caught:
        robot = kg.build(kg.Model.from_mjcf(text))
    assert any(f'"{name}"' in str(warning.message) for warning in caught)
    with pytest.raises(KeyError, match=f'"{name}" is not supported: .*{reason}'):
        robot.sensor_slices[name]


def test_a_force_sensor_refuses_an_added_spring_that_pulls_on_its_subtree(m):
    model = kg.Model.from_mjcf(m)
    model.add(kg.SpringDamper("imu", "ankle", stiffness=10, name="strap"))
    slices = kg.build(model).sensor_slices
    assert "tail force" in slices
    with pytest.raises(KeyError, match='cannot count the force of SpringDamper "strap"'):
        slices["ankle force"]
