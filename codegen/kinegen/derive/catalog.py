"""Derives the kernels of a model."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial

from kinegen.derive import (  # noqa: F401 (importing them registers their kernels)
    centroidal,
    control,
    coriolis,
    energy,
    forward_dynamics,
    inverse_dynamics,
    kinematics,
    manifold,
    mass_matrix,
    passive,
)
from kinegen.derive.kernel import KERNELS
from kinegen.derive.tree import Tree
from kinegen.program.statements import Program


def derivations(tree: Tree, features: Collection[str]) -> list[Callable[[], Program]]:
    """For each kernel that the tree needs, a function that derives it."""
    wanted = [kernel for kernel in KERNELS if kernel.feature in (None, *features)]
    return [
        partial(kernel.routine.program, tree, *variant)
        for kernel in sorted(wanted, key=lambda kernel: kernel.routine.name)
        for variant in kernel.variants(tree)
    ]
