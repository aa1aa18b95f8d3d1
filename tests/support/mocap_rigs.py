"""Models and inputs for the tests of `advance`."""

import numpy as np
import sympy as sp
from numpy.testing import assert_allclose

import kinegen as kg
from kinegen.reference.differences import slope
from support.extras import optional
from support.project import DATA

DRAGGED = DATA / "mjcf/dragged.xml"


def inputs(robot, rows=(), seed=0):
    """q, qd, controls, aux and mocap. Its quaternions are not of unit length."""
    rng = np.random.default_rng(seed)
    poses = robot.keyframe("raised", "mocap") + rng.normal(0, 0.003, (*rows, 2, 7))
    q, qd = np.tile(robot.neutral(), (*rows, 1)), rng.normal(0, 0.1, (*rows, 7))
    return q, qd, *rng.normal(size=(2, *rows, 1)), poses


def assert_same(found, expected, tolerance=1e-12):
    for part, wanted in zip(found, expected, strict=True):
        assert_allclose(np.asarray(part, float), wanted, rtol=tolerance, atol=tolerance)


def driven_pendulum():
    """It has no scene, and a parameter and the time."""
    model = kg.Model("driven")
    model.add_link("bob", mass=kg.Parameter("mass", 2), com=(0, 0, -0.5), inertia=(0.1, 0.1, 0.1))
    model.add_joint("swing", "revolute", kg.GROUND, "bob")
    model.add(kg.Torque("bob", (sp.sin(300 * sp.Symbol("time")), 0, 0)))
    return model


def assert_gradients(library, robot, advance, given):
    """For a function of a robot and some arrays of two rows. The second row is made to diverge."""
    module, rng = optional(library), np.random.default_rng(1)
    given[1][1] = 1e200
    change = [rng.normal(0, 0.01, x.shape) for x in given]

    def cost(end):
        return sum((part[0] ** 2).sum() for part in end[:4])

    def moved(h):
        arguments = (x + h * d for x, d in zip(given, change, strict=True))
        return np.array([cost(advance(robot, *arguments))])

    if library == "jax":
        with module.enable_x64(True):
            bound, arrays = kg.for_jax(robot), [module.numpy.asarray(x) for x in given]
            end = module.jit(module.vmap(lambda x: advance(bound, *x)))(arrays)
            gradients = module.grad(lambda x: cost(advance(bound, *x)))(arrays)
    else:
        arrays = [module.tensor(x, requires_grad=True) for x in given]
        end = advance(kg.for_torch(robot), *arrays)
        gradients, end = module.autograd.grad(cost(end), arrays), [x.detach() for x in end]
    assert_same(end, expected := advance(robot, *given), 1e-9)
    assert expected.diverged.tolist() == [False, True]
    found = sum((np.asarray(g)[0] * d[0]).sum() for g, d in zip(gradients, change, strict=True))
    assert_allclose(found, slope(moved, 1e-4), rtol=1e-4)
