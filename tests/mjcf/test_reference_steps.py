"""The reader and the reference together give MuJoCo's own steps."""

import mujoco
import numpy as np
import pytest

import kinegen as kg
from kinegen.reference.motion import MotionReference
from kinegen.reference.soft.collision import contacts
from kinegen.reference.soft.steps import SoftDynamics
from support.mujoco_models import (
    GYMNASIUM,
    OWN,
    PLAYGROUND,
    converged,
    from_mujoco,
    mjcf_text,
    mujoco_model,
    side_by_side,
)

Integrator, Cone, Off = mujoco.mjtIntegrator, mujoco.mjtCone, mujoco.mjtDisableBit


def states(m, count, spread=0.2):
    """MuJoCo's data, a while after each of some random starts."""
    d, rng = mujoco.MjData(converged(m)), np.random.default_rng(0)
    for n in range(count):
        mujoco.mj_resetDataKeyframe(m, d, 0)  # Without one, this is the reference position.
        mujoco.mj_integratePos(m, d.qpos, rng.normal(size=m.nv), spread)
        d.qvel = 10 * spread * rng.normal(size=m.nv)
        d.ctrl += 5 * spread * rng.normal(size=m.nu)
        for _ in range(n % 4 * 70):
            mujoco.mj_step(m, d)
        yield d


def dynamics(reference, m, d):
    q, qd = from_mujoco(m, d.qpos, d.qvel)
    return SoftDynamics(reference, q, qd, np.zeros(m.nv), d.ctrl.copy(), m.opt.timestep)


def assert_same_steps(m, count, spread=0.2, model=None, tolerance=1e-8):
    """Returns the kinds of row that had a force."""
    reference, kinds = MotionReference(model or kg.Model.from_mjcf(m)), set()
    for d in states(m, count, spread):
        q, qd, _ = dynamics(reference, m, d).step(reference.soft.method)
        mujoco.mj_step(m, d)
        expected = from_mujoco(m, d.qpos, d.qvel)
        np.testing.assert_allclose(qd, expected[1], rtol=0, atol=tolerance)
        np.testing.assert_allclose(reference.difference(expected[0], q), 0, atol=tolerance)
        kinds.update(d.efc_type[d.efc_force != 0].tolist())
    return {mujoco.mjtConstraint(kind).name.removeprefix("mjCNSTR_") for kind in kinds}


@pytest.mark.parametrize("name", GYMNASIUM + PLAYGROUND)
def test_published_robots(name):
    assert "CONTACT_PYRAMIDAL" in assert_same_steps(mujoco_model(name), 4, 0.05)


@pytest.mark.parametrize("name", OWN)
@pytest.mark.parametrize(
    ("integrator", "cone", "count"),
    [
        (Integrator.mjINT_EULER, Cone.mjCONE_PYRAMIDAL, 12),
        (Integrator.mjINT_IMPLICITFAST, Cone.mjCONE_ELLIPTIC, 6),
        (Integrator.mjINT_RK4, Cone.mjCONE_PYRAMIDAL, 2),
    ],
)
def test_every_feature(name, integrator, cone, count):
    m = mujoco_model(name)
    m.opt.integrator, m.opt.cone = integrator, cone
    kinds = assert_same_steps(m, count, 0.04 if name == "pile" else 0.2)
    if name == "machine" and count > 6:
        assert len(kinds) == 5  # Equalities, and friction and limits of joints and of tendons.


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("machine", Off.mjDSBL_CONSTRAINT),
        ("machine", Off.mjDSBL_EQUALITY | Off.mjDSBL_CLAMPCTRL | Off.mjDSBL_REFSAFE),
        ("machine", Off.mjDSBL_FRICTIONLOSS | Off.mjDSBL_EULERDAMP),
        ("machine", Off.mjDSBL_LIMIT | Off.mjDSBL_ACTUATION),
        ("rig", Off.mjDSBL_SPRING),
        ("rig", Off.mjDSBL_DAMPER),
        ("rig", Off.mjDSBL_SPRING | Off.mjDSBL_DAMPER),
        ("rig", Off.mjDSBL_GRAVITY),
        ("pile", Off.mjDSBL_CONTACT),
        ("hopper", Off.mjDSBL_FILTERPARENT),
    ],
)
def test_disable_flags(name, flags):
    m = mujoco_model(name)
    m.opt.disableflags, m.opt.integrator = int(flags), Integrator.mjINT_EULER
    assert_same_steps(m, 3)


def test_a_disabled_group_of_actuators_keeps_its_controls():
    m = mujoco_model("rig")
    m.actuator_group[0], m.opt.disableactuator = 3, 1 << 3
    m.opt.integrator = Integrator.mjINT_IMPLICITFAST
    assert_same_steps(m, 2)


