"""Verification must fail a compiler whose solver has any of these faults."""

import numpy as np
import pytest

import kinegen as kg
from kinegen.derive.optimal_control import box_qp, riccati
from support import hopping
from support.faults import failures, plant

#: A routine of the compiler, a part of its source, and what replaces that.
MUTANTS = {
    "gains too small": (riccati.feedback, "K[i][j] = -gain", "K[i][j] = -0.9 * gain"),
    "no change in v": (riccati.feedback, "g[j] + dot(change, column)", "g[j]"),
    "no gradient of the stage": (riccati.optimize_riccati, "gradient[j] + problem", "problem"),
    "no Gauss-Newton Hessian": (riccati.optimize_riccati, "entries[e])", "entries[e] / 2)"),
    "a bound is never released": (box_qp.solve_box_qp, "(slope > 0)", "(slope > 1e9)"),
}


def verified():
    robot = kg.build(hopping.hopper(), functions="optimize(stage, end, active)")
    guess = np.zeros((hopping.STEPS, 2))
    robot.optimize(hopping.START, None, guess, hopping.DT, **hopping.problem(robot))
    return kg.verify(robot, hopping.hopper(), samples=2)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch, unoptimised):
    monkeypatch.setenv("KINEGEN_CACHE", str(tmp_path / "cache"))


def test_the_compiler_itself_passes():
    report = verified()
    assert report.passed and not [x for x in report.unchecked if "optimize" in x], report


@pytest.mark.parametrize("name", MUTANTS)
def test_a_fault_fails(name, monkeypatch):
    plant(monkeypatch, *MUTANTS[name])
    assert [name for name in failures(verified()) if name.startswith("optimize")]
