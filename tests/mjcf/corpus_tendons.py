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


def test_step_derivatives_with_stiff_damping_and_no_soft_constraints():
    model, post = kg.Model("bead"), kg.MarkerBodyPosition(kg.GROUND, (-0.5, 0, 0))
    model.add(kg.PointMass("bead", 0.2, xyz=(0.4, 0.1, 0.2)))
    ball = kg.Tendon.wrap("sphere", kg.MarkerBodyPosition(kg.GROUND), 0.3)
    model.add(kg.JointSpringDamper(kg.Tendon([post, ball, "bead"]), stiffness=30, damping=400))
    model.add(kg.Servo(kg.Tendon([post, "bead"]), kp=20, kv=300, gear=2))
    report = verify_families(model, ["step_derivatives"])
    assert report, report


def test_float32():
    model = kg.Model.from_mjcf(mujoco_model("tendons"))
    kernels = SomeKernels(kg.build(model, float32=True), ["step", "forward_dynamics"])
    report = verify_subject(kernels, model, 2)
    assert report, report