@pytest.mark.parametrize("mixing", ['fricmix="min" solmix="series"', 'fricmix="geometric"'])
def test_mixing_rules(mixing):
    text = mjcf_text("pile").replace("<option", f"<option {mixing}")
    assert_same_steps(mujoco.MjModel.from_xml_string(text), 4, 0.04)


def test_pairs_and_excludes():
    contact = """<contact>
      <exclude body1="ball" body2="dumbbell"/> <exclude body1="world" body2="brick"/>
      <pair geom1="stick" geom2="floor" condim="6" friction="0.9 0.3 0.05 0.02 0.01" margin="0.1"/>
      <pair geom1="brick" geom2="knob" solref="0.05 2" margin="0.2"/>
    </contact></mujoco>"""
    m = mujoco.MjModel.from_xml_string(mjcf_text("pile").replace("</mujoco>", contact))
    for m.opt.cone in Cone.mjCONE_PYRAMIDAL, Cone.mjCONE_ELLIPTIC:
        assert_same_steps(m, 4, 0.04)


def test_each_pair_of_kinds_has_mujocos_points():
    m = mujoco_model("pile")
    reference, d, rng = (
        MotionReference(kg.Model.from_mjcf(m)),
        mujoco.MjData(m),
        np.random.default_rng(1),
    )
    seen = set()
    for n in range(60):
        d.qpos = m.qpos0
        mujoco.mj_integratePos(m, d.qpos, rng.normal(size=m.nv), 1)
        d.qpos.reshape(-1, 7)[:, :3] = rng.normal(size=(5, 3)) * 0.06
        if n % 10 == 0:  # The two capsules lie side by side.
            d.qpos[17:21] = d.qpos[10:14]
        mujoco.mj_forward(m, d)
        frames = reference.frames(from_mujoco(m, d.qpos, d.qvel)[0])
        for pair in reference.soft.pairs:
            ids = m.geom(pair.first.name).id, m.geom(pair.second.name).id
            theirs = (d.contact.geom == ids).all(axis=1)
            expected = np.column_stack([d.contact.dist, d.contact.pos, d.contact.frame])[theirs]
            ours = [[t.distance, *t.point, *t.axes.ravel()] for t in contacts(pair, frames)]
            in_order = (sorted(rows, key=lambda row: row[1]) for rows in (ours, expected))
            np.testing.assert_allclose(*in_order, atol=1e-9)
            seen.add((pair.first.kind, pair.second.kind, len(ours)))
    assert len({kinds[:2] for kinds in seen if kinds[2]}) == 10
    assert {("plane", "hull", 4), ("plane", "cylinder", 4), ("capsule", "capsule", 2)} <= seen


@pytest.mark.parametrize("angle", [0, 1e-6, 0.9e-4, 1.1e-4])
@pytest.mark.parametrize("length", [0.002, 20])
def test_capsules_are_parallel_within_mujocos_angle(length, angle):
    m = side_by_side(length, angle)
    reference, d = MotionReference(kg.Model.from_mjcf(m)), mujoco.MjData(m)
    mujoco.mj_forward(m, d)
    ours = contacts(reference.soft.pairs[0], reference.frames(from_mujoco(m, d.qpos, d.qvel)[0]))
    np.testing.assert_allclose(sorted(t.distance for t in ours), sorted(d.contact.dist), rtol=1e-9)
    assert len(ours) == (2 if angle < 1e-4 else 1)


def test_wrenches_are_mujocos():
    m = mujoco_model("pile")
    reference = MotionReference(kg.Model.from_mjcf(m))
    for d in states(m, 3, 0.04):
        mujoco.mj_forward(m, d)
        mujoco.mj_rnePostConstraint(m, d)
        wrenches = dynamics(reference, m, d).solution[1]
        for b in range(1, m.nbody):
            torque, force = d.cfrc_ext[b].reshape(2, 3)
            torque = torque + np.cross(d.subtree_com[b] - d.xpos[b], force)
            np.testing.assert_allclose(wrenches[m.body(b).name], [*torque, *force], atol=1e-7)
        assert d.cfrc_ext.any()


def test_a_wheel_on_an_axle_is_braked_rigidly():
    """Its centre of mass cannot move, so its inverse inertia is zero."""
    m = mujoco.MjModel.from_xml_string("""<mujoco><worldbody><geom type="plane" size="1 1 1"/>
      <body pos="0 0 0.099"><joint axis="0 1 0"/><geom size="0.1"/></body></worldbody></mujoco>""")
    assert m.body_invweight0[1, 0] == 0
    assert assert_same_steps(m, 2, tolerance=1e-5) == {"CONTACT_PYRAMIDAL"}
