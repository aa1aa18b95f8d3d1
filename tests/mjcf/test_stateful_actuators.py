"""Activations, muscles and transmissions through sites, against MuJoCo."""

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

import kinegen as kg
from kinegen.reference.motion import MotionReference
from kinegen.reference.soft.drives import Actuation
from kinegen.reference.soft.steps import step
from support.mujoco_models import converged, from_mujoco, mjcf_text
from support.mujoco_steps import INTEGRATORS, trajectories


def mujoco_model(method="semi_implicit_euler"):
    m = converged(mujoco.MjModel.from_xml_string(mjcf_text("actuators")))
    m.opt.integrator = INTEGRATORS[method]
    return m


def random_states(m, count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        d = mujoco.MjData(m)
        mujoco.mj_integratePos(m, d.qpos, rng.normal(size=m.nv), 0.7)
        d.qvel, d.ctrl = 3 * rng.normal(size=m.nv), rng.uniform(-1.2, 1.2, m.nu)
        d.act = rng.uniform(-0.2, 1.1, m.na)
        yield d


def assert_same_steps(m, count):
    reference = MotionReference(kg.Model.from_mjcf(m))
    for d in random_states(m, count):
        inputs = *from_mujoco(m, d.qpos, d.qvel), np.zeros(m.nv), d.ctrl, np.array([m.opt.timestep])
        _, qd, aux = step(reference.with_aux(d.act.copy()), reference.soft.method, *inputs)
        mujoco.mj_step(m, d)
        assert_allclose(aux, d.act, rtol=0, atol=1e-10)
        assert_allclose(qd, from_mujoco(m, d.qpos, d.qvel)[1], rtol=0, atol=1e-9)


def test_lengths_velocities_and_forces():
    reference = MotionReference(kg.Model.from_mjcf(m := mujoco_model()))
    for d in random_states(m, 30):
        mujoco.mj_forward(m, d)
        state = from_mujoco(m, d.qpos, d.qvel)
        ours = Actuation(reference.with_aux(d.act), *state, d.ctrl, m.opt.timestep)
        assert_allclose(ours.lengths, d.actuator_length, atol=1e-12)
        assert_allclose(ours.rates, d.actuator_velocity, atol=1e-11)
        assert_allclose(ours.forces, d.actuator_force, atol=1e-10)


@pytest.mark.parametrize("method", INTEGRATORS)
def test_the_reference_takes_mujocos_steps(method):
    assert_same_steps(mujoco_model(method), 3 if method == "rk4" else 20)


def test_without_actuation_the_activations_stay():
    m = mujoco_model()
    m.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION
    assert_same_steps(m, 1)


@pytest.fixture(scope="module")
def robot():
    return kg.build(kg.Model.from_mjcf(mujoco_model()))


def test_compiled_steps(robot):
    steps = trajectories(mujoco_model("implicitfast"), steps=150, speed=3)
    assert np.max(steps.errors(robot, method="implicitfast")) < 1e-8


def test_keyframes_keep_activations(robot):
    assert_allclose(robot.keyframe("tense", "aux"), mujoco_model().key("tense").act)
