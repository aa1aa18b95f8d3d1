"""Implicit damping: (M + h D) a' = M a, for D = -∂τ/∂q̇, explicit accelerations a and a step h.

D is a sum of terms b JᵀJ. So a' - a minimises a problem of equality rows with stiffness h b and
reference -J a, which the constraint solver takes. Under implicitfast, the D of a lone free body
also has its gyroscopic term, which is not symmetric, so that body's 6x6 is solved apart.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import NamedTuple

from kinegen.derive.algebra.spatial import Motion
from kinegen.derive.algebra.vectors import Vector, dot
from kinegen.derive.items.cords import cord_tension
from kinegen.derive.items.lengths import Lengths
from kinegen.derive.joints.multi_axis import Free
from kinegen.derive.soft import fluid_damping
from kinegen.derive.soft.columns import NO_COLUMN, Columns, columns_to
from kinegen.derive.soft.joint_rows import EQUALITY
from kinegen.derive.soft.rows import HardRow, Rows, Source
from kinegen.derive.soft.subtree_origins import SubtreeOrigins
from kinegen.derive.tree.tree import Tree
from kinegen.model.items.tendons import TendonPath
from kinegen.model.soft.scene import Damper, Length, Term, coordinates
from kinegen.program.arrays import Array
from kinegen.program.operands import Scalar
from kinegen.program.recorder import let, note
from kinegen.program.tangent import Tangent


class Added(NamedTuple):
    """The inertia Δ that mass scaling adds to a coordinate, as a damper of Δ / h."""

    coordinate: int


#: A damper, an actuator by its index, or added inertia.
Origin = Damper | int | Added
#: What adds up to one b, each with a factor.
Contributions = list[tuple[float, Origin]]


@dataclass(frozen=True)
class DampingInputs:
    tree: Tree
    lengths: Lengths
    h: Scalar
    a: Array
    actuator_dampings: Array
    added_inertias: list[Scalar]
    #: Loops over the hard rows that a satisfies, and a' must too.
    hard_rows: Callable[[], Iterator[HardRow]]
    #: The fluid's part of D.
    fluid: fluid_damping.Entries

    def coefficient(self, contributions: Contributions) -> Scalar:
        """The b of one term."""
        return let(sum(factor * self._damping(origin) for factor, origin in contributions))

    def _damping(self, origin: Origin) -> Scalar:
        if isinstance(origin, Added):
            return let(self.added_inertias[origin.coordinate] * let(1 / self.h))
        if isinstance(origin, int):
            return self.actuator_dampings[origin]
        damping = self.tree.value(origin.damping)
        if not origin.cord:
            return damping
        (stiffness, rest), length = self.tree.value(origin.cord), self.lengths[origin.length]
        elastic = stiffness * let(length.value - rest)
        return let(damping * cord_tension(elastic, damping * length.rate)[1])


def damped_lengths(tree: Tree, method: str, q: Array, qd: Array) -> Lengths:
    return Lengths(tree, f"{method}_damping", _terms(tree, method), q, qd)


def _terms(tree: Tree, method: str) -> dict[Length, Contributions]:
    """The terms b JᵀJ that a method takes implicitly, by length. Parallel rows share one term."""
    scene, is_fast = tree.scene, method == "implicitfast"
    assert scene
    takes_joints = method == "semi_implicit_euler" and scene.eulerdamp
    dampers = [d for d in scene.dampers if is_fast or (d.is_joint and takes_joints)]
    rows: list[tuple[Length, Origin]] = [(damper.length, damper) for damper in dampers]
    rows += [((Term(0, k),), Added(k)) for k in tree.damping.scaling(method).coordinates]
    for n, actuator in enumerate(scene.actuators if is_fast else ()):
        if actuator.has_damping:
            rows.append((actuator.length, n))
    terms: dict[Length, Contributions] = defaultdict(list)
    for length, origin in rows:
        if coordinates(length) and _is_along_one_branch(tree, length):
            scale, unit = _normalized(length)
            terms[unit].append((scale**2, origin))
    return terms


def _normalized(length: Length) -> tuple[float, Length]:
    """A scale, and a length whose Jacobian is the given one's divided by that."""
    if isinstance(length, TendonPath):
        return length.gear, replace(length, gear=1.0)
    if not isinstance(length, tuple):
        return 1.0, length
    scale = length[0].coefficient
    return scale, tuple(Term(0, term.velocity, term.coefficient / scale) for term in length)


def _is_along_one_branch(tree: Tree, length: Length) -> bool:
    """MuJoCo leaves damping explicit if it would couple coordinates that M does not."""
    own, coordinate = set(coordinates(length)), tree.tables.coordinate
    paths = (columns_to(tree, j) for j in range(tree.sizes["columns"]))
    return any(own <= {coordinate[j] for j in path} for path in paths)


