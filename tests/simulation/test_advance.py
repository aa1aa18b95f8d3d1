"""`advance` and mocap poses, against MuJoCo, against single steps and in every binding."""

import pickle
import runpy

import gymnasium
import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kinegen as kg
from support.mocap_rigs import DRAGGED, assert_gradients, assert_same, driven_pendulum, inputs
from support.mujoco_models import from_mujoco
from support.project import ROOT


@pytest.fixture(scope="module")
def robot():
    return kg.build(DRAGGED)


def in_mujoco(controls, poses, hold):
    """From rest: the last q, qd and activations, and the sensors after each step."""
    m = mujoco.MjModel.from_xml_path(str(DRAGGED))
    d, readings = mujoco.MjData(m), []
    for ctrl, pose in zip(controls, poses, strict=True):
        d.ctrl, d.mocap_pos, d.mocap_quat = ctrl, pose[:, :3], np.roll(pose[:, 3:], 1, axis=1)
        for _ in range(hold):
            mujoco.mj_step(m, d)
            readings.append(d.sensordata.copy())
    return *from_mujoco(m, d.qpos, d.qvel), d.act, np.array(readings)


def test_a_call_gives_what_mujoco_does(robot):
    q, _, controls, _, poses = inputs(robot, (3,))
    poses[2, 0, 3:] = 0  # No rotation, in MuJoCo too.
    end = robot.advance(q, np.zeros(7), controls, 5, mocap=poses)
    assert end._fields == ("q", "qd", "aux", "sensordata", "diverged")
    for i in range(3):
        *state, readings = in_mujoco(controls[[i]], poses[[i]], 5)
        assert_same([part[i] for part in end], (*state, readings[-1], False), 1e-6)
    single = robot.advance(q[0], None, controls[0], 5, mocap=poses[0])
    assert_same(single, [part[0] for part in end], 1e-8)


