"""Verification must fail a compiler whose inverse kinematics has any of these faults."""

import math

import pytest

import kinegen as kg
from kinegen.derive.inverse_kinematics import goals, levenberg_marquardt, ranges
from support import rigs
from support.faults import failures, plant

Iteration, Ranges = levenberg_marquardt.Iteration, ranges.Ranges

#: A function of the compiler, a part of its source, and what replaces that.
MUTANTS = {
    "no upper limit": (ranges._of_joint, "min(limits[1], HUGE)", "HUGE"),
    "no lower limit": (ranges._of_joint, "max(limits[0], -HUGE)", "-HUGE"),
    "an upper limit too low": (ranges._of_joint, "limits[1], HUGE)", "limits[1] - 0.005, HUGE)"),
    "steps pass the upper limit": (Ranges.clamped, "self[k].upper", "HUGE"),
    "steps pass the lower limit": (Ranges.clamped, "self[k].lower", "-HUGE"),
    "goal axes transposed": (goals.add_goals, "R[j, i]", "R[i, j]"),
    "goal axes ignored": (goals.add_goals, "Select(in_goal_axes", "Select(sp.false"),
    "goal axes always": (goals.add_goals, "Select(in_goal_axes", "Select(sp.true"),
    "weights squared": (goals.add_goals, "scale * weight", "scale * weight**2"),
    "weights only on or off": (goals.add_goals, "* weight)", "* Select(weight > 0, 1, 0))"),
    "zero weights count": (goals.add_goals, "Select(given[axis], error, 0)", "error"),
    "tool ignored": (goals.add_goals, ".then(Pose.of(goal[Goal.OFFSET :][:12]).transform)", ""),
    "hold ignored": (Iteration.take_step, "self.free[k] * ranges[k].scale", "ranges[k].scale"),
    "the first joint held": (Iteration.take_step, "unit = self.free[k]", "unit = self.free[0]"),
    "posture ignored": (Iteration.keep_best, "self.option[Option.HAS_POSTURE] > 0", "False"),
    "posture repels": (Iteration.keep_best, "tree, self.q, posture", "tree, posture, self.q"),
    "posture stops at half a turn": (Iteration.keep_best, "[k] - turns", "[k]"),
    "posture is q0": (Iteration.keep_best, "tree, self.q, posture", "tree, self.q, self.q0"),
}


def arm():
    model, parent = kg.Model("arm"), kg.GROUND
    for i, limits in enumerate([(-math.tau, math.tau), (-2, 1.5), (-1, 2.5), (-0.2, 0.4)]):
        kind, child = "revolute" if i < 3 else "prismatic", rigs.body(model, f"link{i}")
        model.add_joint(
            f"joint{i}", kind, parent, child, xyz=(0.1, 0, 0.3), rpy=(1, 0.3, 0), limits=limits
        )
        parent = child
    return model


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch, unoptimised):
    monkeypatch.setenv("KINEGEN_CACHE", str(tmp_path / "cache"))


@pytest.fixture(params=MUTANTS)
def mutant(request, monkeypatch):
    plant(monkeypatch, *MUTANTS[request.param])


def test_the_compiler_itself_passes(tmp_path):
    assert kg.verify(kg.build(arm()), arm())
    kg.export(arm(), tmp_path / "export", functions="solve_ik", verify=True)


def test_a_robot_fails(mutant):
    assert failures(kg.verify(kg.build(arm()), arm(), samples=2)) == {"solve_ik"}


def test_an_export_fails(mutant, tmp_path):
    with pytest.raises(kg.KinegenError, match=r"solve_ik .* FAILED"):
        kg.export(arm(), tmp_path / "export", functions="solve_ik", verify=True)
