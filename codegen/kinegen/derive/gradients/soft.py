"""The adjoint of the accelerations under soft constraints, by the implicit function theorem."""

from __future__ import annotations

from kinegen.derive.soft.linear import divide_by_hessian
from kinegen.derive.soft.newton import imbalance, measure_rows
from kinegen.derive.soft.system import Soft
from kinegen.derive.tree.tree import Tree
from kinegen.program.adjoint import Adjoints
from kinegen.program.arrays import Array, scratch


def settle_adjoint(
    tree: Tree,
    bar: Adjoints,
    problem: str,
    axes: Array,
    inertias: Array,
    rows: Array,
    efforts: Array,
    a: Array,
) -> None:
    """The imbalance stays zero, so H da is its rate with a held, and H is symmetric."""
    soft = Soft.of(tree)
    out, z = scratch("imbalance", tree.nv), scratch("z", soft.problems[problem].row_count)
    bar(out).copy_from(bar(a))
    bar(a).clear()
    measure_rows(soft, problem, axes, rows, a, z)
    divide_by_hessian(soft, problem, axes, inertias, rows, z, bar(out))
    bar.through(imbalance.call(soft, problem, axes, inertias, rows, efforts, a, out), holding=[a])
