"""Whole runs with boxes in contact, against MuJoCo's."""

import mujoco
import numpy as np
import pytest

import kinegen as kg
from support.mujoco_models import converged, from_mujoco, to_mujoco
from support.scenes import NAMED

CUBE = '<body><freejoint/><geom type="box" size="0.05 0.05 0.05"/></body>'
STACK = f'<mujoco><worldbody><geom type="plane" size="1 1 1"/>{5 * CUBE}</worldbody></mujoco>'


def stacks(rng):
    """Exactly aligned; aligned but turned; and each cube shifted and turned by itself."""
    qpos = np.tile([0.0, 0, 0, 1, 0, 0, 0], (3, 5, 1))
    qpos[..., 2] = 0.05 + 0.1 * np.arange(5)
    qpos[1, :, :2], qpos[2, :, :2] = (0.3, 0.17), rng.uniform(-0.01, 0.01, (5, 2))
    yaw = np.array([[0.5] * 5, rng.uniform(-1, 1, 5)])
    qpos[1:, :, 3], qpos[1:, :, 6] = np.cos(yaw / 2), np.sin(yaw / 2)
    return qpos.reshape(3, -1)


@pytest.mark.parametrize("float32", [False, True])
def test_a_stack_of_five_stands_for_ten_seconds(rng, float32):
    m, start = converged(mujoco.MjModel.from_xml_string(STACK)), stacks(rng)
    robot = kg.build(kg.Model.from_mjcf(STACK), float32=float32)
    run = robot.simulate(*from_mujoco(m, start, np.zeros((3, m.nv))), 10, record_every=5000)
    ends, speeds = to_mujoco(m, run.q[:, -1], run.qd[:, -1])
    for qpos, end in zip(start, ends, strict=True):
        d = mujoco.MjData(m)
        d.qpos = qpos
        mujoco.mj_step(m, d, 5000)
        assert end == pytest.approx(d.qpos, abs=1e-4 if float32 else 1e-9)
    assert ends == pytest.approx(start, abs=3e-3)
    assert np.abs(speeds).max() < 1e-3


def test_the_panda_lifts_its_cube_to_mujocos_height():
    scene = NAMED["Panda"]()
    m, d = converged(scene.m), scene.start()
    robot, start = kg.build(kg.Model.from_mjcf(m)), from_mujoco(m, d.qpos, d.qvel)
    grip, lifted = d.ctrl.copy(), np.r_[m.key("home").ctrl[:-1], d.ctrl[-1]]
    controls = grip + np.clip(np.linspace(-0.5, 1.5, 600), 0, 1)[:, None] * (lifted - grip)
    for d.ctrl in controls:
        mujoco.mj_step(m, d)
    run = robot.simulate(*start, len(controls) * m.opt.timestep, controls=controls)
    height = m.jnt_qposadr[m.body("box").jntadr[0]] + 2
    assert d.qpos[height] > 0.25
    assert to_mujoco(m, run.q[-1], run.qd[-1])[0][height] == pytest.approx(d.qpos[height], abs=1e-8)
