"""MuJoCo's two models of the forces of a fluid, with density ρ and viscosity β.

Each gives the wrench on a solid from its twist (ω, v) relative to the wind, in the solid's own axes
and at its centre. Both have the Stokes drag -8πβr³ω and -6πβrv of a sphere of the mean radius r.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
import sympy as sp

from kinegen.derive.algebra.spatial import Force, Motion, Transform
from kinegen.derive.algebra.vectors import CYCLE, Matrix, Vector
from kinegen.derive.joints.base import Values
from kinegen.derive.tree.configuration import Configuration
from kinegen.derive.tree.frames import exact
from kinegen.derive.tree.signatures import Positions, Rates, RatesOut
from kinegen.derive.tree.tree import Tree
from kinegen.model.records import Placement
from kinegen.model.soft.fluid import Ellipsoid, Fluid, InertiaBox, fluid_of
from kinegen.program.arrays import Array
from kinegen.program.operands import Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, note, round_off
from kinegen.program.reductions import root
from kinegen.program.routine import Routine


@dataclass(frozen=True)
class Immersed:
    """A box or an ellipsoid in a body of the tree."""

    body: int
    body_T_solid: Transform
    wrench: Callable[[Motion], Force]

    @staticmethod
    def of(tree: Tree, fluid: Fluid, solid: Ellipsoid | InertiaBox) -> Immersed:
        if isinstance(solid, Ellipsoid):
            place = tree.fixed_in(solid.link, solid.placement)
            return Immersed(place.body, exact(place.offset), partial(_on_ellipsoid, fluid, solid))
        link, place = tree.layout.links[solid.link], tree.places[solid.link]
        written = link.mass, *link.com, *np.array(link.inertia)[np.triu_indices(3)].tolist()
        mass, x, y, z, *tensor = tree.value(link.variables or written)
        axes = Matrix(solid.axes)
        moments = [let(axis.dot(Matrix.symmetric(tensor) @ axis)) for axis in axes.T.rows]
        centre = exact(place.offset).then(Transform(Vector((x, y, z))))
        frame = centre.then(exact(Placement(rotation=solid.axes).matrix))
        return Immersed(place.body, frame, partial(_on_box, fluid, _half_sizes(mass, moments)))


def wind(tree: Tree) -> Vector:
    fluid = fluid_of(tree.assembly)
    return Vector(np.array(fluid.wind).tolist()) if fluid else Vector()


def immersed(tree: Tree) -> list[Immersed]:
    if not (fluid := fluid_of(tree.assembly)):
        return []
    return [Immersed.of(tree, fluid, solid) for solid in fluid.solids(tree.layout)]


def fluid_efforts(at: Configuration, qd: Array | Values) -> list[Scalar]:
    """Jᵀf. The ground moves against the wind, so that each velocity is relative to the fluid."""
    tree, efforts = at.tree, list[Scalar]([0] * at.tree.nv)
    if not (solids := immersed(tree)):
        return efforts
    note("Outward: each body's velocity through the fluid.")
    v = {0: Motion(linear=-wind(tree))}
    for i, body in tree.outward:
        of_joint = (S * qd[k] for k, S in zip(body.coordinates, at.subspace(i), strict=True))
        v[i] = sum(of_joint, at.X(i).motion_to_child(v[body.parent])).bound()
    f: dict[int, Force] = defaultdict(Force)
    for solid in solids:
        note(f"The fluid's wrench on {tree.bodies[solid.body].name}.")
        twist = solid.body_T_solid.motion_to_child(v[solid.body]).bound()
        f[solid.body] += solid.body_T_solid.force_to_parent(solid.wrench(twist).bound())
    note("Inward: each joint carries the wrenches on its subtree.")
    for i, body in tree.inward:
        f[body.parent] += at.X(i).force_to_parent(carried := f[i].bound())
        for k, S in zip(body.coordinates, at.subspace(i), strict=True):
            efforts[k] += S.dot(carried)
    return efforts


@Routine
def fluid_forces(tree: Tree, q: Positions, qd: Rates, out: RatesOut) -> None:
    """The generalized forces of the fluid's drag and lift."""
    out.write(fluid_efforts(Configuration(tree, q), qd))


def _half_sizes(mass: Scalar, I: Values) -> list[Scalar]:
    """rᵢ² = 3 (Iⱼ + Iₖ - Iᵢ) / 2m. A link without mass has no size."""
    factor = let(Select(mass > 0, 1.5 / let(Select(mass > 0, mass, 1)), 0))
    return [root(factor * let(I[j] + I[k] - I[i])) for i, j, k in CYCLE]


