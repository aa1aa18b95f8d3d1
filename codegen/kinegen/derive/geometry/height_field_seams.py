"""MuJoCo's rules for a hit on a wall or an edge that a prism shares with its neighbour.

Such a hit is no contact with the field's surface, unless it is on a ridge and within its normal
cone. It moves to the prism's top face, or is left to the neighbours.
"""

from __future__ import annotations

from typing import NamedTuple

import sympy as sp

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.geometry.convex_points import LocalContact
from kinegen.derive.geometry.height_field_prisms import Prism
from kinegen.derive.geometry.height_field_shapes import support
from kinegen.derive.geometry.points import normalized_or, select
from kinegen.derive.geometry.shapes import PlacedShape
from kinegen.program.arrays import stored
from kinegen.program.operands import Condition, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import branch, let, note, round_off

#: Normals are parallel above this cosine, and a sine or a slope below `_LEVEL` is zero.
_PARALLEL, _LEVEL = 0.99999, 1e-5
#: A point within this fraction of the shape's radius from a face is on it. MuJoCo takes 1e-5 m.
_ON_FACE = 2e-4
#: A hit moves to the top face only if the shape is at most this many times as deep below it.
_DEPTH_RATIO = 7
#: The tangent of the angle by which the direction of a chord's far end is tilted.
_CHORD_TILT = 0.25


class Outer(NamedTuple):
    """A contact with the field's surface."""

    contact: LocalContact
    is_kept: Condition
    has_moved: Condition


class Seams(NamedTuple):
    """The rules for one shape."""

    shape: PlacedShape
    #: That of its bounding sphere.
    radius: Scalar
    margin: Scalar
    #: How far it must move to leave the field through a side or the bottom.
    way_out: Scalar

    def on_surface(
        self, prism: Prism, hit: LocalContact, lowest: Vector, where: Condition
    ) -> Outer:
        """A hit as it is, or moved. `lowest` is the support point against the top's normal."""
        (distance, point, n), up, margin = hit, prism.normal, self.margin
        tolerance = let(_ON_FACE * self.radius + round_off() * let(sum(prism.grid.spacing)))
        is_inner, is_crease = _leaning(prism, (point - n * (distance / 2)).bound(), n, tolerance)
        depth = -prism.height(lowest)
        may_move = let(where & is_inner & (depth <= self.way_out))
        # The height above the top face and the point, of a hit that has moved.
        moved = stored("moved", [margin, *point])
        with branch(may_move):
            note("Take the shape's lowest point, its witness or a chord, if that is over the face.")
            # The witness turns with the normal about half the margin.
            witness = (point + n * ((distance - margin) / 2) + up * (margin / 2)).bound()
            limit = sp.Min(let(_DEPTH_RATIO * (margin - distance) + tolerance), 2 * self.radius)
            is_shallow = (depth <= limit) & (let(up.dot(witness - self.shape.centre)) <= tolerance)
            may_take_witness = let(may_move & is_crease & is_shallow)
            has_lowest, has_witness = (
                prism.covers(prism.foot(x), tolerance) for x in (lowest, witness)
            )
            target = select(has_lowest, lowest, witness)
            is_over = may_move & has_lowest | may_take_witness & has_witness
            moved.write([Select(is_over, prism.height(target), margin), *prism.foot(target)])
            with branch(needs_chord := let(may_take_witness & ~has_lowest & ~has_witness)):
                moved.write(select(needs_chord, self._chord(prism, lowest, needs_chord), moved))
        height = moved[0]
        contact = LocalContact(
            let(Select(is_inner, height, distance)),
            select(is_inner, Vector(moved[1:]) + up * (height / 2), point),
            select(is_inner, up, n),
        )
        return Outer(contact, let(where & (contact.distance < margin)), is_inner)

    def _chord(self, prism: Prism, lowest: Vector, where: Condition) -> list[Scalar]:
        """The height over the top's centroid of a chord from the lowest point, and that centroid.

        The height is the margin if the chord ends before it.
        """
        up, centroid = prism.normal, (sum(prism.corners, Vector()) * (1 / 3)).bound()
        offset = (centroid - prism.foot(lowest)).bound()
        along = normalized_or(Vector(), offset, self.radius)
        direction = ((along * _CHORD_TILT - up) * (1 + _CHORD_TILT**2) ** -0.5).bound()
        far = support(self.shape, direction, where).point + (direction + up) * (self.margin / 2)
        chord = (far - lowest).bound()
        run, needed = let(chord.dot(along)), let(offset.dot(along))
        reaches = let((run >= needed) & (run > 0))
        height = prism.height(lowest) + needed * let(chord.dot(up)) / Select(reaches, run, 1)
        return [Select(reaches, height, self.margin), *centroid]


def _leaning(
    prism: Prism, witness: Vector, n: Vector, tolerance: Scalar
) -> tuple[Condition, Condition]:
    """Whether a normal leans over an inner wall that the witness is on, and only over creases.

    The field's rim is no crease, nor is a seam of two coplanar triangles.
    """
    upward, level = prism.upward, let(_LEVEL * sp.Min(*prism.grid.spacing))
    is_on_top = let(prism.height(witness) >= -tolerance)
    is_on_face = (let(n.dot(prism.normal)) > _PARALLEL) | (n[2] < -_PARALLEL)
    is_inner, is_crease = sp.false, sp.true
    for k, (is_shared, bend) in enumerate(prism.neighbours()):
        touches, outward = let(prism.outside(witness)[k] >= -tolerance), let(n.dot(prism.walls[k]))
        other = (upward - prism.walls[k] * bend).bound()
        # In proportion to the sines of the angles about the edge, from each top's normal to n.
        across = n.cross(prism.edges[k]).bound()
        past_own, past_other = (let(across.dot(x)) > level for x in (upward, other))
        leans = let(touches & (is_on_top & past_own | ~is_on_top & (outward > _LEVEL)))
        is_ridge = let(is_on_top & (bend < -_LEVEL))
        lengths = let(upward.dot(upward)) * let(other.dot(other))
        is_flat = is_on_top & ~is_ridge & (let(upward.dot(other)) ** 2 > _PARALLEL**2 * lengths)

        is_on_face = let(is_on_face | touches & ~is_shared & (outward > _PARALLEL))
        is_inner = let(is_inner | leans & is_shared & (past_other | ~is_ridge))
        is_crease = let(is_crease & ~(leans & (is_flat | ~is_shared)))
    return let(is_inner & ~is_on_face), is_crease
