"""Every kind of shape on height fields: contacts, derivatives, float32, and steps."""

import mujoco
import numpy as np
import pytest

import kinegen as kg
from support.builds import QUICK
from support.height_fields import (
    FIELDS,
    SHAPES,
    Terrains,
    derivative_errors,
    differences,
    hills,
    tumbling,
)
from support.mujoco_models import converged, to_mujoco
from support.scenes import Scene

POSES = {"rough": {"reach": 1.05}, "flat": {"tilt": 0.005}, "stairs": {"tilt": 0.5}}
each_kind = pytest.mark.parametrize("kind", SHAPES)


@pytest.fixture(autouse=True)
def quick_builds(monkeypatch):
    monkeypatch.setenv("KINEGEN_CFLAGS", QUICK)


@pytest.fixture(scope="module")
def terrains(tmp_path_factory):
    return Terrains(SHAPES, tmp_path_factory.mktemp("double"), derivatives=True)


@pytest.fixture(scope="module")
def in_float32(tmp_path_factory):
    return Terrains(SHAPES, tmp_path_factory.mktemp("float32"), float32=True)


@each_kind
def test_contacts(terrains, in_float32, kind, rng):
    by_field = [terrains.resting(kind, field, rng, 16, **POSES[field]) for field in POSES]
    cases = np.concatenate(by_field)  # Lanes take one field, and there are at most 16.
    ours = terrains.ours(kind, cases)
    assert np.mean(differences(ours, terrains.mujoco(kind, cases)) < 1e-4) >= 0.85
    assert np.mean(differences(ours, in_float32.ours(kind, cases)) < 1e-4) >= 0.9
    assert differences(ours[::4], terrains.reference(kind, cases[::4])).max() < 1e-7
    forward, reverse = derivative_errors(terrains, kind, cases, rng)
    assert forward.max() < 1e-6
    assert reverse.max() < 1e-8


def agreement(scene):
    """For each free body, the fraction of steps whose velocities are within 1e-3 of MuJoCo's."""
    robot, steps = kg.build(kg.Model.from_mjcf(scene.m)), scene.trajectories()
    assert steps.contact_counts.mean() > 1
    _, qvel = to_mujoco(scene.m, *robot.step(*steps.state, None, scene.m.opt.timestep))
    return np.mean(abs(qvel - steps.next_qvel).reshape(len(qvel), -1, 6).max(axis=2) < 1e-3, axis=0)


def test_steps_on_hills():
    assert agreement(tumbling(SHAPES, hills(33))).min() >= 0.95


def test_steps_without_multiccd():
    scene = tumbling(["capsule"], hills(17))
    scene.m.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_MULTICCD
    assert agreement(scene).min() >= 0.95


def test_a_field_on_a_body_that_rocks():
    (x, y), z = FIELDS["rough"]
    m = mujoco.MjModel.from_xml_string(f"""<mujoco><option ccd_tolerance="1e-12"/>
      <asset><hfield name="tray" nrow="{len(z)}" ncol="{len(z[0])}" size="{x} {y} 0.03 0.02"
        elevation="{" ".join(map(str, z.flat))}"/></asset>
      <worldbody><body euler="5 -5 30"><joint type="slide" axis="1 0 0" stiffness="50"/>
        <joint type="ball" stiffness="20" damping="0.5"/>
        <geom type="hfield" hfield="tray" mass="2"/></body>
      <body pos="0.1 0.05 0.1"><freejoint/><geom size="0.05"/></body></worldbody></mujoco>""")
    steps = Scene(converged(m)).trajectories()
    _, errors = steps.errors(kg.build(kg.Model.from_mjcf(m)))
    assert steps.contact_counts.mean() > 0.8
    assert np.mean(errors < 1e-6) >= 0.95
