"""Contact points of a shape on a height field, as MuJoCo chooses them.

A search goes through the prisms under the shape. Derivatives hold its choice fixed, and pass only
through the prisms that gave a contact.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Annotated, NamedTuple

import sympy as sp

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.geometry.choices import argmax
from kinegen.derive.geometry.convex_points import LocalContact
from kinegen.derive.geometry.height_field_candidates import (
    CONTACT_SIZE,
    MOST_CONTACTS,
    TRIANGLE_SIZE,
    Candidates,
    numbers,
    up_to,
)
from kinegen.derive.geometry.height_field_prisms import Grid, HeightFields, Prism, Triangle
from kinegen.derive.geometry.height_field_seams import Outer, Seams
from kinegen.derive.geometry.height_field_shapes import Hit, hit, support
from kinegen.derive.geometry.points import (
    Collider,
    Colliders,
    ContactPoint,
    only_if,
    select,
    tangent_of,
    with_sign,
)
from kinegen.derive.geometry.prisms import use_cap
from kinegen.derive.geometry.shapes import PlacedShape, Shapes
from kinegen.model.soft.scene import ShapeKind
from kinegen.program.adjoint import Adjoints
from kinegen.program.arrays import Array, Table, scratch, stored
from kinegen.program.linearize import Differential
from kinegen.program.operands import Condition, Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import branch, let, stop_gradient
from kinegen.program.routine import INDEX, In, Out, Routine
from kinegen.program.statements import Program

#: A harmless contact and triangle, for the lanes that have fewer than others.
_UNUSED = 0, 0, 0, 0, 0, 0, 1, *Triangle(0, 0, 1)

Number = Annotated[Index, INDEX]
#: The shape's pose in the field's frame, the margin, and whether the broad phase left the pair.
Query = Annotated[Array, In(14)]
ContactsOut = Annotated[Array, Out(MOST_CONTACTS, CONTACT_SIZE)]


class Terrain:
    """What the routines are derived for: the height fields, and one kind of shape."""

    def __init__(self, shapes: Shapes, kind: ShapeKind, has_patch: bool) -> None:
        self.shapes, self.kind, self.has_patch = shapes, kind, has_patch
        self.settings, self.sizes, self.prefix = shapes.settings, shapes.sizes, f"{kind}_"
        self.programs: dict[object, Program] = {}
        self.fields = HeightFields(shapes.geoms)
        radii = [geom.radius for geom in shapes.geoms]
        self.radii = Table("shape_radii", "Of each shape's bounding sphere.", radii)


class _Found(NamedTuple):
    contact: LocalContact
    #: The lanes that have it.
    where: Condition
    #: Whether it is a prism's hit as it is, before the rules for seams.
    is_hit: bool = False


class _Pair:
    """A field and a shape. The origin is the shape's centre, which keeps float32 precise."""

    def __init__(self, terrain: Terrain, field: Index, shape: Index, query: Array) -> None:
        pose, self.margin, self.is_near = Pose.of(query[:12]), query[12], query.booleans[13]
        self._has_patch, self.radius = terrain.has_patch, terrain.radii[shape]
        origin, size = Vector(map(stop_gradient, pose.p)), Vector(terrain.shapes.size[field])
        self.grid = grid = Grid(terrain.fields, field, size, origin)
        centred = Pose(pose.R, (pose.p - origin).bound())
        self._shape = terrain.shapes.placed(terrain.kind, shape, centred)
        least, greatest = (
            [support(self._shape, Vector.unit(i) * sign, self.is_near) for i in range(3)]
            for sign in (-1, 1)
        )
        lower, upper = (Vector(x[i].point[i] for i in range(3)) for x in (least, greatest))
        ways_out = (
            x for i in range(2) for x in (upper[i] - grid.lower[i], grid.upper[i] - lower[i])
        )
        way_out = let(sp.Min(*map(let, ways_out), evaluate=False))
        self._seams = Seams(self._shape, self.radius, self.margin, way_out, greatest[2])
        #: The shape's bounding box, with the margin.
        reach = Vector([self.margin] * 3)
        self.lower, self.upper = (lower - reach).bound(), (upper + reach).bound()
        # The shape is above a plane across its most upright axis, such as that of a foot's sole.
        axes = (
            [pose.R.column(i) for i in range(3)] if terrain.kind != "sphere" else [Vector.unit(2)]
        )
        axis = argmax(sp.Abs(x[2]) for x in axes)[1].vector(axes)
        self._up = Vector(with_sign(x, axis[2]) for x in axis)
        sole = support(self._shape, -self._up, self.is_near).point
        self._floor = let(self._up.dot(sole) - self.margin)

    def contacts(self, triangle: Triangle, where: Condition) -> Iterator[_Found]:
        """A prism's hit, and then its contacts with the field's surface. Yields within branches."""
        prism, shape, margin = Prism(self.grid, triangle), self._shape, self.margin
        top = let(sp.Max(*(let(self._up.dot(x)) for x in prism.corners), evaluate=False))
        with branch(where := let(where & (prism.highest >= self.lower[2]) & (top >= self._floor))):
            lowest = support(shape, -prism.normal, where)
            with branch(where := let(where & (prism.top.height(lowest.point) < margin))):
                for found in hit(prism, shape, margin, where):
                    with branch(touches := let(where & (found.contact.distance < margin))):
                        yield _Found(found.contact, touches, is_hit=True)
                        outer = self._seams.on_surface(prism, found.contact, lowest, touches)
                        with branch(outer.is_kept):
                            yield from self._patch(found, outer)

    def _patch(self, found: Hit, outer: Outer) -> Iterator[_Found]:
        """The corners of the patch where flat parts meet, or else the one contact."""
        if not (found.features and self._has_patch):
            yield _Found(outer.contact, outer.is_kept)
            return
        use_cap(found.features, outer.has_moved, outer.contact.normal, self._shape, outer.vertex)
        for contact in found.features.patch(outer.is_kept, outer.contact):
            yield _Found(contact, let(outer.is_kept & (contact.distance < self.margin)))

    def in_field(self, contact: LocalContact) -> list[Scalar]:
        return numbers(contact._replace(point=contact.point + self.grid.origin))


