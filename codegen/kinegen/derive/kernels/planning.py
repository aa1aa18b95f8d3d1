"""Derives the kernels of the feature "planning", whose subject is the tree's `Proximity`."""

from __future__ import annotations

from functools import partial

from kinegen.derive.distances import planning
from kinegen.derive.distances.moving import moving_ids
from kinegen.derive.distances.proximity import Proximity
from kinegen.derive.inverse_kinematics import clearance
from kinegen.derive.inverse_kinematics.levenberg_marquardt import sizes
from kinegen.derive.tree.tree import Tree
from kinegen.program.routine import Routine
from kinegen.program.statements import Program


def _query(routine: Routine, tree: Tree) -> Program:
    return routine.program(Proximity.of(tree))


def _solver(routine: Routine, tree: Tree) -> Program:
    return routine.program(Proximity.of(tree), *sizes(tree))


def distances_with_spheres(tree: Tree) -> Program:
    space = Proximity.of(tree)
    return planning.distances_with_spheres.program(space, len(space.pairs) + len(moving_ids(space)))


motion_collides = partial(_query, planning.motion_collides)
motion_collides_with_spheres = partial(_query, planning.motion_collides_with_spheres)
collides_with_spheres = partial(_query, planning.collides_with_spheres)
distance_with_spheres = partial(_query, planning.distance_with_spheres)
clear_ik_iteration = partial(_solver, clearance.clear_ik_iteration)
solve_clear_ik = partial(_solver, clearance.solve_clear_ik)
