"""Derives the kernels of a model."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial

from kinegen.derive.derivatives import dynamics, parameters, velocities  # noqa: F401
from kinegen.derive.derivatives import steps as step_derivatives  # noqa: F401
from kinegen.derive.dynamics import (  # noqa: F401
    centroidal,
    constrained,
    control,
    coriolis,
    energy,
    regressor,
    steps,
)
from kinegen.derive.items import cable_contact, sliding  # noqa: F401
from kinegen.derive.tree.signatures import KERNELS
from kinegen.derive.tree.tree import Tree
from kinegen.program.statements import Program
from kinegen_runtime import BuildError


def derivations(tree: Tree, features: Collection[str]) -> list[Callable[[], Program]]:
    """For each kernel that the tree needs, a function that derives it."""
    return list(named_derivations(tree, features).values())


def named_derivations(tree: Tree, features: Collection[str]) -> dict[str, Callable[[], Program]]:
    """The same, by the names that the programs will have."""
    if "identification" in features and tree.flexible:
        raise BuildError(
            '"identification" cannot be built for a model with flexible bodies: '
            "their inertia is not ten numbers for each link"
        )
    wanted = [kernel for kernel in KERNELS if kernel.feature in (None, *features)]
    named: dict[str, Callable[[], Program]] = {}
    for kernel in sorted(wanted, key=lambda kernel: kernel.routine.name):
        for variant in kernel.variants(tree):
            name = "_".join(map(str, (kernel.routine.name, *variant)))
            named[name] = partial(kernel.routine.program, tree, *variant)
    return named