@Routine
def terrain_contacts(
    terrain: Terrain,
    field: Number,
    shape: Number,
    query: Query,
    count: Annotated[Array, Out(1)],
    triangles: Annotated[Array, Out(MOST_CONTACTS, TRIANGLE_SIZE)],
    contacts: ContactsOut,
) -> None:
    """The contacts of a shape with a height field, in the field's frame, and their triangles."""
    pair = _Pair(terrain, field, shape, query)
    candidates = Candidates(terrain, pair.radius)
    deepest = stored("deepest", [none := let(2 * (pair.margin + pair.radius)), *_UNUSED[1:]])
    is_near = pair.is_near & (pair.upper[2] >= pair.grid.lower[2])
    for triangle, is_left in pair.grid.under(pair.lower, pair.upper, is_near):
        for contact, where, is_hit in pair.contacts(triangle, is_left):
            if is_hit:
                is_deeper = where & (contact.distance < deepest[0] - candidates.tie)
                deepest.write(select(is_deeper, [*numbers(contact), *triangle], deepest))
            else:
                candidates.add(contact, triangle, where)
    # If the rules for seams drop every hit, the deepest stays.
    with branch(is_lost := let((candidates.count[0] < 1) & (deepest[0] < none))):
        candidates.rows[0].write(select(is_lost, deepest, candidates.rows[0]))
        candidates.count.add_at(0, Select(is_lost, 1, 0))
    candidates.finish()
    count[0] = candidates.count[0]
    for k, is_used in up_to(count[0], MOST_CONTACTS):
        row = select(is_used, candidates.rows[k], _UNUSED).entries
        contacts[k].write(pair.in_field(LocalContact.of(row[:CONTACT_SIZE])))
        triangles[k].write(row[CONTACT_SIZE:])


@Routine
def update_terrain_contacts(
    terrain: Terrain,
    field: Number,
    shape: Number,
    query: Query,
    count: Annotated[Array, In(1)],
    triangles: Annotated[Array, In(MOST_CONTACTS, TRIANGLE_SIZE)],
    contacts: ContactsOut,
) -> None:
    """Compute the contacts again, each as the nearest of those that its prism gives."""
    pair = _Pair(terrain, field, shape, query)
    for k, is_used in up_to(count[0], MOST_CONTACTS):
        known = [*map(stop_gradient, contacts[k])]
        contacts[k].write(known)
        least = stored("least", [stop_gradient(pair.radius**2)])
        triangle = Triangle(*map(stop_gradient, triangles[k]))
        for contact, where, _ in pair.contacts(triangle, is_used):
            again = pair.in_field(contact)
            offset = (Vector(again[1:4]) - Vector(known[1:4])).bound()
            squared = stop_gradient(offset.dot(offset))
            is_nearest = let(where & (squared <= least[0]))
            least[0] = Select(is_nearest, squared, least[0])
            contacts[k].write(select(is_nearest, again, contacts[k]))


@terrain_contacts.derivative
def _(terrain: Terrain, d: Differential, *arguments: Array) -> None:
    terrain_contacts(terrain, *arguments)
    d.through(update_terrain_contacts.call(terrain, *arguments))


@terrain_contacts.adjoint
def _(terrain: Terrain, bar: Adjoints, *arguments: Array) -> None:
    bar.through(update_terrain_contacts.call(terrain, *arguments))


def _contacts(
    field: PlacedShape, shape: PlacedShape, margin: Scalar, *, has_patch: bool
) -> Iterator[ContactPoint]:
    R = field.pose.R
    turn = Pose().R if shape.kind == "sphere" else R.T.times(shape.pose.R)
    pose = Pose(turn, R.T @ (shape.centre - field.centre))
    query = stored("query", [*pose, margin, Select(shape.is_near, 1, 0)])
    count, contacts = scratch("count", 1), scratch("on_field", MOST_CONTACTS, CONTACT_SIZE)
    arrays = query, count, scratch("triangles", MOST_CONTACTS, TRIANGLE_SIZE), contacts
    terrain = Terrain(shape.shapes, shape.kind, has_patch)
    terrain_contacts(terrain, field.number, shape.number, *arrays)
    for k, is_used in up_to(count[0], MOST_CONTACTS):
        distance, point, normal = LocalContact.of(contacts[k])
        n = (R @ normal).bound()
        contact = ContactPoint(distance, field.pose.point(point), n, tangent_of(n))
        yield only_if(is_used, contact, margin)


#: One point for each prism. With MuJoCo's flag `multiccd` off, this serves all shapes.
SINGLE = Collider(MOST_CONTACTS, partial(_contacts, has_patch=False))
_PATCHES = Collider(MOST_CONTACTS, partial(_contacts, has_patch=True))
COLLIDERS: Colliders = {
    ("height_field", "sphere"): SINGLE,
    ("height_field", "capsule"): _PATCHES,
    ("height_field", "ellipsoid"): SINGLE,
    ("height_field", "cylinder"): _PATCHES,
    ("height_field", "box"): _PATCHES,
    ("height_field", "hull"): _PATCHES,
}