def test_simulate_takes_poses_in_every_form_and_records_the_files_sensors(robot):
    _, _, controls, _, poses = inputs(robot, (3,))
    q, duration = robot.neutral(), 6 * robot.timestep
    given = {"controls": controls, "hold": 2, "sensors": robot.sensor_slices}
    *state, readings = in_mujoco(controls, poses, 2)
    for mocap in poses, lambda t, q, qd: poses[round(t / robot.timestep) // 2]:
        run = robot.simulate(q, None, duration, mocap=mocap, **given)
        assert_same((run.q[-1], run.qd[-1], run.aux[-1]), state, 1e-6)
        assert list(run.sensors) == ["accelerometer", "angle", "hand"]
        assert_same([np.hstack([*run.sensors.values()])[:-1]], [readings], 1e-6)

    tracked = kg.SensorMarker("paddle", "Position", "at")
    for mocap in poses[0], poses[:2]:
        start = np.broadcast_to(q, (*mocap.shape[:-2], 8))
        run = robot.simulate(start, None, duration, mocap=mocap, sensors=[tracked, "hand"])
        assert_same([run.qd[..., -1, :]], [robot.advance(q, None, steps=6, mocap=mocap).qd])
        assert_same([run.sensors["at"][..., -1, :]], [mocap[..., 1, :3]])
    with pytest.raises(ValueError, match="gyro"):
        robot.simulate(q, None, duration, sensors=["gyro"])


def test_failed_rows_are_marked_and_leave_the_others_alone(robot):
    q, qd, controls, aux, poses = inputs(robot, (2, 10))
    expected = robot.advance(q, qd, controls, 3, aux, poses)
    q[0, 0, 3:7], qd[0, 3], aux[1, 1], poses[1, 4, 0, 0] = 0, 1e200, np.nan, np.inf
    controls[1, 9] = 1e15
    end = robot.advance(q, qd, controls, 3, aux, poses)
    assert np.flatnonzero(end.diverged).tolist() == [0, 3, 11, 14, 19]
    for part, wanted in zip(end[:4], expected, strict=False):
        assert np.isnan(part[end.diverged]).all()
        assert_array_equal(part[~end.diverged], wanted[~end.diverged])
    assert robot.advance(q[0, 3], qd[0, 3]).diverged


def test_out_may_be_the_last_result_and_bad_arguments_are_named(robot):
    q, qd, controls, aux, poses = inputs(robot, (2,))
    end = robot.advance(q, qd, controls, 2, aux, poses)
    again = robot.advance(end.q, end.qd, controls, 2, end.aux, poses, out=end)
    assert all(a is b for a, b in zip(again, end, strict=True))
    assert_same(end, robot.advance(q, qd, controls, 4, aux, poses), 1e-9)
    assert robot.advance(q[:0], qd[:0]).sensordata.shape == (0, 7)
    for given, message in (
        ({"steps": 0}, "steps must be a whole number"),
        ({"mocap": poses[..., :6]}, r"\(\.\.\., 2, 7\).*hand"),
        ({"aux": [1, 2]}, "aux must have 1 entries"),
        ({"controls": np.zeros((3, 1))}, "do not broadcast"),
    ):
        with pytest.raises(ValueError, match=message):
            robot.advance(q, qd, **given)


def test_keyframes_and_pickles_keep_the_poses(robot):
    raised = [[0, 1, 0.52, 0.6, 0, 0, 0.8], [0.4, 0, 0.42, 0, 0, 0, 1]]
    assert_allclose(pickle.loads(pickle.dumps(robot)).keyframe("raised", "mocap"), raised)


def test_a_variable_placement_moves_a_mocap_body_further():
    robot = kg.build(kg.Model.from_mjcf(DRAGGED, variable_placement=["hand.fixed"]))
    shifted = {"hand.fixed.xyz.z": 0.75}
    assert_allclose(
        robot.forward_kinematics(robot.neutral(), "hand", parameters=shifted).translation,
        (0, 1, 0.75),
    )


def test_a_model_without_a_scene_takes_its_own_steps(rng):
    robot, (q, qd, forces) = kg.build(driven_pendulum()), rng.normal(size=(3, 2, 1))
    time, loads = np.array([0.1, 0.2]), [kg.Force("bob", rng.normal(size=(2, 3)), point=(0, 0, 1))]
    given = {"loads": loads, "parameters": {"mass": [1.0, 3.0]}}
    end = robot.advance(q, qd, np.zeros((2, 0)), 4, forces=forces, time=time, **given)
    for k in range(4):
        q, qd = robot.step(q, qd, forces, 1e-3, time=time + k * 1e-3, **given)
    assert_same(end, (q, qd, np.zeros((2, 0)), np.zeros((2, 0)), [False, False]))
    assert robot.parameters == {"mass": 2}
    with pytest.raises(ValueError, match="no actuators"):
        robot.advance(q, qd, [1.0])


@pytest.mark.parametrize(("library", "steps"), [("jax", 3), ("jax", 40), ("torch", 3)])
def test_jax_and_pytorch_give_the_same_with_gradients(library, steps, rng):
    def advance(robot, q, qd, forces, time, mass):
        given = {"forces": forces, "time": time, "parameters": {"mass": mass}}
        return robot.advance(q, qd, steps=steps, **given)

    given = *rng.normal(size=(3, 2, 1)), *rng.uniform(0.1, 0.2, (2, 2))
    assert_gradients(library, kg.build(driven_pendulum()), advance, given)


def test_the_example_is_gymnasiums_half_cheetah():
    path = ROOT / "examples/half_cheetah_env.py"
    assert len(path.read_text().splitlines()) <= 60
    ours = runpy.run_path(str(path))["HalfCheetah"](3, max_episode_steps=8)
    theirs = gymnasium.make_vec("HalfCheetah-v5", 3, "sync", max_episode_steps=8)
    for env in theirs.envs:
        env.unwrapped.model.opt.tolerance = 1e-14
    assert (ours.action_space, ours.observation_space) == (
        theirs.action_space,
        theirs.observation_space,
    )
    assert_same(ours.reset(seed=4)[:1], theirs.reset(seed=4)[:1])
    ours.action_space.seed(0)
    for step in range(20):
        if step == 3:
            mask = np.array([False, True, False])
            assert_same(*(x.reset(options={"reset_mask": mask})[:1] for x in (ours, theirs)), 1e-6)
        actions = ours.action_space.sample()
        assert_same(ours.step(actions)[:4], theirs.step(actions)[:4], 1e-6)

    actions[0] = np.nan
    observations, rewards, terminated, _, _ = ours.step(actions)
    assert terminated.tolist() == [True, False, False]
    assert np.isfinite(observations).all() and np.isfinite(rewards).all()
