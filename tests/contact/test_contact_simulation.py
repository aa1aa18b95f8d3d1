"""`simulate` with controls, sensors and parameters, on a one-legged robot."""

import mujoco
import numpy as np
import pytest
from PIL import Image

import kinegen as kg
from support.mujoco_models import converged, from_mujoco

POGO = """
<mujoco model="pogo">
  <option timestep="0.004" integrator="implicitfast"/>
  <worldbody>
    <geom name="floor" type="plane" size="5 5 0.1" friction="0.01"/>
    <body name="trunk" pos="0 0 0.33">
      <freejoint/>
      <geom type="box" size="0.1 0.1 0.05" contype="0" conaffinity="0"/>
      <site name="imu" pos="0.02 0.03 0.01" euler="10 20 30"/>
      <body name="leg">
        <joint name="slide" type="slide" range="-0.1 0.1" damping="5" frictionloss="1"/>
        <geom name="foot" type="box" pos="0 0 -0.3" size="0.3 0.3 0.03" density="200"
          friction="0.6"/>
      </body>
    </body>
  </worldbody>
  <actuator><position name="push" joint="slide" kp="2000" ctrlrange="-0.1 0.1"/></actuator>
  <sensor><accelerometer site="imu"/><gyro site="imu"/></sensor>
</mujoco>"""
DT, MASS = 0.004, 4 + 4.32
SLIDING = np.array([0.1, 0, 0.5, 1, 0, 0, 0])


@pytest.fixture(scope="module")
def model():
    varying = {"variable_friction": ["foot"], "variable_gains": True, "variable_inertia": ["trunk"]}
    return kg.Model.from_mjcf(POGO, **varying)


@pytest.fixture
def robot(model):
    return kg.build(model)


def test_a_run_and_its_imu_are_mujocos(robot, rng):
    m, controls = converged(mujoco.MjModel.from_xml_string(POGO)), rng.uniform(-0.1, 0.1, (50, 1))
    d, rows = mujoco.MjData(m), []
    d.qvel = 1, 0, 0, 0.1, 0, 0.5, 0
    for d.ctrl in controls:
        state = from_mujoco(m, d.qpos, d.qvel)
        mujoco.mj_step(m, d)
        rows.append(np.concatenate([*state, d.sensordata]))
    sensors = [kg.SensorMarker("imu", name) for name in ("Accelerometer", "Gyroscope")]
    run = robot.simulate(robot.neutral(), SLIDING, 0.2, controls=controls, sensors=sensors)
    assert np.hstack([run.q, run.qd, *run.sensors.values()])[:-1] == pytest.approx(
        np.array(rows), abs=1e-7
    )


def test_the_ground_carries_the_weight_and_a_load(robot):
    sensors = [kg.SensorMarker(link, "ContactForce") for link in ("leg", "trunk")]
    sensors.append(kg.SensorMarker("leg", "contact_torque"))
    push = kg.Force("trunk", (10, 0, -20))
    run = robot.simulate(robot.neutral(), None, 3, loads=[push], sensors=sensors, record_every=100)
    on_leg, on_trunk, torque = (values[-1] for values in run.sensors.values())
    assert on_leg == pytest.approx([-10, 0, 9.81 * MASS + 20], abs=0.02)
    assert torque == pytest.approx([0, 10 * run.q[-1, 7], 0], abs=0.02)
    assert not on_trunk.any()


