"""Noslip in every kernel with contact, in float32, and how much creep it leaves. -s prints that."""

import copy

import mujoco
import numpy as np
import pytest

import kinegen as kg
from kinegen.verify.trial import verify_subject
from support.families import verify_families
from support.mujoco_models import converged, mjcf_text, mujoco_model
from support.mujoco_steps import CONES
from support.subjects import SomeKernels


def slope(cone):
    m = converged(mujoco_model("slope"))
    m.opt.cone = CONES[cone]
    return m


@pytest.mark.parametrize(
    ("cone", "families"),
    [("pyramidal", ["step_derivatives", "shape_contacts"]), ("elliptic", ["step_vjp"])],
)
def test_forces_and_derivatives(cone, families):
    model = kg.Model.from_mjcf(slope(cone), variable_friction=True)
    report = verify_families(model, families)
    assert report, report


def test_sensors_and_hard_constraints():
    sensors = '<sensor><force site="pad"/><touch site="pad"/></sensor></mujoco>'
    text = mjcf_text("slope").replace("<freejoint/>", '<freejoint/><site name="pad" size="0.3"/>')
    model = kg.Model.from_mjcf(text.replace("</mujoco>", sensors))
    model.add(kg.ConnectorDistance(kg.MarkerBodyPosition(kg.GROUND, (0, 1, 0.0498)), "block", 1))
    report = verify_families(model, ["sensed_step", "soft_constraint_forces"])
    assert report, report


def test_float32():
    model = kg.Model.from_mjcf(slope("elliptic"))
    report = verify_subject(SomeKernels(kg.build(model, float32=True), ["step"]), model, 2)
    assert report, report


@pytest.mark.parametrize("cone", CONES)
def test_creep(cone):
    def of_mujoco(sweeps):
        own = copy.copy(m)
        own.opt.noslip_iterations = sweeps
        mujoco.mj_step(own, d := mujoco.MjData(own), 1000)
        return np.linalg.norm(d.qvel[:3])

    robot = kg.build(kg.Model.from_mjcf(m := slope(cone)))
    ours = np.linalg.norm(robot.simulate(robot.neutral(), None, 2).qd[-1, 3:6])
    soft, sweeps = of_mujoco(0), of_mujoco(3)
    print(f"\n{cone}, in m/s: {soft:.0e} without, {sweeps:.0e} with 3 sweeps, {ours:.0e} here")
    assert ours < 1e-4 * soft
