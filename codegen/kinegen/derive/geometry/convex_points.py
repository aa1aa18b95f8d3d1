"""The contact points of two convex shapes on lanes, in the frame of the first.

Searches that run one lane at a time find the touching features, and have no derivative. The lanes
compute the contacts from those, with a term that is linear in the motion of the second shape. That
term is zero, and gives the contacts their first derivatives. Higher ones would not be exact.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Annotated, NamedTuple

import sympy as sp

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import Matrix, Vector
from kinegen.derive.geometry.epa import epa
from kinegen.derive.geometry.gjk import cull, gjk
from kinegen.derive.geometry.minkowski import (
    SIMPLEX_SIZE,
    ConvexPairs,
    Pair,
    PairArray,
    Simplex,
    pose_and_margin,
)
from kinegen.derive.geometry.patches import (
    CORNERS,
    FEATURES_SIZE,
    PATCH_SIZE,
    Patch,
    find_patch,
)
from kinegen.derive.geometry.points import select
from kinegen.derive.geometry.polygons import CORNER_SIZE, Corner
from kinegen.derive.geometry.witnesses import WITNESS_SIZE, Witness, find_witness
from kinegen.program.arrays import Array, scratch, stored, zeros
from kinegen.program.operands import Condition, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import branch, broadcast, let, loop, stop_gradient
from kinegen.program.routine import In, Out, Routine, piecewise_constant


class LocalContact(NamedTuple):
    distance: Scalar
    point: Vector
    normal: Vector

    @staticmethod
    def of(entries: Iterable[Scalar]) -> LocalContact:
        distance, *rest = entries
        return LocalContact(distance, Vector(rest[:3]), Vector(rest[3:]))


class ConvexContact:
    """The contact of least overlap of a pair, in the lanes that `near_lanes` gave.

    Elsewhere, and where the shapes turn out to be out of reach, its distance is beyond the margin.
    """

    def __init__(self, pairs: ConvexPairs, pair: Array, is_near: Array) -> None:
        self._pairs, self._pair = pairs, pair
        #: What `patch` starts from: a normal, and three vertices of each shape.
        self.features = scratch("features", FEATURES_SIZE)
        self._radii, contact = scratch("radii", 2), scratch("contact", 7)
        deepest_contact(pairs, pair, is_near, self.features, self._radii, contact)
        self.deepest = LocalContact.of(contact)

    def patch(self, where: Condition, fallback: LocalContact) -> Iterator[LocalContact]:
        """The corners of the patch where flat parts meet, or else the fallback.

        It yields within a loop. A lane with fewer corners gets a distance beyond the margin.
        """
        points, is_wanted = scratch("points", CORNERS, 7), stored("wanted", [Select(where, 1, 0)])
        points[0].write([fallback.distance, *fallback.point, *fallback.normal])
        patch_contacts(self._pairs, self._pair, is_wanted, self.features, self._radii, points)
        with loop(0, CORNERS) as k, branch(points[k][0] < pose_and_margin(self._pair)[1]):
            yield LocalContact.of(points[k])


def near_lanes(pairs: ConvexPairs, pair: Array, where: Condition) -> Array:
    """One boolean: whether the shapes may be within their margin. Most pairs end here."""
    is_near = stored("is_near", [Select(where, 1, 0)])
    cull(pairs, pair, is_near)
    return is_near


@piecewise_constant
@Routine
def search(
    pairs: ConvexPairs,
    pair: PairArray,
    features: Annotated[Array, Out(FEATURES_SIZE)],
    radii: Annotated[Array, Out(2)],
    witness: Annotated[Array, Out(WITNESS_SIZE)],
) -> None:
    """If two shapes are within their margin: their features, their radii and their witness."""
    cores, found = Pair(pairs, pair), scratch("simplex", SIMPLEX_SIZE)
    reach, resolution, simplex = cores.reach, cores.resolution, Simplex.of(found)
    gjk(pairs, pair, stored("limit", [reach]), found)
    with branch(simplex.distance[0] <= resolution):
        epa(pairs, pair, found)
    with branch(simplex.distance[0] < reach + cores.tolerance):
        find_witness(pairs, pair, found, witness)
        features.write([*witness[:3], *simplex.vertices])
        radii.write(hull.radius for hull in cores)


class _Motion:
    """The displacement of B from where it is. It is zero, but has the derivative of B's pose."""

    def __init__(self, pose: Pose) -> None:
        self._pose = Pose.of(map(stop_gradient, pose))
        self._change = Pose.of(let(x - x0) for x, x0 in zip(pose, self._pose, strict=True))

    def of_vector(self, v: Vector) -> Vector:
        return (self._change.R @ (self._pose.R.T @ v)).bound()

    def of_point(self, x: Vector) -> Vector:
        return (self._change.p + self.of_vector(x - self._pose.p)).bound()


