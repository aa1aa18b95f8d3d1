"""The inverse inertia J M⁻¹ Jᵀ of links and joints at the reference position: MuJoCo's invweight0.

It scales a row's regulariser R. Here it is computed in NumPy, and where run-time parameters change
it, a subclass in `derive.soft` records the same formulas as a program.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, TypeVar

import numpy as np

from kinegen.model.items.assembly import Assembly
from kinegen.model.items.tendon_lengths import Links, length_and_jacobian, links_at_neutral
from kinegen.model.items.tendons import Tendon, TendonPath
from kinegen.model.records import GROUND, Ground, Matrix, Triple
from kinegen.model.soft import scene as records
from kinegen.model.soft.item import Joints
from kinegen.model.soft.lengths import axis_lengths
from kinegen.model.soft.model_items import GivenInverseInertias
from kinegen.model.soft.scene import MIN_VALUE, OnJoints, Scene
from kinegen.model.tree import inertia
from kinegen.model.tree.layout import Layout
from kinegen.model.tree.poses import link_poses
from kinegen.model.tree.scope import Scope
from kinegen_runtime import ModelError

#: The least translational value, as a fraction of the rotational one times the lever arm squared.
#: A wheel on a fixed axle has zero, so MuJoCo's rows on it are rigid, and singular if several.
_NEARLY_RIGID = 1e-7

#: A float, or a value of a program.
Real = Any
_Row = TypeVar("_Row", bound=OnJoints)


def vary(layout: Layout, scene: Scene) -> bool:
    """Whether run-time parameters can change any inverse inertia."""
    moving = _moving_links(layout)
    placed = [joint.parent for joint in layout.joints if joint.variables]
    rows = *scene.limits, *scene.frictions, *scene.couplings
    if placed and any(isinstance(joints, Tendon) for row in rows for joints in row.joints):
        return True  # Its Jacobian also depends on where the links that stand still are.
    return any(layout.links[link].variables for link in moving) or not moving.isdisjoint(placed)


def _moving_links(layout: Layout) -> set[str]:
    moving: set[str] = set()
    for joint in layout.joints:
        if joint.child in layout.drives or joint.parent in moving:
            moving.add(joint.child)
    return moving


class InverseInertias:
    def __init__(self, assembly: Assembly, scope: Scope, layout: Layout | None = None) -> None:
        """`layout` is the scope's own, or that with other values in place of its parameters."""
        self._scope, self._layout = scope, (layout := layout or scope.layout)
        self._given = next(iter(assembly.of_type(GivenInverseInertias)), GivenInverseInertias())
        self._moving = _moving_links(layout)
        self._sliders = {*self._given.sliders} - {joint.parent for joint in layout.joints}
        #: The slider that each of their joints carries.
        self._slides: dict[Joints, str] = {}
        carried: dict[str | Ground, str] = {link: link for link in self._sliders}
        for joint in reversed(layout.joints):
            if link := carried.get(joint.child):
                carried[joint.parent] = self._slides[joint.name] = link
        self.of_link = cache(self._of_link)

    def filled(self, scene: Scene) -> Scene:
        """The scene with these inverse inertias, and without the welds on which nothing moves."""

        def on_joints(items: tuple[_Row, ...]) -> tuple[_Row, ...]:
            return tuple(replace(x, inverse_inertia=self.of_joints(x)) for x in items)

        welds = (weld for weld in scene.welds if not self._moving.isdisjoint(weld.links))
        return replace(
            scene,
            pairs=tuple(replace(x, inverse_inertia=self._of_pair(x)) for x in scene.pairs),
            limits=on_joints(scene.limits),
            ball_limits=on_joints(scene.ball_limits),
            frictions=on_joints(scene.frictions),
            couplings=on_joints(scene.couplings),
            welds=tuple(replace(x, inverse_inertias=self.of_weld(x)) for x in welds),
        )

    def of_joints(self, item: OnJoints) -> Real:
        """That of a joint or tendon. A coupling has the sum of its two."""
        return sum(map(self._of_length, item.joints), 0.0)

    def of_weld(self, weld: records.Weld) -> tuple[Real, Real]:
        """For translation and for rotation."""
        ends = zip(weld.links, weld.placements, strict=True)
        return self._between(*(self.at_point(link, placement.xyz) for link, placement in ends))

    def at_point(self, link: str | Ground, point: Triple, radius: float = 0.0) -> tuple[Real, ...]:
        """A link's for translation, the least for a sphere about this point, and for rotation."""
        if link is GROUND or link not in self._moving:
            return 0.0, 0.0, 0.0
        (linear, angular), arm = self.of_link(link), self._distance(link, point) + radius
        return linear, _NEARLY_RIGID * angular * arm**2, angular

    def _of_pair(self, pair: records.ContactPair) -> Real:
        ends = (self.at_point(x.link, x.placement.xyz, x.radius) for x in (pair.first, pair.second))
        return self._between(*ends)[0]

    def _between(self, first: tuple[Real, ...], second: tuple[Real, ...]) -> tuple[Real, Real]:
        linear, least, angular = (a + b for a, b in zip(first, second, strict=True))
        larger = self._larger
        return larger(larger(linear, least), MIN_VALUE), larger(angular, MIN_VALUE)

    def _of_link(self, link: str) -> tuple[Real, Real]:
        """For translation and for rotation."""
        if link in self._given.links:
            return self._given.links[link]
        if link in self._sliders:
            return 1 / self._larger(self._mass(link), MIN_VALUE), 0.0
        return self._traces(link)

    def _of_length(self, joints: Joints) -> Real:
        """J M⁻¹ Jᵀ, or for a joint with several axes the mean over those."""
        if not (axes := axis_lengths(self._scope, joints)):
            return 0.0
        if joints in self._given.joints:
            return self._given.joints[joints]
        if joints in self._slides:
            return self.of_link(self._slides[joints])[0]
        rows = [self._row(x) if isinstance(x, TendonPath) else records.jacobian(x) for x in axes]
        return sum(a * b * self._entry(i, j) for J in rows for i, a in J for j, b in J) / len(rows)

    def _row(self, path: TendonPath) -> tuple[tuple[int, Real], ...]:
        """A spatial tendon's Jacobian."""
        J = length_and_jacobian(path, self._links)[1]
        return tuple((k, float(J[k])) for k in path.coordinates)

    def _mass(self, link: str) -> Real:
        return self._layout.links[link].mass

    def _larger(self, a: Real, b: Real) -> Real:
        return max(a, b)

    def _distance(self, link: str, point: Triple) -> Real:
        """From the centre of mass."""
        return math.dist(point, self._layout.links[link].com)

    def _traces(self, link: str) -> tuple[Real, Real]:
        """A third of the trace of J M⁻¹ Jᵀ at its centre of mass, for translation and rotation."""
        J = self._jacobians[link]
        angular, linear = np.diag(J @ self._M_inverse @ J.T).reshape(2, 3).mean(axis=1).tolist()
        return linear, angular

    def _entry(self, i: int, j: int) -> Real:
        """Of M⁻¹."""
        return float(self._M_inverse[i, j])

    @cached_property
    def _poses(self) -> inertia.Poses:
        return link_poses(self._layout, np.array(self._layout.neutral))

    @cached_property
    def _links(self) -> Links:
        return links_at_neutral(self._layout)

    @cached_property
    def _jacobians(self) -> dict[str, Matrix]:
        return inertia.link_jacobians(self._layout, self._poses)

    @cached_property
    def _M_inverse(self) -> Matrix:
        try:
            root = np.linalg.inv(np.linalg.cholesky(inertia.mass_matrix(self._layout, self._poses)))
        except np.linalg.LinAlgError:
            raise ModelError(
                "the mass matrix is singular at the reference position, and contacts, limits and "
                "dry friction are scaled by its inverse. Give the links mass and inertia, add "
                "armature, or lock the joints that move nothing"
            ) from None
        return np.asarray(root.T @ root, dtype=float)
