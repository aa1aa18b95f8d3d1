"""Noslip, against MuJoCo's primal loop and statics. corpus_noslip.py has the derivatives."""

import numpy as np
import pytest

import kinegen as kg
from kinegen.reference.motion import MotionReference
from kinegen.reference.soft.steps import step
from support.mujoco_models import converged, mujoco_model, to_mujoco, with_primal_noslip
from support.mujoco_steps import CONES, trajectories


@pytest.mark.parametrize("cone", CONES)
@pytest.mark.parametrize(("passes", "tolerance"), [(2, 1e-4), (20, 1e-8)])
def test_the_reference_steps_as_mujocos_primal_loop_does(cone, passes, tolerance):
    """MuJoCo cuts its first solve short, and later passes forget that."""
    m = with_primal_noslip(converged(mujoco_model("slope")), passes)
    m.opt.cone = CONES[cone]
    reference, steps = MotionReference(kg.Model.from_mjcf(m)), trajectories(m, steps=2)
    for q, qd, expected in zip(*steps.state, steps.next_qvel, strict=True):
        inputs = q, qd, 0 * qd, np.zeros(0), np.array([m.opt.timestep])
        end = step(reference, "semi_implicit_euler", *inputs)
        np.testing.assert_allclose(to_mujoco(m, *end[:2])[1], expected, rtol=0, atol=tolerance)


def test_friction_holds_without_creep_and_still_slips_past_its_bound():
    m = mujoco_model("slope")
    robot, push = kg.build(kg.Model.from_mjcf(m)), np.zeros((2, 1, 7))
    push[1, 0, 3] = 100
    run = robot.simulate(robot.neutral(), None, 0.6, forces=push)
    held, pushed = run.qd[:, -1]
    assert abs(held[:6]).max() < 1e-6
    # Soft friction creeps at τ R / b. Each of the four passes leaves under a sixth of that.
    torque, R, b = m.body_mass[2] * 0.05, m.dof_invweight0[6] * 0.1 / 0.9, 2 / (0.95 * 0.02)
    assert abs(held[6]) < torque * R / b / 6**4
    assert pushed[3] > 1
