"""The elastic and damping forces of flexible bodies, and their tangent.

A cable's follow from its energy U = ½ ∫ EA ε² + EI |κ|² ds and its dissipation D, which has the
strains' rates in their place: the force is ∂U/∂e + ∂D/∂ė. That is derived once, at one Gauss point
of one element, and loops do the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import sympy as sp

from kinegen.derive.algebra.hermite import interpolate
from kinegen.derive.algebra.vectors import Vector, dot
from kinegen.derive.flexible.nodes import Nodal, NodalForces
from kinegen.derive.tree.parts import CablePart, ModalPart
from kinegen.derive.tree.signatures import Positions, Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, Table, scratch, stored, zeros
from kinegen.program.operands import Index, Scalar
from kinegen.program.recorder import let, loop, note
from kinegen.program.routine import In, Out, Routine
from kinegen.program.tangent import Tangent


@dataclass(frozen=True)
class _Law:
    """A strain of the derivatives r′, r″, ... and what resists it."""

    name: str
    points: Table
    order: int
    strain: Callable[..., list[Scalar]]
    stiffness: float
    damping: float

    def shapes(self, row: Array) -> list[list[Scalar]]:
        """From a row of `points`: the S that give each of those derivatives."""
        return [list(row[1 + 4 * n : 5 + 4 * n]) for n in range(self.order)]


def _laws(part: CablePart) -> tuple[_Law, _Law]:
    cable = part.cable

    def stretch(r_s: Vector) -> list[Scalar]:
        return [sp.sqrt(let(r_s.dot(r_s))) - 1 - let(cable.reference_strain)]

    def curvature(r_s: Vector, r_ss: Vector) -> list[Scalar]:
        return [*r_s.cross(r_ss) * (1 / let(r_s.dot(r_s))) - Vector(cable.rest_curvature)]

    return (
        _Law("axial", part.axial, 1, stretch, cable.axial_stiffness, cable.axial_damping),
        _Law("bending", part.bending, 2, curvature, cable.bending_stiffness, cable.bending_damping),
    )


class _GaussPoint:
    """The energy at a point, as a function of u, which joins the derivatives of r there."""

    def __init__(self, law: _Law, row: Array, e: list[Scalar], e_dot: list[Scalar]) -> None:
        self.S, axes = law.shapes(row), range(len(e) // 4)
        derivatives = [interpolate(S, e) for S in self.S]
        self.u = [r[a] for r in derivatives for a in axes]
        self.u_dot = [r[a] for r in (interpolate(S, e_dot) for S in self.S) for a in axes]
        strain = law.strain(*derivatives)
        rate = list(map(Tangent(zip(self.u, self.u_dot, strict=True)), strain))
        self.energy = let(row[0] * let(law.stiffness / 2) * let(dot(strain, strain)))
        self.dissipation = let(row[0] * let(law.damping / 2) * let(dot(rate, rate)))

    def stress(self) -> list[Scalar]:
        """∂U/∂u + ∂D/∂u̇"""
        return [
            let(Tangent({u: 1})(self.energy) + Tangent({u_dot: 1})(self.dissipation))
            for u, u_dot in zip(self.u, self.u_dot, strict=True)
        ]


def _nodal(S: list[list[Scalar]], stress: list[Scalar]) -> list[Scalar]:
    """From forces on u to forces on e."""
    d = len(stress) // len(S)
    return [dot(S_k, stress[a::d]) for S_k in zip(*S, strict=True) for a in range(d)]


class _Mesh:
    """A cable in one state."""

    def __init__(self, part: CablePart, q: Array, qd: Array | None) -> None:
        self.part, self.e = part, Nodal(part, "e", lambda k: part.position(q, k))
        is_damped = part.cable.axial_damping or part.cable.bending_damping
        self.e_dot = None
        if qd is not None and is_damped:
            self.e_dot = Nodal(part, "e_rates", lambda k: part.rate(qd, k))

    def rules(self) -> Iterator[tuple[_Law, Array]]:
        """In loops: each law, and the row of each of its Gauss points."""
        for law in _laws(self.part):
            note(f"At each Gauss point of the {law.name} energy.")
            with loop(0, len(law.points.values)) as n:
                yield law, law.points[n]

    def point(self, law: _Law, row: Array, element: Index) -> _GaussPoint:
        e = self.e.of(element)
        return _GaussPoint(law, row, e, self.e_dot.of(element) if self.e_dot else [0] * len(e))

    def points(self) -> Iterator[tuple[Index, _GaussPoint]]:
        """In loops, of which that over the elements is innermost: each element and Gauss point."""
        for law, row in self.rules():
            with loop(0, self.part.cable.elements) as i:
                yield i, self.point(law, row, i)


@Routine
def add_element_forces(tree: Tree, q: Positions, qd: Rates, out: RatesOut) -> None:
    """Add the generalized forces with which the flexible bodies resist their deformation."""
    for part in tree.flexible.values():
        if isinstance(part, CablePart):
            forces = NodalForces(part)
            for i, point in _Mesh(part, q, qd).points():
                forces.add(i, _nodal(point.S, point.stress()))
            forces.add_to(out, -1)
        elif isinstance(part, ModalPart):
            note("The modal stiffness resists each mode's amplitude, and by damping its rate.")
            first, start = part.drive.velocity, part.drive.position
            with loop(0, part.count) as j:
                stretch = let(q[start + j] + let(part.link._damping) * qd[first + j])
                with loop(0, part.count) as i:
                    out.add_at(first + i, -part.stiffness[j][i] * stretch)


def add_elastic_energy(tree: Tree, q: Array, out: Array) -> None:
    for part in tree.flexible.values():
        if isinstance(part, CablePart):
            for _, point in _Mesh(part, q, None).points():
                out.add_at(0, point.energy)
        elif isinstance(part, ModalPart):
            zeta = q[part.drive.position : part.drive.position + part.count]
            with loop(0, part.count) as i, loop(0, part.count) as j:
                out.add_at(0, zeta[i] * part.stiffness[i][j] * zeta[j] / 2)


@Routine
def element_matrices(
    tree: Tree,
    q: Positions,
    qd: Rates,
    weights: Annotated[Array, In(3)],
    out: Annotated[Array, Out("element_entries")],
) -> None:
    """For each element in turn, a weighted sum of its tangent stiffness, its damping and, in a
    cable, its mass. The manifest's "blocks" give the coordinate of each row.
    """
    start = 0
    for part in tree.flexible.values():
        count, size = len(part.blocks), len(part.blocks[0])
        blocks = out[start : start + count * size**2].reshaped(count, size, size)
        start += blocks.size
        if isinstance(part, CablePart):
            _cable_matrices(part, q, qd, weights, blocks)
        elif isinstance(part, ModalPart):
            scale = let(weights[0] + weights[1] * let(part.link._damping))
            with loop(0, size) as i, loop(0, size) as j:
                blocks[0][i][j] = scale * part.stiffness[i][j]


def _cable_matrices(part: CablePart, q: Array, qd: Array, weights: Array, blocks: Array) -> None:
    d, count, (stiffness, damping, mass) = part.dimension, len(blocks), weights
    mesh, entries = _Mesh(part, q, qd), zeros("entries", 4 * d, 4 * d, count)
    for law, gauss in mesh.rules():
        # How the nodal forces change with each entry of u, which e moves through S.
        changes = scratch("changes", 4 * d, law.order * d, count)
        with loop(0, count) as i:
            point = mesh.point(law, gauss, i)
            stress = point.stress()
            for n, (u, u_dot) in enumerate(zip(point.u, point.u_dot, strict=True)):
                tangent = Tangent({u: stiffness, u_dot: damping} if mesh.e_dot else {u: stiffness})
                for row, change in enumerate(_nodal(point.S, [*map(tangent, stress)])):
                    changes[row][n][i] = change
        with loop(0, 4 * d) as row, loop(0, count) as i:
            along = _nodal(law.shapes(gauss), [change[i] for change in changes[row]])
            for column, entry in enumerate(along):
                entries[row][column].add_at(i, entry)
    note("Add the mass, and go from nodal coordinates to those of the model.")
    masses = stored("masses", (mass * let(m) for m in np.kron(part.element_mass, np.eye(d)).flat))
    with loop(0, count) as i, loop(0, 4 * d) as row, loop(0, 4 * d) as column:
        first = part.entries(i)[0]
        entry = entries[row][column][i] + masses[4 * d * row + column]
        blocks[i][row][column] = part.weight[first + row] * part.weight[first + column] * entry
