"""Inverse inertias are MuJoCo's, and follow options and run-time parameters."""

import mujoco
import numpy as np
import pytest

import kinegen as kg
from kinegen.formats.mjcf.compiled import Compiled
from kinegen.formats.mjcf.joint_items import tendon
from kinegen.model.soft.inverse_inertias import InverseInertias
from kinegen.model.soft.scene import OnJoints
from support.mujoco_models import from_mujoco, mujoco_model, to_mujoco

#: A limit, dry friction, a tendon across branches, a coupling, a connect and contacts all act.
RIG = """<mujoco><option timestep="0.004"/><worldbody><geom type="plane" size="5 5 1"/>
  <body name="cart" pos="1 0 0.045"><joint name="lift" type="slide" axis="0 0 1" armature="0.1"/>
    <geom size="0.05" mass="{cart}"/></body>
  <body name="arm" pos="0 0 0.3">
    <joint name="shoulder" axis="0 1 0" range="0.5 60" frictionloss="0.2"/>
    <inertial pos="{com} 0 0" mass="{arm}" diaginertia="0.01 0.02 0.025"/>
    <body name="hand" pos="{reach} 0 0"><joint name="wrist" type="ball" frictionloss="0.05"/>
      <geom pos="0.02 0 -0.26" size="0.05"/></body>
  </body></worldbody>
  <tendon><fixed name="belt" range="0.001 1"><joint joint="lift" coef="1"/>
    <joint joint="shoulder" coef="0.2"/></fixed></tendon>
  <equality><joint joint1="lift" joint2="shoulder" polycoef="0.001 0.1 0 0 0"/>
    <connect site1="a" site2="b"/></equality></mujoco>""".replace(
    '<geom type="plane"', '<site name="a" pos="0.3 0 0.1"/><geom type="plane"'
).replace('<geom pos="0.02', '<site name="b" pos="0 0 -0.2"/><geom pos="0.02')
WRITTEN = {"cart": 0.2, "arm": 1, "com": 0.1, "reach": 0.3}
CHANGED = {"cart": 10, "arm": 7, "com": 0.2, "reach": 0.32}
PARAMETERS = {"cart": "cart.mass", "arm": "arm.mass", "com": "arm.com.x", "reach": "wrist.xyz.x"}


def rig(numbers):
    return mujoco.MjModel.from_xml_string(RIG.format(**numbers))


def assert_inverse_inertias_of(m, model):
    source, scope = Compiled(mujoco, m, ""), model._scope()
    ours = InverseInertias(model._assembly, scope)
    for link, values in zip(source.bodies[1:], m.body_invweight0[1:], strict=True):
        linear, _, angular = ours.at_point(link, (0, 0, 0))
        np.testing.assert_allclose((linear, angular), values, rtol=1e-9, atol=1e-12)
    joints = [j for j in range(m.njnt) if source.joint_type(j) != "free"]
    lengths = [source.joints[j] for j in joints] + [tendon(source, t) for t in range(m.ntendon)]
    values = *m.dof_invweight0[m.jnt_dofadr[joints]], *m.tendon_invweight0
    for length, value in zip(lengths, values, strict=True):
        assert ours.of_joints(OnJoints(joints=(length,))) == pytest.approx(value, rel=1e-9)


@pytest.mark.filterwarnings("ignore::kinegen.ModelWarning")
@pytest.mark.parametrize("name", ["humanoid", "machine", "rig", "pile"])
def test_they_are_mujocos(name):
    assert_inverse_inertias_of(m := mujoco_model(name), kg.Model.from_mjcf(m))


def test_an_edited_model_keeps_its_own_until_mj_setconst():
    m = rig(WRITTEN)
    m.body("arm").mass[0] = m.body("cart").mass[0] = 5
    assert_inverse_inertias_of(m, kg.Model.from_mjcf(m))
    mujoco.mj_setConst(m, mujoco.MjData(m))
    assert_inverse_inertias_of(m, kg.Model.from_mjcf(m))


def test_they_follow_options_and_added_links():
    text = RIG.format(**WRITTEN)
    model = kg.Model.from_mjcf(text, lock={"wrist": (1, 0, 0, 0)}, armature={"shoulder": 0.3})
    model.add_joint("bolt", "fixed", "cart", model.add_link("load", mass=3, inertia=(1, 1, 1)))
    spec = mujoco.MjSpec.from_string(text)
    spec.delete(spec.joint("wrist"))
    spec.joint("shoulder").armature = 0.3
    spec.body("cart").add_body(name="load", mass=3, inertia=(1, 1, 1), explicitinertial=True)
    assert_inverse_inertias_of(spec.compile(), model)


def variable():
    options = {"variable_inertia": ["cart", "arm"], "variable_placement": ["wrist"]}
    return kg.Model.from_mjcf(RIG.format(**WRITTEN), **options)


def test_each_row_steps_as_the_model_written_with_its_numbers():
    robot, rows, expected = kg.build(variable()), [WRITTEN, CHANGED] * 3, []
    robot.set_parameters({PARAMETERS[key]: [row[key] for row in rows] for key in PARAMETERS})
    qvel = np.random.default_rng(0).normal(size=(len(rows), 5)) * np.c_[[1, 1e-3] * 3]
    for numbers, velocity in zip(rows, qvel, strict=True):
        d = mujoco.MjData(m := rig(numbers))
        m.opt.tolerance, d.qvel = 0, velocity
        mujoco.mj_step(m, d)
        assert (d.ncon, d.nl, d.nf, d.ne) == (2, 2, 4, 4)
        expected.append(d.qvel.copy())
    state = from_mujoco(m, np.tile(m.qpos0, (len(rows), 1)), qvel)
    np.testing.assert_allclose(
        to_mujoco(m, *robot.step(*state, None, 0.004))[1], expected, atol=1e-8
    )
