"""MuJoCo's state of rest, and the frequencies of its linearisation there."""

import mujoco
import numpy as np

from support.mujoco_models import converged, from_mujoco, to_mujoco


def data_at(m, q, controls=0, qd=None):
    d = mujoco.MjData(converged(m))
    d.qpos, d.qvel = to_mujoco(m, q, np.zeros(m.nv) if qd is None else qd)
    d.ctrl[:] = controls
    mujoco.mj_forward(m, d)
    return d


def comes_to_rest(m, q, controls=0, duration=10):
    d = data_at(m, q, controls)
    mujoco.mj_step(m, d, round(duration / m.opt.timestep))
    return from_mujoco(m, d.qpos, d.qvel)[0]


def squared_frequencies(m, q, controls=0, step=1e-8):
    """The eigenvalues of -∂q̈/∂q, in Hz²."""
    d = data_at(m, q, controls)
    start = d.qpos.copy()

    def qacc(dq):
        d.qpos = start
        mujoco.mj_integratePos(m, d.qpos, dq, step)
        mujoco.mj_forward(m, d)
        return d.qacc.copy()

    columns = [(qacc(-dq) - qacc(dq)) / (2 * step) for dq in np.eye(m.nv)]
    return np.sort(np.linalg.eigvals(columns).real) / (2 * np.pi) ** 2


def assert_frequencies_match(robot, m, q, controls=None):
    hertz = robot.eigenfrequencies(q, controls=controls)
    expected = squared_frequencies(m, q, 0 if controls is None else controls)
    np.testing.assert_allclose(hertz * abs(hertz), expected, rtol=1e-4, atol=1e-6 * expected.max())