def _beyond(margin: Scalar) -> Scalar:
    return stop_gradient(margin + sp.Abs(margin) + 1)


@Routine
def deepest_contact(
    pairs: ConvexPairs,
    pair: PairArray,
    is_near: Annotated[Array, In(1)],
    features: Annotated[Array, Out(FEATURES_SIZE)],
    radii: Annotated[Array, Out(2)],
    contact: Annotated[Array, Out(7)],
) -> None:
    """The distance, point and normal at which two shapes are nearest, or overlap least."""
    (pose, margin), (x, y, z) = pose_and_margin(pair), map(Vector.unit, range(3))
    apart = Witness(z, Vector(), _beyond(margin), (x, y), (1, 1), [Matrix.scaling(0)] * 2)
    found = stored("witness", apart)
    features.clear()
    radii.clear()
    search.per_lane(is_near.booleans[0], pairs, pair, features, radii, found)

    motion, witness = _Motion(pose), Witness.of(found)
    n, H_b = witness.normal, witness.radii[1]
    v, turn = motion.of_point(witness.point + n * witness.distance), motion.of_vector(n)
    grown_a, grown_b = pairs.growth(pair, n)
    v += grown_b - grown_a
    flats = zip(witness.directions, witness.owners, strict=True)
    tilts = [Select(owner < 0, e.dot(turn), 0) for e, owner in flats]
    dn, da = witness.solve(v + H_b @ turn, tilts)
    a = witness.point + da + grown_a
    contact.write(_between(a, n + dn, let(witness.distance + n.dot(v)), radii))


@Routine
def patch_contacts(
    pairs: ConvexPairs,
    pair: PairArray,
    is_wanted: Annotated[Array, In(1)],
    features: Annotated[Array, In(FEATURES_SIZE)],
    radii: Annotated[Array, In(2)],
    points: Annotated[Array, Out(CORNERS, 7)],
) -> None:
    """The distance, point and normal at each corner of the patch where two shapes lie flat.

    Without a patch, the first row stays as it is. Unused rows have a distance beyond the margin.
    """
    pose, margin = pose_and_margin(pair)
    found, corners = zeros("patch", PATCH_SIZE), zeros("corners", CORNERS, CORNER_SIZE)
    find_patch.per_lane(is_wanted.booleans[0], pairs, pair, features, found, corners)
    patch = Patch.of(found)
    with loop(1, CORNERS) as k:
        points[k].write([_beyond(margin), *Vector(), *Vector.unit(2)])
    with loop(0, CORNERS) as k, branch(is_used := let(broadcast(k) < patch.corner_count)):
        point = _at_corner(patch, Corner.of(corners[k]), _Motion(pose), radii)
        points[k].write(select(is_used, point, points[k]))


def _between(a: Vector, n: Vector, distance: Scalar, radii: Array) -> list[Scalar]:
    """The contact of two shapes whose cores are some distance apart, from a point on the first."""
    distance = let(distance - radii[0] - radii[1])
    return [distance, *(a + n * (radii[0] + distance / 2)), *n]


def _at_corner(patch: Patch, corner: Corner, motion: _Motion, radii: Array) -> list[Scalar]:
    """A corner of the patch stays on the incident face or edge, and over the sides that cut it."""
    is_reversed = let(patch.is_reversed > 0)
    v, turn = motion.of_point(corner.point), motion.of_vector(patch.normal)
    rolling = patch.rolling * patch.rolling.dot(turn)
    carried = select(is_reversed, v, Vector())
    relative = (select(is_reversed, -v, v) + rolling).bound()
    # It slides back along the cut edge onto the side, or rises over a corner onto B's face.
    is_over_corner = let((corner.is_on_two_planes > 0) & (patch.has_edge < 1))
    along = select(is_over_corner, patch.reference, corner.edge)
    across = select(is_over_corner, patch.normal, corner.plane)
    slope = let(along.dot(across))
    is_cut = let(sp.Ne(slope, 0))
    slide = along * Select(is_cut, across.dot(relative) / Select(is_cut, slope, 1), 0)
    dx = select(is_over_corner, slide, relative - slide)
    height = let(patch.reference.dot(corner.point - patch.origin + dx))

    turns_with_b = is_reversed | (patch.has_edge < 1)
    n = (patch.normal + select(turns_with_b, turn, Vector())).bound()
    x = (corner.point + carried + dx).bound()
    on_first = select(is_reversed, x, x - patch.reference * height)
    cosine = Select(is_reversed, 1, let(patch.reference.dot(n)))
    return _between(on_first, n, height * cosine, radii)
