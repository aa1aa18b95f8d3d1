"""The solves with H: the block-sparse factorization, and steps in which rows join branches."""

from functools import cache
from typing import Annotated

import numpy as np
import pytest
import sympy as sp

import kinegen as kg
from kinegen.derive.algebra.block_ldl import BlockLayout, BlockMatrix
from kinegen.program.arrays import Array, scratch
from kinegen.program.recorder import branch, loop
from kinegen.program.routine import In, Out, Routine
from kinegen.reference.flexible import FlexibleReference
from kinegen.reference.soft import steps
from support.programs import Compiled, Subject
from support.rigs import X, Y, Z

SIZES = [2, 3, 1, 3, 2]
ORDER, DT = sum(SIZES), 0.002


@Routine
def divide(subject, A: Annotated[Array, In(ORDER, ORDER)], x: Annotated[Array, Out(ORDER)]):
    """x = A⁻¹ x. Only the entries that are not zero in some lane are added."""
    layout = BlockLayout(SIZES)
    matrix = BlockMatrix(layout, scratch("numbers", layout.length))
    matrix.flags.flat.clear()
    with loop(0, ORDER) as i, loop(0, i + 1) as j, branch(sp.Ne(A[i][j], 0)):
        matrix.couple(i, j)
        matrix.add(i, j, [A[i][j]])
    matrix.factor(lambda _, pivot: 1 / pivot)
    matrix.solve(x)


def test_blocks_with_fill_in_solve_as_numpy_does_whatever_the_other_lanes_hold(tmp_path, rng):
    block = np.repeat(range(len(SIZES)), SIZES)
    pattern = (rng.random((40, len(SIZES), len(SIZES))) < 0.15) | np.eye(len(SIZES), dtype=bool)
    A = rng.uniform(-1, 1, (40, ORDER, ORDER)) * pattern[:, block[:, None], block]
    A, b = A + A.swapaxes(1, 2) + 12 * np.eye(ORDER), rng.standard_normal((40, ORDER))
    compiled = Compiled([program := divide.program(Subject())], tmp_path, flags=["-O0"])
    singly = compiled.singly(program, A=A, x=b)[1]["x"]
    assert singly == pytest.approx(np.linalg.solve(A, b[..., None])[..., 0], abs=1e-14)
    assert (compiled.on_lanes(program, A=A, x=b)[1]["x"] == singly).all()


@cache
def crab(*, has_mimics):
    """A floating body with a short arm, a long one, and a loose ball. Any two can touch.

    The long arm has no friction with itself or the body, so those contacts are scalar rows.
    """
    model = kg.Model("crab")
    model.add(kg.StepOptions(cone="elliptic" if has_mimics else "pyramidal", impratio=4))
    model.add(kg.Shape(kg.GROUND, "plane", xyz=-0.3 * Z))

    def add_ball(name, kind, parent, **joint):
        link = model.add_link(name, mass=0.5, com=0.02 * Y, inertia=(2e-3, 3e-3, 4e-3))
        model.add_joint(name, kind, parent, link, **joint)
        condim = 1 if name.startswith(("long", "body")) else 3
        model.add(kg.Shape(link, "sphere", 0.06, xyz=0.03 * X, friction=0.6, condim=condim))

    add_ball("body", "floating", kg.GROUND)
    add_ball("ball", "floating", kg.GROUND)
    followers = {"short2": kg.Mimic("short0", -0.5), "long1": kg.Mimic("short1", 2)}
    for arm, count, side in ("short", 3, Y), ("long", 7, -Y):
        for n in range(count):
            name, parent = f"{arm}{n}", f"{arm}{n - 1}" if n else "body"
            mimic = followers.get(name) if has_mimics else None
            xyz, axis = 0.13 * (X if n else side), (Z, Y)[n % 2]
            add_ball(name, "revolute", parent, xyz=xyz, axis=axis, mimic=mimic)
    model.add(kg.DryFriction("long0", 0.3))
    model.add(kg.JointLimit({"short0": 1, "long2": -1}, (-1, 1)))
    return model, kg.build(model)


def states(robot, rng, count):
    """From outstretched and apart to tangled."""
    bend = np.linspace(0, 1.5, count)[:, None]
    step = bend * rng.standard_normal((count, robot.generalized_count))
    free = [robot.velocity_slice(name) for name in ("body", "ball")]
    step[:, free[0]] *= [1, 1, 1, 0.1, 0.1, 0.1]
    step[:, free[1]] *= [1, 1, 1, 0.1, 0.1, 0.1]
    step[:, free[1].stop - 1] += 0.15
    return robot.integrate(robot.neutral(), step), rng.standard_normal(
        (count, robot.generalized_count)
    )


@pytest.mark.parametrize("has_mimics", [False, True])
def test_steps_with_rows_between_branches_are_the_references(has_mimics, rng):
    model, robot = crab(has_mimics=has_mimics)
    reference, (q, qd) = FlexibleReference(model), states(robot, rng, 48)
    method, inputs = (
        "semi_implicit_euler",
        (np.zeros(robot.generalized_count), np.zeros(0), np.array(DT)),
    )
    expected = [
        steps.step(reference, method, *state, *inputs)[1] for state in zip(q, qd, strict=True)
    ]
    assert robot.step(q, qd, None, DT, method=method)[1] == pytest.approx(
        np.array(expected), abs=1e-7
    )


def test_a_row_is_the_same_beside_rows_that_take_the_other_method(rng):
    _, robot = crab(has_mimics=False)
    q, qd = states(robot, rng, 64)
    order, method = rng.permutation(64), "semi_implicit_euler"
    straight, shuffled = (
        robot.step(q[rows], qd[rows], None, DT, method=method)[1] for rows in (slice(None), order)
    )
    assert (straight[order] == shuffled).all()
