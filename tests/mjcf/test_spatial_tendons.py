"""Spatial tendons, against MuJoCo's and against closed forms."""

import mujoco
import numpy as np
import pytest

import kinegen as kg
from kinegen.formats.mjcf.compiled import compile_source
from kinegen.formats.mjcf.tendons import tendon
from kinegen.reference.connectors import joint_length
from kinegen.reference.motion import MotionReference
from kinegen.reference.soft.steps import SoftDynamics
from support.mujoco_models import converged, from_mujoco, mujoco_model
from support.mujoco_steps import INTEGRATORS


def scattered(m, count, spread):
    """MuJoCo's data at random states, of which the first has the reference position."""
    rng = np.random.default_rng(0)
    for n in range(count):
        d = mujoco.MjData(m)
        mujoco.mj_integratePos(m, d.qpos, rng.normal(size=m.nv), spread * n / count)
        d.qvel, d.ctrl = rng.normal(size=m.nv), rng.normal(size=m.nu)
        mujoco.mj_forward(m, d)
        yield d


def test_the_reference_has_mujocos_lengths_and_rates():
    m = mujoco_model("tendons")
    source, reference = compile_source(m), MotionReference(kg.Model.from_mjcf(m))
    tendons = [tendon(source, t) for t in range(m.ntendon)]
    for d in scattered(m, 60, 2):
        scene = reference.scene(*from_mujoco(m, d.qpos, d.qvel))
        lengths, J = map(
            np.concatenate, zip(*(joint_length(x, scene) for x in tendons), strict=True)
        )
        np.testing.assert_allclose(lengths, d.ten_length, rtol=0, atol=1e-11)
        # MuJoCo finds the point of a path through an obstacle to 1e-6 rad.
        np.testing.assert_allclose(J @ scene.qd, d.ten_velocity, rtol=0, atol=1e-5)


@pytest.mark.parametrize("method", INTEGRATORS)
def test_the_reference_has_mujocos_steps(method):
    m = converged(mujoco_model("tendons"))
    m.opt.integrator = INTEGRATORS[method]
    reference = MotionReference(kg.Model.from_mjcf(m))
    for d in scattered(m, 3 if method == "rk4" else 10, 0.2):
        state = from_mujoco(m, d.qpos, d.qvel)
        qd = SoftDynamics(reference, *state, np.zeros(m.nv), d.ctrl, m.opt.timestep).step(method)[1]
        mujoco.mj_step(m, d)
        np.testing.assert_allclose(qd, from_mujoco(m, d.qpos, d.qvel)[1], rtol=0, atol=1e-6)


def test_steps_are_mujocos_wherever_the_tendons_wrap():
    m = converged(mujoco_model("tendons"))
    m.opt.integrator = INTEGRATORS["implicitfast"]
    robot, states = kg.build(kg.Model.from_mjcf(m)), list(scattered(m, 400, 2))
    qpos, qvel, controls = (
        np.array([getattr(d, x) for d in states]) for x in ("qpos", "qvel", "ctrl")
    )
    _, qd = robot.step(*from_mujoco(m, qpos, qvel), None, m.opt.timestep, controls=controls)
    for d in states:
        mujoco.mj_step(m, d)
    expected = from_mujoco(m, [d.qpos for d in states], [d.qvel for d in states])[1]
    np.testing.assert_allclose(qd, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("path", "feature"),
    [
        ('<geom geom="a" sidesite="up"/><geom geom="b" sidesite="up"/>', "wrapping chain"),
        ('<geom geom="a" turns="1"/>', 'the wrap "spool"'),
        ('<geom geom="b" sidesite="up" capstan="0.3"/>', "capstan friction"),
    ],
)
def test_what_is_refused(path, feature):
    text = f"""<mujoco><worldbody><site name="up" pos="0.5 1 0"/><site name="end" pos="2 0 0"/>
      <geom name="b" type="cylinder" size="0.1 0.1" pos="1 0 0"/>
      <body><joint/><geom name="a" type="cylinder" size="0.1 0.1"/><site name="s" pos="-0.2 0 0"/>
      </body></worldbody><tendon><spatial name="rope" stiffness="1">
      <site site="s"/>{path}<site site="end"/></spatial></tendon></mujoco>"""
    with pytest.raises(kg.ModelError, match=rf'does not support .*{feature}.* \("rope"\)'):
        kg.Model.from_mjcf(text)
