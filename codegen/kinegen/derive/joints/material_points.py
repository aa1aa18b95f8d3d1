"""The joints that move a material point of a flexible body.

Like a mimic joint, each borrows coordinates. So the tree's algorithms give the point's kinematics,
the effect of a load on it, and the dynamics of whatever is mounted on it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from kinegen.derive.algebra import hermite
from kinegen.derive.algebra.quaternions import Quaternion, angular_velocity
from kinegen.derive.algebra.rotations import Attitude, Rotation, Turn
from kinegen.derive.algebra.spatial import Motion, Transform
from kinegen.derive.algebra.vectors import Vector, dot
from kinegen.derive.joints.base import Joint, Values
from kinegen.model.flexible.cables import Cable
from kinegen.model.flexible.modal_links import ModalLink
from kinegen.model.material_points import CablePoint, MaterialPoint, MeshPoint
from kinegen.model.records import Matrix
from kinegen.model.tree.layout import Drive, Layout
from kinegen.program.recorder import let
from kinegen.program.tangent import Tangent


@dataclass(frozen=True, eq=False)
class Linear:
    """The vector origin + columns q."""

    origin: Matrix
    columns: Matrix

    def __call__(self, q: Values) -> Vector:
        return (Vector(self.origin) + Vector(dot(row, q) for row in self.columns)).bound()

    @property
    def rates(self) -> list[Vector]:
        return list(map(Vector, self.columns.T))


class Displacement(Joint):
    """Moves a point linearly in the coordinates, without turning it."""

    def __init__(self, position: Linear) -> None:
        self.position, self.position_count = position, position.columns.shape[1]

    @property
    def velocity_count(self) -> int:
        return self.position_count

    def rotations(self, q: Values) -> tuple[Rotation, ...]:
        return ()

    def turning(self, q: Values) -> list[Vector]:
        """The angular velocity per unit of each coordinate, in the parent's axes."""
        return [Vector()] * len(q)

    def transform(self, q: Values) -> Transform:
        return Transform(self.position(q), self.rotations(q))

    def local_subspace(self, q: Values) -> list[Motion]:
        X, columns = self.transform(q), zip(self.turning(q), self.position.rates, strict=True)
        return [Motion(X.to_child(w), X.to_child(v)).bound() for w, v in columns]

    def subspace(self, q: Values) -> list[Motion]:
        return self.local_subspace(q)

    def acceleration(self, q: Values, qd: Values, qdd: Values) -> Motion:
        w = sum((axis * rate for axis, rate in zip(self.turning(q), qd, strict=True)), Vector())
        drift = Vector(map(Tangent(zip(q, qd, strict=True)), w))
        return self.motion(q, qdd) + Motion(self.transform(q).to_child(drift))


class AlongSlope(Displacement):
    """Also turns x along a planar cable's slope r′."""

    def __init__(self, position: Linear, slope: Linear) -> None:
        super().__init__(position)
        self.slope = slope

    def rotations(self, q: Values) -> tuple[Rotation, ...]:
        slope = self.slope(q)
        tangent = (slope * (1 / sp.sqrt(let(slope.dot(slope))))).bound()
        return (Turn(2, tangent[0], tangent[1]),)

    def turning(self, q: Values) -> list[Vector]:
        slope = self.slope(q)
        return [slope.cross(rate) * (1 / let(slope.dot(slope))) for rate in self.slope.rates]


class MeanRotation(Displacement):
    """Also turns by exp(θ), for a rotation vector θ that is linear in the coordinates."""

    def __init__(self, position: Linear, theta: Linear) -> None:
        super().__init__(position)
        self.theta = theta

    def rotations(self, q: Values) -> tuple[Rotation, ...]:
        return (Attitude(Quaternion.exp(self.theta(q)).matrix()),)

    def turning(self, q: Values) -> list[Vector]:
        return [angular_velocity(self.theta(q), rate) for rate in self.theta.rates]


def material_joint(layout: Layout, point: MaterialPoint) -> tuple[Joint, Drive]:
    if isinstance(point, CablePoint):
        cable = layout.cables[point.cable]
        return _on_cable(cable, point, layout.drives[cable.coordinates_name])
    link = layout.modal_links[point.link]
    return _on_mesh(link, point), layout.drives[link.coordinates_name]


def cable_map(cable: Cable, element: int, S: Sequence[float]) -> tuple[Matrix, Matrix]:
    """Σ S_k e_k as a constant, and a column for the source of each of an element's coordinates."""
    constant, weight, _ = (part[cable.entries(element, element + 1)] for part in cable.nodal_map)
    columns = np.kron(S, np.eye(3, cable.dimension))
    return columns @ constant, columns * weight


def _on_cable(cable: Cable, point: CablePoint, drive: Drive) -> tuple[Joint, Drive]:
    index = cable.nodal_map.source[cable.entries(point.element, point.element + 1)]
    position, slope = (
        cable_map(cable, point.element, hermite.shape(point.fraction, cable.element_length, order))
        for order in (0, 1)
    )
    used = index[position[1].any(axis=0) | slope[1].any(axis=0)].tolist()
    sources = index[:, None] == np.arange(used[0], used[-1] + 1)
    r, r_s = (Linear(origin, columns @ sources) for origin, columns in (position, slope))
    drive = replace(drive, position=drive.position + used[0], velocity=drive.velocity + used[0])
    return AlongSlope(r, r_s) if cable.dimension == 2 else Displacement(r), drive


def _on_mesh(link: ModalLink, point: MeshPoint) -> Joint:
    w, nodes = np.array(point.weights), list(point.nodes)
    x, shapes = link.positions[nodes], link._shapes[nodes]
    position = Linear(w @ x + point.offset, np.tensordot(w, shapes, 1))
    if not point.turns:
        return Displacement(position)
    # The rotation that best fits the displacements: θ = W⁻¹ Σ w ρ × u.
    rho = x - w @ x
    W = w @ np.sum(rho**2, axis=1) * np.eye(3) - rho.T * w @ rho
    moments = np.tensordot(w, np.cross(rho[:, :, None], shapes, axis=1), 1)
    return MeanRotation(position, Linear(np.zeros(3), np.linalg.solve(W, moments).astype(float)))
