"""The catalog's way to the kernels of a formulation."""

from __future__ import annotations

from collections.abc import Callable

from kinegen.derive.optimal_control import knots, riccati
from kinegen.derive.optimal_control.problem import Problem
from kinegen.derive.tree.tree import Tree
from kinegen.program.routine import Routine
from kinegen.program.statements import Program
from kinegen_runtime.package.optimize import Formulation


def _of_variant(routine: Routine) -> Callable[..., Program]:
    return lambda tree, *variant: routine.program(_problem(tree, variant))


def _problem(tree: Tree, variant: tuple[int | str, ...]) -> Problem:
    return Problem.of(tree, Formulation.of(variant))


optimize_step = _of_variant(knots.optimize_step)
optimize_gap = _of_variant(knots.optimize_gap)
optimize_linearize = _of_variant(knots.optimize_linearize)
optimize_final = _of_variant(knots.optimize_final)
optimize_riccati = _of_variant(riccati.optimize_riccati)