def test_held_controls_thinned_records_and_functions_agree_with_steps(robot, rng):
    table = rng.uniform(-0.1, 0.1, (3, 75, 1))
    q, qd, states = robot.neutral(), SLIDING, []
    for k in range(298):
        q, qd = robot.step(q, qd, None, robot.timestep, controls=table[:, k // 4])
        states.append(q)
    kept, asked = [*range(6, 298, 7), 297], []

    def controller(t, q, qd):
        asked.append(t)
        return table[:, len(asked) - 1]

    start = np.tile(robot.neutral(), (3, 1)), SLIDING, 298 * DT
    options = {"hold": 4, "record_every": 7, "sensors": [kg.SensorMarker("imu", "Accelerometer")]}
    runs = [robot.simulate(*start, controls=given, **options) for given in (table, controller)]
    for run in runs:
        assert run.t[1:] == pytest.approx(DT * (np.array(kept) + 1))
        assert run.q[:, 1:] == pytest.approx(np.stack(states, 1)[:, kept], abs=1e-9)
    assert asked == pytest.approx(4 * DT * np.arange(75))
    assert runs[0].sensors["imu.Accelerometer"] == pytest.approx(
        runs[1].sensors["imu.Accelerometer"]
    )


def test_functions_may_give_forces_and_loads(robot):
    start = robot.neutral(), None, 0.1
    run = robot.simulate(*start, forces=np.eye(7)[6], loads=[kg.Force("trunk", (3, 0, 0))])
    asked = robot.simulate(
        *start, forces=lambda *_: np.eye(7)[6], loads=lambda *_: [kg.Force("trunk", (3, 0, 0))]
    )
    assert run.q[-1, 0] > 0 and asked.q == pytest.approx(run.q, abs=1e-12)


def test_friction_gains_and_masses_differ_by_row(robot):
    friction, kp, mass = np.array([[0.1, 0.2, 0.3], [1000, 2000, 4000], [4, 8, 2]])
    robot.set_parameters({"foot.friction": friction, "push.kp": kp, "trunk.mass": mass})
    run = robot.simulate(robot.neutral(), np.eye(7)[3], 4, record_every=1000)
    assert run.q[:, -1, 0] == pytest.approx(1 / (2 * 9.81 * friction), rel=0.05)
    assert run.q[:, -1, 7] == pytest.approx(9.81 * mass / kp, rel=0.03)


@pytest.mark.parametrize("every", [1, 7])
def test_a_rollout_that_diverges_is_marked_and_spares_the_others(robot, every):
    forces = np.zeros((19, 300, 7))
    start, sensors = (robot.neutral(), SLIDING, 1.2), [kg.SensorMarker("leg", "ContactForce")]
    options = {"sensors": sensors, "record_every": every}
    calm = robot.simulate(*start, forces=forces, **options)
    forces[3, 10], forces[[7, 18], 280] = 1e200, 1e200
    with pytest.raises(kg.SolverError, match=r"row 3.*t = 0.04 s"):
        robot.simulate(*start, forces=forces)
    run = robot.simulate(*start, forces=forces, on_divergence="mark", **options)
    assert list(np.flatnonzero(run.diverged)) == [3, 7, 18] and not calm.diverged.any()
    is_lost = np.isnan(run.q).all(axis=-1)
    assert (is_lost[3] == (run.t > 0.041)).all() and (is_lost[18] == (run.t > 1.121)).all()
    assert (run.q[~is_lost] == calm.q[~is_lost]).all()
    ours, theirs = run.sensors["leg.ContactForce"], calm.sensors["leg.ContactForce"]
    assert np.isnan(ours[is_lost]).all() and (ours[~run.diverged] == theirs[~run.diverged]).all()


def test_float32_stays_near_float64(model, robot, rng):
    controls = rng.uniform(-0.1, 0.1, (9, 100, 1))
    run = robot.simulate(robot.neutral(), SLIDING, 0.4, controls=controls)
    inputs = run.q[:, :-1], run.qd[:, :-1], None, DT
    _, qd = kg.build(model, float32=True).step(*inputs, controls=controls)
    assert qd.dtype == np.float32 and abs(qd - run.qd[:, 1:]).max() < 1e-3


def test_an_open_tree_holds_forces_and_marks_too(arm, rng, tmp_path):
    table = rng.normal(size=(2, 4, 3))
    whole = arm.simulate(arm.neutral(), None, 0.02, forces=np.repeat(table, 5, axis=1))
    table[1, 2] = 1e200
    options = {"hold": 5, "record_every": 5, "on_divergence": "mark"}
    run = arm.simulate(arm.neutral(), None, 0.02, forces=table, **options)
    assert list(run.diverged) == [False, True] and (run.q[0] == whole.q[0, ::5]).all()
    arm.animate(run[1], tmp_path / "lost.gif")
    assert Image.open(tmp_path / "lost.gif").n_frames == 2
    with pytest.raises(ValueError, match="no actuators"):
        arm.step(arm.neutral(), np.zeros(3), None, DT, controls=[1])
    with pytest.raises(ValueError, match="no shapes"):
        arm.simulate(arm.neutral(), None, 1, sensors=[kg.SensorMarker("tool", "ContactForce")])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"controls": np.zeros(2)}, "controls"),
        ({"controls": [np.nan]}, "controls must be finite"),
        ({"controls": np.zeros((25, 1)), "hold": 5}, "each of the 5 periods of 5 steps"),
        ({"controls": lambda *_: np.zeros((2, 1))}, "controls have shape"),
        ({"controls": lambda *_: [0], "on_divergence": "mark"}, "tables in place of functions"),
        ({"hold": 0}, "hold must be"),
        ({"record_every": 2.0}, "record_every must be"),
        ({"on_divergence": "skip"}, '"raise" or "mark"'),
        ({"method": "implicit"}, "soft constraints.*implicitfast"),
        ({"sensors": [kg.SensorMarker("imu", "ContactForce")]}, 'link that it is on, "trunk"'),
    ],
)
def test_bad_arguments(robot, options, message):
    with pytest.raises(ValueError, match=message):
        robot.simulate(robot.neutral(), None, 0.1, **options)
