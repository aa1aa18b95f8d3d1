"""Every kernel of a model with each kind of actuator, against MuJoCo and the reference."""

import mujoco
import numpy as np
import pytest

import kinegen as kg
from support.mujoco_models import converged, mjcf_text
from support.mujoco_steps import INTEGRATORS, trajectories


@pytest.mark.parametrize("method", INTEGRATORS)
@pytest.mark.parametrize(("float32", "tolerance"), [(False, 1e-8), (True, 1e-4)])
def test_steps_are_mujocos(method, float32, tolerance):
    m = converged(mujoco.MjModel.from_xml_string(mjcf_text("actuators")))
    m.opt.integrator = INTEGRATORS[method]
    robot = kg.build(kg.Model.from_mjcf(mjcf_text("actuators")), float32=float32)
    assert np.max(trajectories(m, speed=3).errors(robot, method=method)) < tolerance


def test_derivatives_and_gradients_verify():
    model = kg.Model.from_mjcf(mjcf_text("actuators"), variable_gains=["flexor", "turn", "early"])
    report = kg.verify(kg.build(model, features=["derivatives", "gradients"]), model)
    assert report.passed, report
    assert not report.unchecked


@pytest.mark.parametrize("dynamics", ["muscle", None])
def test_a_mechanism_with_a_loop_verifies(dynamics):
    """Its steps are not MuJoCo's, and add inertia for the muscle's damping."""
    model = kg.Model("sliders")
    for n, name in enumerate("ab"):
        model.add_link(name, mass=1, inertia=(1, 1, 1))
        model.add_joint(f"rail {name}", "prismatic", kg.GROUND, name, axis=np.eye(3)[n])
    model.add_link("arm", mass=1, com=(0.2, 0, 0), inertia=(0.1, 0.1, 0.1))
    model.add_joint("hinge", "revolute", "a", "arm", axis=(0, 1, 0))
    model.add(kg.ConnectorDistance("a", kg.MarkerBodyPosition("b", (0, 0, 1)), 3))
    model.add(kg.Muscle("hinge", force=5, length_range=(-1, 1), dynamics=dynamics))
    if dynamics:
        lag = {"time_constant": kg.Parameter("lag", 0.002), "activation_range": (-0.2, 0.5)}
        between = {"relative_to": "b", "gear": (0, 1, 0, 1, 0, 0.5), "kp": 3, "kv": 1}
        model.add(kg.Servo("arm", dynamics="filterexact", early=True, **lag, **between))
    report = kg.verify(kg.build(model, features=["derivatives", "gradients"]), model)
    assert report.passed, report
