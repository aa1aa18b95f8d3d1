"""The shapes of a scene as tables, and one of them at a pose."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import sympy as sp

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.geometry.hulls import Hulls
from kinegen.derive.geometry.minkowski import ConvexPairs
from kinegen.derive.joints.mount import Adjustable, mocap_rotation
from kinegen.derive.tree import frames
from kinegen.derive.tree.tree import Tree
from kinegen.model.soft.scene import ContactPair, Geom, ShapeKind
from kinegen.program.arrays import Array, Table
from kinegen.program.operands import Condition, Index


class Shapes:
    """The shapes of some pairs. A collision routine is derived for it, as others are for a tree."""

    def __init__(self, tree: Tree, pairs: Sequence[ContactPair]) -> None:
        self.settings, self.programs, self.sizes = tree.settings, tree.programs, tree.sizes
        self.geoms = list(dict.fromkeys(geom for p in pairs for geom in (p.first, p.second)))
        self.size = Table("shape_size", "Each shape's sizes.", [geom.size for geom in self.geoms])

    @cached_property
    def convex_pairs(self) -> ConvexPairs:
        return ConvexPairs(Hulls(self.geoms), self.settings)

    @cached_property
    def prisms(self) -> ConvexPairs:
        return ConvexPairs(self.convex_pairs.hulls, self.settings, has_prism=True)

    def placed(self, kind: ShapeKind, index: Index, pose: Pose) -> PlacedShape:
        return PlacedShape(kind, pose, Vector(self.size[index]), index, self)


def variable_pose(tree: Tree, geom: Geom, poses: Array) -> Pose:
    """That of a shape whose pose or size has parameters, from the bodies' poses."""
    assert geom.variables
    (xyz, rpy, xyzw), link = tree.value(geom.variables[:3]), tree.places[geom.link]
    mount = Adjustable(lambda: (xyz, mocap_rotation(xyzw), rpy), 0).transform([])
    pose = Pose.of(poses[link.body]).then(frames.exact(link.offset)).then(mount)
    return Pose(pose.R, pose.point(Vector(geom.variables.origin)))


class PlacedShape(NamedTuple):
    kind: ShapeKind
    pose: Pose
    size: Vector
    #: Its place in the tables of `shapes`, which is the same in all lanes.
    number: Index
    shapes: Shapes
    #: Of a pair's second shape: the lanes that the broad phase left. The others may be skipped.
    is_near: Condition = sp.true

    @property
    def centre(self) -> Vector:
        return self.pose.p

    @property
    def axis(self) -> Vector:
        return self.pose.R.column(2)
