"""Each mistake in a user's function is refused when it is added, at the line that holds it."""

import math

import numpy as np
import pytest
import sympy as sp

import kinegen as kg
from support.project import ARM


def tip(robot, q):
    return robot.forward_kinematics(q, "tool").translation


MISTAKES = [
    (lambda robot, q: q if q[0] > 0 else -q, "Piecewise"),
    (lambda robot, q: q if q[0] == 0 else -q, "Piecewise"),
    (lambda robot, q: q if q[0] else -q, "Piecewise"),
    (lambda robot, q: q if q[0] - q[1] else -q, "Piecewise"),
    (lambda robot, q: max(q[0], q[1]), "Max"),
    (lambda robot, q: np.sin(q[0]), "sympy.sin"),
    (lambda robot, q: np.linalg.norm(q), "sympy.sin"),
    (lambda robot, q: np.clip(q, -1, 1), "Max"),
    (lambda robot, q: math.cos(q[0]), "sympy.sin"),
    (lambda robot, q: 2 * q[:2], r"x\[a:b, :\]"),
    (lambda robot, q: q[1:] + q[:2], r"x\[a:b, :\]"),
    (lambda robot, q: robot.jacobian(q, "tool")[3:].T, r"x\[a:b, :\]"),
    (lambda robot, q: q * sp.Symbol("gain"), '"gain" has no value'),
    (lambda robot, q: q + sp.ones(2, 1), r"\(3, 1\)"),
    (lambda robot, q: robot.gravity(q[:2]), "q must have 3 entries"),
    (lambda robot, q: robot.jacobian(q, "tol"), 'Did you mean "tool"'),
    (lambda robot, q: robot.simulate(q, q, 1), "not offered within a function"),
    (lambda robot, q: sp.gamma(q[0]), "gamma cannot be compiled"),
    (lambda robot, q: sp.I * q, "no real number"),
    (lambda robot, q: sp.Piecewise((1, q[0] > 0)), "must be True"),
    (lambda robot, q: "__import__('os').abort()", "not str"),
    (lambda robot, q: None, "returns nothing"),
    (lambda robot, q: tip(robot, q).jacobian(q), "cannot differentiate"),
    (lambda robot, q: tip(robot, q).diff(q[1]), "cannot differentiate"),
    (lambda robot, q: sp.diff(sp.sin(tip(robot, 2 * q)[0]) + q[0], q[0]), "cannot differentiate"),
    (lambda robot, q: sp.hessian(tip(robot, q)[0], q), "cannot differentiate"),
    (lambda robot, q: sp.Derivative(tip(robot, q)[0], q[0]).doit(), "cannot differentiate"),
    (lambda robot, q: sp.derive_by_array(tip(robot, q)[0], list(q)), "cannot differentiate"),
    (lambda robot, q: tip(robot, q).subs(q[0], 0), "cannot substitute"),
]


@pytest.fixture
def model():
    return kg.Model.from_urdf(ARM)


@pytest.mark.parametrize(("function", "message"), MISTAKES)
def test_the_error_points_at_the_line(model, function, message):
    with pytest.raises(kg.ModelError, match=message) as caught:
        model.add(kg.Function(function, name="mine"))
    assert str(caught.value).startswith(f"{__file__}:{function.__code__.co_firstlineno}: ")
    assert model.fingerprint == kg.Model.from_urdf(ARM).fingerprint


@pytest.mark.parametrize(
    ("function", "sizes", "message"),
    [
        (lambda robot, goal: goal, {}, '"goal" needs a size'),
        (lambda robot, goal: goal, {"gaol": 3}, 'Did you mean "goal"'),
        (lambda robot, goal: goal, {"goal": (0.4, 0, 0.3)}, "with bind"),
        (lambda robot, goal: goal, {"goal": 10**9}, "more than the 100,000"),
        (lambda robot, q: q, {"q": 4}, "the model's shape"),
        (lambda q, qd: q, {}, "first argument must be the robot"),
        (lambda robot, out: out, {"out": 1}, "rename"),
    ],
)
def test_wrong_declarations(model, function, sizes, message):
    with pytest.raises(kg.ModelError, match=message):
        model.add(kg.Function(function, name="mine", **sizes))


def test_sympy_differentiates_what_it_can_see(model):
    def slope(robot, q, goal):
        return sp.Matrix([(tip(robot, q) - goal).norm() ** 2]).jacobian(goal).T

    model.add(kg.Function(slope, goal=3))
    robot, q = kg.build(model), [0.1, 0.2, 0.3]
    np.testing.assert_allclose(robot.function("slope")(q, q), 2 * (q - tip(robot, q)))


def test_a_model_that_changed_after_it_ran_is_refused(model):
    model.add(kg.Function(tip))
    model.add_joint("more", "revolute", "tool", model.add_link("finger", mass=1, inertia=(1, 1, 1)))
    with pytest.raises(kg.ModelError, match='"tip" ran before a change'):
        kg.build(model)
