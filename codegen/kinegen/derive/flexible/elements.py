"""The elastic and damping forces of flexible bodies, and their tangent.

A cable's follow from its energy U = ½ ∫ EA ε² + EI |κ|² ds and its dissipation D, which has the
strains' rates in their place: the force is ∂U/∂e + ∂D/∂ė. That is derived once, at one Gauss point
of one element, and loops do the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated

import sympy as sp

from kinegen.derive.algebra.hermite import interpolate
from kinegen.derive.algebra.vectors import Vector, dot
from kinegen.derive.tree.parts import CablePart, ModalPart
from kinegen.derive.tree.signatures import Positions, Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.program.arrays import Array, Table, stored, zeros
from kinegen.program.operands import Scalar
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
        self.dimension = len(e) // 4
        self.S = [list(row[1 + 4 * n : 5 + 4 * n]) for n in range(law.order)]
        derivatives = [interpolate(S, e) for S in self.S]
        self.u = self._joined(derivatives)
        self.u_dot = self._joined([interpolate(S, e_dot) for S in self.S])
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

    def nodal(self, stress: list[Scalar]) -> list[Scalar]:
        """From forces on u to forces on e."""
        d = self.dimension
        return [dot(S_k, stress[a::d]) for S_k in zip(*self.S, strict=True) for a in range(d)]

    def _joined(self, vectors: list[Vector]) -> list[Scalar]:
        return [vector[a] for vector in vectors for a in range(self.dimension)]


def _gauss_points(part: CablePart, e: list[Scalar], e_dot: list[Scalar]) -> Iterator[_GaussPoint]:
    for law in _laws(part):
        note(f"At each Gauss point of the {law.name} energy.")
        with loop(0, len(law.points.values)) as n:
            yield _GaussPoint(law, law.points[n], e, e_dot)


@Routine
def add_element_forces(tree: Tree, q: Positions, qd: Rates, out: RatesOut) -> None:
    """Add the generalized forces with which the flexible bodies resist their deformation."""
    for part in tree.flexible.values():
        if isinstance(part, CablePart):
            with loop(0, part.cable.elements) as i:
                forces = zeros("forces", 4 * part.dimension)
                for point in _gauss_points(part, part.positions(q, i), part.rates(qd, i)):
                    forces.add(point.nodal(point.stress()))
                part.add_forces(out, i, [-force for force in forces])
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
            with loop(0, part.cable.elements) as i:
                for point in _gauss_points(part, part.positions(q, i), part.rates(None, i)):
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
    out.clear()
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
    d, (stiffness, damping, mass) = part.dimension, weights
    with loop(0, len(blocks)) as i:
        block = blocks[i]
        for point in _gauss_points(part, part.positions(q, i), part.rates(qd, i)):
            stress = point.stress()
            # How the nodal forces change with each entry of u, which e moves through S.
            changes = [
                stored("change", point.nodal(list(map(Tangent(seed), stress))))
                for seed in (
                    {u: stiffness, u_dot: damping}
                    for u, u_dot in zip(point.u, point.u_dot, strict=True)
                )
            ]
            with loop(0, 4 * d) as row:
                block[row].add(point.nodal([change[row] for change in changes]))
        for row in range(4 * d):
            for k, entry in enumerate(part.element_mass[row // d]):
                block[row].add_at(k * d + row % d, mass * let(entry))
        note("From nodal coordinates to those of the model.")
        sources = part.entries(i)[0]
        with loop(0, 4 * d) as row, loop(0, 4 * d) as column:
            scale = part.weight[sources + row] * part.weight[sources + column]
            block[row][column] = block[row][column] * scale