def sources(tree: Tree, method: str) -> Iterator[Source[DampingInputs]]:
    """A row for each term that `solve_free_bodies` does not take."""
    solved_apart = _lone_coordinates(tree) if method == "implicitfast" else set()
    if method == "implicitfast":
        yield from fluid_damping.sources(tree, solved_apart)
    for length, contributions in _terms(tree, method).items():
        if solved_apart.isdisjoint(own := coordinates(length)):
            yield Source(EQUALITY, [own], partial(_write_row, length, contributions))


def has_damping_rows(tree: Tree, method: str) -> bool:
    return next(sources(tree, method), None) is not None


def has_varying_rows(tree: Tree) -> bool:
    """Whether the J of any term of implicitfast depends on the positions."""
    return not all(isinstance(length, tuple) for length in _terms(tree, "implicitfast"))


def _write_row(length: Length, contributions: Contributions, at: DampingInputs, rows: Rows) -> None:
    J = at.lengths[length].J.entries
    reference = -sum(c * at.a[k] for k, c in J.items())
    rows(0).write([[*J.values()]], [reference], at.h * at.coefficient(contributions))


def lone_free_bodies(tree: Tree) -> list[int]:
    """The bodies on a free joint that have no moving joint inboard or outboard.

    With hard constraints, which may hold such a body, there are none.
    """
    tables = tree.tables
    return [
        i
        for i, body in tree.outward
        if isinstance(body.joint, Free)
        and not tree.hard_constraints
        and tables.previous[tables.first_column[i]] == NO_COLUMN
        and tables.last_column[i] not in tables.previous.values
    ]


def _lone_coordinates(tree: Tree) -> set[int]:
    return {k for i in lone_free_bodies(tree) for k in tree.bodies[i].coordinates}


def implicit_drag(method: str, world: SubtreeOrigins, qd: Array) -> fluid_damping.Entries:
    """The fluid's part of D. Only implicitfast has one."""
    if method != "implicitfast":
        return defaultdict(int)
    return fluid_damping.matrix(world, qd, _lone_coordinates(world.tree))


def solve_free_bodies(at: DampingInputs, columns: Columns, qd: Array, change: Array) -> None:
    """For each lone free body, solve (M + h D) Δa = -h D a, where D includes ∂bias/∂q̇."""
    tree, terms = at.tree, _terms(at.tree, "implicitfast")
    for i in lone_free_bodies(tree):
        body, first, last = tree.bodies[i], tree.tables.first_column[i], tree.tables.last_column[i]
        note(f"The gyroscopic forces and the damping of {body.name}.")
        I, own = columns.inertia(last), body.coordinates
        S = {k: columns.S(j) for j, k in enumerate(own, start=first)}
        v = sum((S[k] * qd[k] for k in own), Motion()).bound()
        drift = Motion(Vector(), v.linear.cross(v.angular))  # Ṡ q̇, about the body's own origin.
        bias = (I @ drift + v.cross_force((I @ v).bound())).bound()
        efforts = {k: let(S[k].dot(bias)) for k in own}
        by_velocity = {k: Tangent({qd[k]: 1}) for k in own}
        D = {(j, k): by_velocity[k](efforts[j]) + at.fluid[j, k] for k, j in product(own, own)}
        for length, contributions in terms.items():
            if coordinates(length)[0] in own:
                b, J = at.coefficient(contributions), at.lengths[length].J.entries.items()
                for (j, x), (k, y) in product(J, J):
                    D[j, k] += x * y * b
        D, momenta = {key: let(x) for key, x in D.items()}, {k: (I @ S[k]).bound() for k in own}
        matrix = [
            [let(S[j].dot(momenta[k]) + (j == k) * tree.armature[k] + at.h * D[j, k]) for k in own]
            for j in own
        ]
        right = [-at.h * let(dot([D[j, k] for k in own], [at.a[k] for k in own])) for j in own]
        change[own.start : own.stop].write(_gauss_jordan(matrix, right))


def _gauss_jordan(matrix: list[list[Scalar]], right: list[Scalar]) -> list[Scalar]:
    """Solve without pivoting, since the positive definite M dominates the matrix."""
    rows = [[*row, let(entry)] for row, entry in zip(matrix, right, strict=True)]
    for n in range(len(rows)):
        inverse = let(1 / rows[n][n])
        pivot = [let(entry * inverse) for entry in rows[n]]
        rows = [[let(x - row[n] * p) for x, p in zip(row, pivot, strict=True)] for row in rows]
        rows[n] = pivot
    return [row[-1] for row in rows]
