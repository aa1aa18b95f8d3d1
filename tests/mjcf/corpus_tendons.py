"""Every kind of wrap, and all that acts on tendons, in the derivatives and in float32."""

import kinegen as kg
from kinegen.verify.trial import verify_subject
from support.families import verify_families
from support.mujoco_models import mujoco_model
from support.subjects import SomeKernels


def test_derivatives():
    variable = {"variable_inertia": ["lower"], "variable_placement": ["elbow"]}
    model = kg.Model.from_mjcf(mujoco_model("tendons"), **variable)
    report = verify_families(model, ["step_derivatives", "step_vjp", "forward_dynamics_vjp"])
    assert report, report


def test_float32():
    model = kg.Model.from_mjcf(mujoco_model("tendons"))
    kernels = SomeKernels(kg.build(model, float32=True), ["step", "forward_dynamics"])
    report = verify_subject(kernels, model, 2)
    assert report, report