def _stokes_drag(fluid: Fluid, radii: Values, twist: Motion) -> Force:
    r = let(sum(radii) / 3)
    scale = let(-math.pi * fluid.viscosity * r)
    return Force(twist.angular * (8 * scale * r**2), twist.linear * (6 * scale))


def _on_box(fluid: Fluid, r: Values, twist: Motion) -> Force:
    """τᵢ = -½ρ rᵢ (rⱼ⁴ + rₖ⁴) |ωᵢ| ωᵢ and fᵢ = -2ρ rⱼ rₖ |vᵢ| vᵢ."""
    angular = (r[i] * let(r[j] ** 4 + r[k] ** 4) / 2 for i, j, k in CYCLE)
    linear = (2 * r[j] * r[k] for _, j, k in CYCLE)
    # With the sign, |x| has the slope zero at rest, which is the mean of both sides.
    terms = zip((*angular, *linear), twist, strict=True)
    drag = Force.of(let(-fluid.density * c) * let(let(sp.sign(x)) * x) * x for c, x in terms)
    return drag + _stokes_drag(fluid, r, twist)


def _on_ellipsoid(fluid: Fluid, solid: Ellipsoid, twist: Motion) -> Force:
    """Drag, Kutta and Magnus lift, and the velocity products of the added mass."""
    w, v = twist.angular, twist.linear
    volume = 4 / 3 * math.pi * math.prod(solid.radii)
    magnus = w.cross(v) * (solid.coefficients.magnus_lift * volume)
    momentum = Force(_scaled(solid.added_inertia, w), _scaled(solid.added_mass, v))
    quadratic = Force(_angular_drag(solid, w), _drag_and_lift(solid, v) + magnus)
    per_density = quadratic - twist.cross_force(momentum)
    return per_density * fluid.density + _stokes_drag(fluid, solid.radii, twist)


def _drag_and_lift(solid: Ellipsoid, v: Vector) -> Vector:
    """-(C_blunt A + C_slender (A_max - A)) |v| v + C_Kutta A (n̂·v̂) (n̂ x v) x v.

    With the areas Aᵢ = π rⱼ rₖ and nᵢ = Aᵢ² v̂ᵢ, the area facing the flow is A = |n| / √(n·v̂).
    """
    C, r = solid.coefficients, solid.radii
    areas = [math.pi * r[j] * r[k] for _, j, k in CYCLE]
    speed, heading = _speed_and_heading(v)
    n = _scaled(((area / max(areas)) ** 2 for area in areas), heading)
    n_squared, facing = let(n.dot(n)), let(n.dot(heading))
    inverse = let(1 / n_squared)
    A = let(max(areas) * let(sp.sqrt(let(n_squared * let(1 / facing)))))
    drag = let(C.blunt_drag * A + C.slender_drag * (max(areas) - A))
    circulation: Vector = n.cross(v) * let(C.kutta_lift * A * let(facing * inverse))
    return Vector(circulation.cross(v) - v * (drag * speed))


def _angular_drag(solid: Ellipsoid, w: Vector) -> Vector:
    """-|c ∘ ω| ω, with cᵢ = C_angular Iᵢ + C_slender (max I - Iᵢ), Iᵢ = 8π rᵢ max(rⱼ, rₖ)⁴ / 15."""
    C, r = solid.coefficients, solid.radii
    I = np.array([8 / 15 * math.pi * r[i] * max(r[j], r[k]) ** 4 for i, j, k in CYCLE])
    c = C.angular_drag * I + C.slender_drag * (I.max() - I)
    if not (largest := float(np.abs(c).max())):
        return Vector()
    norm, _ = _speed_and_heading(_scaled((c / largest).tolist(), w))
    return Vector(w * let(-largest * norm))


def _speed_and_heading(v: Vector) -> tuple[Scalar, Vector]:
    """|v| and v / |v|, or zero and the x axis at rest.

    A speed counts as zero if its inverse cube, which second derivatives have, might overflow.
    """
    squared = let(v.dot(v))
    moves = let(squared > let(round_off() ** 3))
    speed = let(sp.sqrt(Select(moves, squared, 1)))
    heading = (Select(moves, x, int(i == 0)) for i, x in enumerate((v * (1 / speed)).bound()))
    return let(Select(moves, speed, 0)), Vector(heading).bound()


def _scaled(factors: Iterable[float], v: Vector) -> Vector:
    return Vector(factor * x for factor, x in zip(factors, v, strict=True)).bound()
