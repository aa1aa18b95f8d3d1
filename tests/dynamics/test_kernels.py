"""What the kernels cost and how exact they are, and the looped forms that large models get."""

import numpy as np
import pytest

import kinegen as kg
from kinegen.derive.kernels.programs import program
from kinegen.derive.tree.tree import Tree
from kinegen.program.count import operation_count
from kinegen.reference.mechanics import Reference
from kinegen_runtime.package.catalog import FAMILIES, KernelSpec
from support import rigs
from support.builds import build_optimised
from support.families import verify_families
from support.peers import G1, GO2, XARM7, assert_close

KERNELS = ("inverse_dynamics", "forward_dynamics", "mass_matrix", "jacobian")


def operations(model, kernels=KERNELS):
    tree = Tree(model)
    return [operation_count(program(tree, KernelSpec(FAMILIES[name]))) for name in kernels]


def chain(length, **options):
    row = {
        "a": 0.1,
        "d": 0.05,
        "mass": 1,
        "com": (-0.05, 0.01, 0.02),
        "inertia": (0.01, 0.012, 0.014),
    }
    return kg.Model.from_dh([kg.DHRow(alpha=0.5 + i % 3, **row) for i in range(length)], **options)


@pytest.mark.parametrize(
    "path, floating, most",
    [
        (XARM7, False, [800, 1720, 690, 383]),
        (GO2, True, [1596, 3325, 1316, 174]),
        (G1, True, [3563, 8340, 4724, 476]),
    ],
    ids=["xarm7", "go2", "g1"],
)
def test_operation_counts_do_not_grow(path, floating, most):
    counts = operations(kg.Model.from_urdf(path, floating_base=floating))
    assert all(count <= limit for count, limit in zip(counts, most, strict=True)), counts


def test_dynamics_cost_the_same_for_each_further_joint():
    short, middle, long = (np.array(operations(chain(n), KERNELS[:2])) for n in (15, 21, 27))
    assert np.allclose(long - middle, middle - short, rtol=0.02)


@pytest.mark.parametrize("path, floating", [(XARM7, False), (GO2, True)], ids=["xarm7", "go2"])
def test_results_are_within_1e_12(path, floating, rng):
    model = kg.Model.from_urdf(path, floating_base=floating)
    robot, reference = build_optimised(model), Reference(model)
    q = np.array([robot.random_configuration(rng) for _ in range(9)])
    qd, x = rng.normal(size=(2, 9, robot.generalized_count))
    for name in "inverse_dynamics", "forward_dynamics":
        batch = getattr(robot, name)(q, qd, x)
        for row, state in zip(batch, zip(q, qd, x, strict=True), strict=True):
            assert_close(row, getattr(reference, name)(*state), 1e-12)
            assert_close(getattr(robot, name)(*state), row, 1e-12)


def past_the_budgets():
    """Its Jacobians, mass matrix and, for the mimic joint, its factorisation are loops."""
    model = chain(33, floating_base=True)
    rigs.body(model, "finger")
    model.add_joint("curl", "revolute", "link33", "finger", mimic=kg.Mimic("joint5", -0.5))
    return model


def test_a_model_past_the_budgets_verifies(unoptimised):
    report = verify_families(past_the_budgets(), KERNELS)
    assert report.passed, report


@pytest.mark.parametrize("hinges, inertia", [(7, (0.1, 0.2, 0.25)), (4, (0, 0, 0))])
def test_more_axes_than_a_body_can_resist_are_always_refused(hinges, inertia, rng, unoptimised):
    rows = [kg.DHRow(a=0.3, d=0.1 * i, alpha=1 + i) for i in range(hinges - 1)]
    robot = kg.build(kg.Model.from_dh([*rows, kg.DHRow(a=0.2, mass=2, inertia=inertia)]))
    for q in rng.uniform(-3, 3, (500, hinges)):
        with pytest.raises(kg.SolverError, match="singular at joint"):
            robot.forward_dynamics(q, q, q)
