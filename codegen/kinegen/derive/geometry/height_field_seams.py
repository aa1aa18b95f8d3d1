"""MuJoCo's rules for a hit on a wall or an edge that a prism shares with its neighbour.

Such a hit is no contact with the field's surface, unless it is on a ridge and within its normal
cone. It moves to one of the prism's caps, the top or bottom face, or is left to the neighbours.
"""

from __future__ import annotations

from typing import NamedTuple

import sympy as sp

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.geometry.convex_points import LocalContact
from kinegen.derive.geometry.height_field_prisms import Cap, Prism
from kinegen.derive.geometry.height_field_shapes import support
from kinegen.derive.geometry.hulls import Support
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
#: A hit moves to a cap only if the shape is at most this many times as deep behind it.
_DEPTH_RATIO = 7
#: The tangent of the angle by which the direction of a chord's far end is tilted.
_CHORD_TILT = 0.25


class Outer(NamedTuple):
    """A contact with the field's surface."""

    contact: LocalContact
    is_kept: Condition
    has_moved: Condition
    #: The shape's vertex that is deepest behind the cap that it has moved to.
    vertex: Scalar


class Seams(NamedTuple):
    """The rules for one shape."""

    shape: PlacedShape
    #: That of its bounding sphere.
    radius: Scalar
    margin: Scalar
    #: How far it must move to leave the field through a side.
    way_out: Scalar
    #: Its support point along z.
    highest: Support

    def on_surface(
        self, prism: Prism, hit: LocalContact, lowest: Support, where: Condition
    ) -> Outer:
        """A hit as it is, or moved. `lowest` is the support point against the top's normal."""
        (distance, point, n), margin = hit, self.margin
        top, bottom, highest = prism.top, prism.bottom, self.highest
        tolerance = let(_ON_FACE * self.radius + round_off() * let(sum(prism.grid.spacing)))
        on_prism = (point - n * (distance / 2)).bound()
        is_inner, is_crease = _leaning(prism, on_prism, n, tolerance)

        note("Take the cap that the hit is on, or for a wall the one that is penetrated less.")
        is_on_bottom = let((n[2] < -_LEVEL) & (bottom.height(on_prism) >= -tolerance))
        is_bottom_nearer = bottom.height(highest.point) > top.height(lowest.point)
        takes_bottom = let(is_on_bottom | (n[2] <= _LEVEL) & is_bottom_nearer)
        cap = Cap(*(select(takes_bottom, x, y) for x, y in zip(bottom, top, strict=True)))
        deepest = select(takes_bottom, highest.point, lowest.point)
        depth = -cap.height(deepest)
        may_move = let(where & is_inner & (depth <= self.way_out))
        # The height over the cap and the point, of a hit that has moved.
        moved = stored("moved", [margin, *point])
        with branch(may_move):
            note("Take the shape's deepest point, its witness or a chord, if that is over the cap.")
            # The witness turns with the normal about half the margin.
            witness = (point + n * ((distance - margin) / 2) + cap.normal * (margin / 2)).bound()
            limit = sp.Min(let(_DEPTH_RATIO * (margin - distance) + tolerance), 2 * self.radius)
            is_facing = let(cap.normal.dot(witness - self.shape.centre)) <= tolerance
            # The bottom's seams are all coplanar.
            may_take_witness = let(
                may_move & is_crease & ~is_on_bottom & is_facing & (depth <= limit)
            )
            has_deepest, has_witness = (
                prism.covers(cap.foot(x), tolerance) for x in (deepest, witness)
            )
            target = select(has_deepest, deepest, witness)
            is_over = may_move & has_deepest | may_take_witness & has_witness
            moved.write([Select(is_over, cap.height(target), margin), *cap.foot(target)])
            with branch(needs_chord := let(may_take_witness & ~has_deepest & ~has_witness)):
                on_chord = self._chord(prism, cap, deepest, needs_chord)
                moved.write(select(needs_chord, on_chord, moved))
        height = moved[0]
        contact = LocalContact(
            let(Select(is_inner, height, distance)),
            select(is_inner, Vector(moved[1:]) + cap.normal * (height / 2), point),
            select(is_inner, cap.normal, n),
        )
        vertex = Select(takes_bottom, highest.vertex, lowest.vertex)
        return Outer(contact, let(where & (contact.distance < margin)), is_inner, vertex)

    def _chord(self, prism: Prism, cap: Cap, deepest: Vector, where: Condition) -> list[Scalar]:
        """The height over a cap's centroid of a chord from the deepest point, and that centroid.

        The height is the margin if the chord ends before it.
        """
        n, centroid = cap.normal, cap.foot((sum(prism.corners, Vector()) * (1 / 3)).bound())
        offset = (centroid - cap.foot(deepest)).bound()
        along = normalized_or(Vector(), offset, self.radius)
        direction = ((along * _CHORD_TILT - n) * (1 + _CHORD_TILT**2) ** -0.5).bound()
        far = support(self.shape, direction, where).point + (direction + n) * (self.margin / 2)
        chord = (far - deepest).bound()
        run, needed = let(chord.dot(along)), let(offset.dot(along))
        reaches = let((run >= needed) & (run > 0))
        height = cap.height(deepest) + needed * let(chord.dot(n)) / Select(reaches, run, 1)
        return [Select(reaches, height, self.margin), *centroid]


def _leaning(
    prism: Prism, witness: Vector, n: Vector, tolerance: Scalar
) -> tuple[Condition, Condition]:
    """Whether a normal leans over an inner wall that the witness is on, and only over creases.

    The field's rim is no crease, nor is a seam of two coplanar triangles.
    """
    upward, level = prism.upward, let(_LEVEL * sp.Min(*prism.grid.spacing))
    is_on_top = let(prism.top.height(witness) >= -tolerance)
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
