"""The inverse inertias of a scene's rows: constants, or computed from run-time parameters.

The reference position is a constant, so all that the parameters do not affect folds into numbers.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Annotated

from kinegen.derive.algebra.ldl import Unrolled
from kinegen.derive.algebra.spatial import Motion
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.dynamics import mass_matrix
from kinegen.derive.items.tendons import unrolled_tendon
from kinegen.derive.rigid.factorization import elimination_tree, inverse_pivot
from kinegen.derive.tree import frames
from kinegen.derive.tree.configuration import Configuration
from kinegen.derive.tree.tree import Tree
from kinegen.model.items.tendons import TendonPath
from kinegen.model.records import Triple
from kinegen.model.soft.inverse_inertias import InverseInertias, vary
from kinegen.model.soft.scene import MIN_VALUE, ContactPair, Geom, OnJoints, Scene, Weld
from kinegen.program.arrays import Array, Table, scratch
from kinegen.program.operands import Scalar, constant
from kinegen.program.recorder import let, note
from kinegen.program.reductions import clipped, root
from kinegen.program.routine import Out, Routine


class RowInverseInertias:
    """Making one records the computation, if the parameters of the model call for it."""

    def __init__(self, tree: Tree, scene: Scene) -> None:
        keys = _keys(scene) if vary(tree.layout, scene) else []
        self._slots = {key: n for n, key in enumerate(keys)}
        if self._slots:
            self._values = scratch("inverse_inertias", len(self._slots), 2)
            inverse_inertias(tree, len(self._slots), self._values)

    def of_joints(self, item: OnJoints) -> Scalar:
        return self._values[self._slots[item]][0] if self._slots else item.inverse_inertia

    def of_weld(self, weld: Weld) -> Sequence[Scalar]:
        return [*self._values[self._slots[weld]]] if self._slots else weld.inverse_inertias

    def of_pairs(self, pairs: Sequence[ContactPair]) -> Callable[[Scalar], Scalar]:
        """By a pair's index, which may differ by lane."""
        if not self._slots:
            values = [pair.inverse_inertia for pair in pairs]
            return Table("pair_inverse_inertia", "Of each pair.", values).gather
        ends = [[self._slots[pair.first], self._slots[pair.second]] for pair in pairs]
        summary = "The entries of the inverse inertias for each pair's shapes."
        entries = Table("pair_inverse_inertias", summary, ends, noun="entry")

        def of_pair(pair: Scalar) -> Scalar:
            (a, least_a), (b, least_b) = map(self._values.gather, entries.gather(pair))
            return clipped(clipped(a + b, least_a + least_b, math.inf), MIN_VALUE, math.inf)

        return of_pair


def _keys(scene: Scene) -> list[Geom | Weld | OnJoints]:
    """What has an entry in the result of `inverse_inertias`."""
    keys: list[Geom | Weld | OnJoints] = [g for p in scene.pairs for g in (p.first, p.second)]
    keys += *scene.welds, *scene.limits, *scene.ball_limits, *scene.frictions, *scene.couplings
    return list(dict.fromkeys(keys))


@Routine
def inverse_inertias(tree: Tree, count: int, out: Annotated[Array, Out("count", 2)]) -> None:
    """J M⁻¹ Jᵀ at the reference position and the present parameters. A shape has its link's and
    the least that its contacts may have, a weld those of translation and rotation, a joint one.
    """
    assert tree.scene
    inverse = _OfParameters(tree)
    for key, values in zip(_keys(tree.scene), out, strict=True):
        if isinstance(key, Geom):
            values.write(inverse.at_point(key.link, key.placement.xyz, key.radius)[:2])
        else:
            values.write(
                inverse.of_weld(key) if isinstance(key, Weld) else (inverse.of_joints(key), 0)
            )


class _OfParameters(InverseInertias):
    """The same formulas, on the values of a program."""

    def __init__(self, tree: Tree) -> None:
        super().__init__(tree.assembly, tree.scope)
        self._tree, self._at = tree, Configuration(tree, [*map(constant, tree.layout.neutral)])
        self._entries: dict[tuple[int, int], Scalar] = {}
        self._motions: dict[int, dict[int, Motion]] = {0: {}}

    def _row(self, path: TendonPath) -> tuple[tuple[int, Scalar], ...]:
        return tuple(unrolled_tendon(self._at, path)[1].entries.items())

    def _mass(self, link: str) -> Scalar:
        return self._tree.own_mass(link)[0]

    def _larger(self, a: Scalar, b: Scalar) -> Scalar:
        return clipped(a, b, math.inf)

    def _distance(self, link: str, point: Triple) -> Scalar:
        arm = (Vector(point) - self._com(link)).bound()
        return root(arm.dot(arm))

    def _com(self, link: str) -> Vector:
        own = self._layout.links[link]
        return Vector(self._tree.value(own.variables[1:4] or own.com))

    def _traces(self, link: str) -> tuple[Scalar, Scalar]:
        place = self._tree.places[link]
        X = frames.exact(place.offset)
        com = (X.translation + X.to_parent(self._com(link))).bound()
        J = {k: S.at(com).bound() for k, S in self._jacobian(place.body).items()}
        linear, angular = let(0), let(0)
        for i, j in combinations_with_replacement(J, 2):
            entry = self._entry(i, j) * ((1 if i == j else 2) / 3)
            linear += entry * let(J[i].linear.dot(J[j].linear))
            angular += entry * let(J[i].angular.dot(J[j].angular))
        return let(linear), let(angular)

    def _jacobian(self, body: int) -> dict[int, Motion]:
        """The body's motion in its own frame, for each coordinate that moves it."""
        at, bodies = self._at, self._tree.bodies
        for i in reversed([i for i in self._tree.path(body) if i not in self._motions]):
            inboard = self._motions[bodies[i].parent]
            own = {k: at.X(i).motion_to_child(S).bound() for k, S in inboard.items()}
            for k, S in zip(bodies[i].coordinates, at.subspace(i), strict=True):
                own[k] = (own.get(k, Motion()) + S).bound()
            self._motions[i] = own
        return self._motions[body]

    def _entry(self, i: int, j: int) -> Scalar:
        """With M = Lᵀ D L, L M⁻¹ = D⁻¹ L⁻ᵀ is upper triangular (Takahashi's equations)."""
        L, inverse_D = self._factors.L, self._factors.inverse_D
        k, i = sorted((i, j), key=self._leaves_first.__getitem__)
        if (k, i) not in self._entries:
            inboard = sum(x * self._entry(n, i) for n, x in L[k].items() if x != 0)
            self._entries[k, i] = let((inverse_D[k] if k == i else 0) - inboard)
        return self._entries[k, i]

    @cached_property
    def _leaves_first(self) -> dict[int, int]:
        return {k: position for position, k in enumerate(self._factors.L)}

    @cached_property
    def _factors(self) -> Unrolled:
        tree, M = self._tree, mass_matrix.entries(self._at)
        note("Factor the mass matrix at the reference position.")
        return Unrolled.factor(
            elimination_tree(tree),
            lambda k, i: M[k][i],
            lambda k, pivot: inverse_pivot(pivot, tree.inertia_scales[k], k),
        )
