"""Single steps along MuJoCo's own trajectories, and ours from the same states."""

from dataclasses import dataclass
from functools import partial

import mujoco
import numpy as np

from support.mujoco_models import from_mujoco, to_mujoco

#: How far servos' targets are redrawn from the keyframe's, in rad, and how often, in seconds.
STUMBLE, PERIOD = {"go1": 0.12, "g1": 0.3}, 0.02
KEYFRAMES = {"go1": "home", "g1": "knees_bent"}
CONES = {"pyramidal": mujoco.mjtCone.mjCONE_PYRAMIDAL, "elliptic": mujoco.mjtCone.mjCONE_ELLIPTIC}
INTEGRATORS = {
    "semi_implicit_euler": mujoco.mjtIntegrator.mjINT_EULER,
    "implicitfast": mujoco.mjtIntegrator.mjINT_IMPLICITFAST,
    "rk4": mujoco.mjtIntegrator.mjINT_RK4,
}


def start(m, name=None):
    d = mujoco.MjData(m)
    if name in KEYFRAMES:
        mujoco.mj_resetDataKeyframe(m, d, m.key(KEYFRAMES[name]).id)
    return d


def random_controls(m, name, rng, shape):
    """Servos stumble about their keyframe. Other controls go a little past their ranges."""
    if name in STUMBLE:
        return start(m, name).ctrl + STUMBLE[name] * rng.standard_normal((*shape, m.nu))
    limits = np.where(m.actuator_ctrllimited[:, None], m.actuator_ctrlrange, [-1, 1])
    return 1.1 * rng.uniform(*limits.T, (*shape, m.nu))


@dataclass
class Steps:
    """MuJoCo's states before and after each step, in its own form."""

    m: mujoco.MjModel
    qpos: np.ndarray
    qvel: np.ndarray
    controls: np.ndarray
    next_qpos: np.ndarray
    next_qvel: np.ndarray
    contact_counts: np.ndarray
    act: np.ndarray
    next_act: np.ndarray
    sensordata: np.ndarray

    @property
    def state(self):
        return from_mujoco(self.m, self.qpos, self.qvel)

    def errors(self, robot, **keywords):
        """The largest in position, and in velocity or activation, for each step."""
        dt, aux = self.m.opt.timestep, self.act if self.m.na else None
        q, qd, *act = robot.step(*self.state, None, dt, controls=self.controls, aux=aux, **keywords)
        qpos, qvel = to_mujoco(self.m, q, qd)
        rest = np.hstack([qvel, *act]) - np.hstack([self.next_qvel, self.next_act])
        return abs(qpos - self.next_qpos).max(axis=1), abs(rest).max(axis=1)

    def sensor_errors(self, robot):
        """By name and for each step: relative to the reading, or to 1e-3 of its greatest."""
        aux, errors = self.act if self.m.na else None, {}
        ours = robot.advance(*self.state, self.controls, aux=aux).sensordata
        for name, own in robot.sensor_slices.items():
            size = abs(self.sensordata[:, own]).max(axis=1)
            error = abs(ours - self.sensordata)[:, own].max(axis=1)
            errors[name] = error / np.maximum(size, 1e-3 * size.max() + 1e-9)
        return errors


def trajectories(m, name=None, *, count=2, steps=200, seed=0, speed=0.1):
    hold = max(1, round(PERIOD / m.opt.timestep))
    controls = partial(random_controls, m, name, shape=())
    return record_steps(m, partial(start, m, name), controls, hold, count, steps, seed, speed)


def record_steps(m, start, controls, hold, count, steps, seed, speed=0.1):
    """`start()` gives MuJoCo's data, and `controls(rng)` what is held for `hold` steps."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(count):
        d = start()
        d.qvel += speed * rng.standard_normal(m.nv)
        for k in range(steps):
            if k % hold == 0:
                d.ctrl = controls(rng)
            before = d.qpos.copy(), d.qvel.copy(), d.ctrl.copy()
            act = d.act.copy()
            mujoco.mj_step(m, d)
            after = d.qpos.copy(), d.qvel.copy(), d.ncon, act, d.act.copy(), d.sensordata.copy()
            rows.append((*before, *after))
    return Steps(m, *map(np.array, zip(*rows, strict=True)))
