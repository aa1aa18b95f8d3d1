"""Finds a few states that between them take every branch."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from kinegen.model.records import Matrix
from kinegen.verify.branches import Branch
from kinegen.verify.states import State, spread

#: How far past a branch's edge each step aims, in ordinary changes of a coordinate. The first
#: leaves room for finite differences, and later ones fit into narrow branches.
_CLEARANCES = 0.1 * 0.4 ** np.arange(14)
#: The step of a forward difference, in the same measure.
_NUDGE = 1e-7


def cover(
    branches: Iterable[Branch], taken: Sequence[State], starts: Sequence[State]
) -> tuple[list[State], list[Branch]]:
    """States for the branches that none of `taken` is in, and the branches not reached."""
    found: dict[State, list[Branch]] = {}
    missed = []
    for branch in branches:
        if any(_takes(state, branch) for state in taken):
            continue
        # Each state costs a comparison of every kernel, so the last ones are asked to take it too.
        nearest = sorted([*list(found)[-2:], *starts], key=lambda s: not _takes(s, branch))
        for start in nearest:
            if (state := _reach(branch, start)) is not None:
                keeps = start in found and all(_takes(state, other) for other in found[start])
                found[state] = [*(found.pop(start) if keeps else found.get(state, [])), branch]
                break
        else:
            missed.append(branch)
    return list(found), missed


def _takes(state: State, branch: Branch) -> bool:
    return branch.margin(state.scene) > 0


def _reach(branch: Branch, state: State) -> State | None:
    """Newton's method on the margin, along the motions that the constraints allow."""
    for clearance in _CLEARANCES:
        if (margin := branch.margin(state.scene)) > 0:
            return state
        motions = _motions(state)
        nudged = [branch.margin(state.moved(_NUDGE * motion).scene) for motion in motions]
        gradient = (np.array(nudged) - margin) / _NUDGE
        if not 0 < (slope := np.linalg.norm(gradient)) < np.inf:
            return None
        distance = clearance - margin / slope
        state = state.moved(distance * gradient / slope @ motions).assembled()
        if not state.is_assembled:
            return None
    return None


def _motions(state: State) -> Matrix:
    """By rows, changes of ordinary size that keep the constraints to first order."""
    reference, scale = state.reference, spread(state.reference)
    free = np.linalg.qr(state.rows.motions / scale[:, None])[0].T
    count, dof, aux = len(free), reference.dof, len(reference.aux)
    motions = np.zeros((2 * count + aux, 2 * dof + aux))
    motions[:count, :dof] = free * scale
    motions[count : 2 * count, dof : 2 * dof] = free * scale
    motions[2 * count :, 2 * dof :] = np.eye(aux)
    return motions
