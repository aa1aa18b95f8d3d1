"""The branches of the simplest collision routines, as bounds on the shapes' relative pose."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import product
from math import inf
from typing import NamedTuple

import numpy as np

from kinegen.model.records import Matrix, Triple
from kinegen.model.soft.scene import ContactPair, Face, Geom
from kinegen.reference.soft.points import Placed

#: A dimensionless value, and the lower and upper bound that it must lie between.
Bounded = tuple[float | Matrix, float, float]

#: The components of a unit vector that count as zero, and those that count as parallel.
_ROUND_OFF, _PARALLEL = 4e-16, 4e-5
_CAPSULE_ZONES = {0: "side", 1: "+z end", -1: "-z end"}


class Branch(NamedTuple):
    #: Takes the two shapes and their deepest contact point.
    bounds: Callable[[Placed, Placed, Matrix], list[Bounded]] = lambda a, b, point: []
    #: How many contacts it has, and how deep the shallowest is, relative to the smaller shape.
    contacts: int = 1
    depth: tuple[float, float] = 0.01, 0.1
    #: Whether its contacts jump under any tilt, so that they have no derivative.
    is_singular: bool = False


def branches(pair: ContactPair) -> dict[str, Branch]:
    """By name. Coincident centres are left out, since round-off decides their normal.

    There are none for the routines whose branches are the `features` of their shapes.
    """
    match pair.first.kind, pair.second.kind:
        case "plane", "capsule":
            return _sunk(2) | {"upright": Branch(_upright, is_singular=True)}
        case "plane", "cylinder":
            return _sunk(4) | {"upright": Branch(_upright, 3, is_singular=True)}
        case "plane", "box":
            return _sunk(4)
        case "plane", "hull":
            faces = sorted(pair.second.faces, key=lambda face: len(face.corners))
            return {
                "on its face of fewest corners": _on_face(faces[0], 0.01),
                "on its face of most corners": _on_face(faces[-1], 0.01),
                "sunk past its origin": _on_face(faces[0], 2),
            }
        case ("plane", _) | ("sphere", "sphere"):
            return {"at any point": Branch()}
        case "sphere", "capsule":
            return {n: Branch(partial(_on_capsules, None, z)) for z, n in _CAPSULE_ZONES.items()}
        case "capsule", "capsule":
            return {
                f"{first} on {second}": Branch(partial(_on_capsules, a, b))
                for (a, first), (b, second) in product(_CAPSULE_ZONES.items(), repeat=2)
            } | {f"parallel, shifted by {n}": Branch(partial(_parallel, n), 2) for n in (-1, 0, 1)}
        case "sphere", "box":
            sides = {f"{s:+}{'xyz'[i]}": s * np.eye(3)[i] for i in range(3) for s in (1, -1)}
            outside = sides | {"an edge": np.array([1, 0, -1]), "a corner": np.array([-1, 1, 1])}
            return {
                f"outside {n}": Branch(partial(_outside_box, x)) for n, x in outside.items()
            } | {
                f"inside, nearest {n}": Branch(partial(_inside_box, x), depth=(0, inf))
                for n, x in sides.items()
            }
    return {}


def least_size(*geoms: Geom) -> float:
    """The smallest radius or half length among some shapes."""
    sizes = [x for geom in geoms for x in (*geom.size, np.abs(geom.vertices).max(initial=0))]
    return float(min(filter(None, sizes)))


def _sunk(contacts: int) -> dict[str, Branch]:
    """With every contact that the shape can have with a plane, either way up."""
    return {
        f"sunk, {z:+}z down": Branch(partial(_facing_down, (0, 0, z), 0.2), contacts, (0.01, inf))
        for z in (1, -1)
    }


def _on_face(face: Face, depth: float) -> Branch:
    return Branch(partial(_facing_down, face.normal, 0.99), min(len(face.corners), 4), (depth, inf))


def _facing_down(
    direction: Triple, cosine: float, plane: Placed, shape: Placed, point: Matrix
) -> list[Bounded]:
    return [(-plane.R[:, 2] @ shape.R @ direction, cosine, 1.0)]


def _upright(plane: Placed, shape: Placed, point: Matrix) -> list[Bounded]:
    return [(x, -_ROUND_OFF, _ROUND_OFF) for x in plane.R[:, 2] @ shape.R[:, :2]]


def _zone(sign: float, x: Matrix, half_length: float, radius: float) -> Bounded:
    """Whether x is well within ±half_length (sign 0), or beyond that end by a part of a radius."""
    return ((sign * x - half_length) / radius, 0.3, inf) if sign else (x / half_length, -0.8, 0.8)


def _on_capsules(first: int | None, second: int, a: Placed, b: Placed, x: Matrix) -> list[Bounded]:
    return [
        _zone(zone, (x - capsule.p) @ capsule.R[:, 2], capsule.geom.size[1], capsule.radius)
        for zone, capsule in ((first, a), (second, b))
        if zone is not None
    ]


def _parallel(shift: int, a: Placed, b: Placed, point: Matrix) -> list[Bounded]:
    """Their centres are `shift` times the longer half length apart, along the axis."""
    along = (b.p - a.p) @ a.R[:, 2] / max(a.geom.size[1], b.geom.size[1])
    tilts = [(x, -_PARALLEL, _PARALLEL) for x in b.R[:, 2] @ a.R[:, :2]]
    return [(along, shift - 0.2, shift + 0.2), *tilts]


def _outside_box(signs: Matrix, sphere: Placed, box: Placed, point: Matrix) -> list[Bounded]:
    centre = (sphere.p - box.p) @ box.R
    return list(map(partial(_zone, radius=sphere.radius), signs, centre, box.geom.size))


def _inside_box(normal: Matrix, sphere: Placed, box: Placed, point: Matrix) -> list[Bounded]:
    """The centre is less deep under the face with this normal than under any other."""
    centre, halves, unit = (sphere.p - box.p) @ box.R, box.geom.size, min(box.geom.size)
    return [
        ((half - n * x) / unit, 0.1, 0.4) if n else ((half - abs(x)) / unit, 0.5, inf)
        for n, x, half in zip(normal, centre, halves, strict=True)
    ]
