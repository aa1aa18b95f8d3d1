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
from kinegen.model.records import GROUND, Ground, Joint, Matrix, Triple
from kinegen.model.soft import scene as records
from kinegen.model.soft.lengths import jacobian_rows
from kinegen.model.soft.model_items import GivenInverseInertias
from kinegen.model.soft.scene import MIN_VALUE, Scene, SparseRow, jacobian
from kinegen.model.tree.layout import Layout
from kinegen.model.tree.poses import Isometry, link_poses
from kinegen.model.tree.scope import Scope
from kinegen_runtime import ModelError

#: The least translational value, as a fraction of the rotational one times the lever arm squared.
#: A wheel on a fixed axle has zero, so MuJoCo's rows on it are rigid, and singular if several.
_NEARLY_RIGID = 1e-7

OnJoints = records.Limit | records.BallLimit | records.Friction | records.Coupling
#: A float, or a value of a program.
Real = Any
_Row = TypeVar("_Row", bound=OnJoints)


def vary(layout: Layout) -> bool:
    """Whether run-time parameters can change any inverse inertia."""
    moving = _moving_links(layout)
    placed = (joint.parent for joint in layout.joints if joint.variables)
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
        self._layout = layout = layout or scope.layout
        given = next(iter(assembly.of_type(GivenInverseInertias)), GivenInverseInertias())
        self._moving, self._given_links = _moving_links(layout), given.links
        self._sliders = {*given.sliders} - {joint.parent for joint in layout.joints}
        self._given_rows: dict[SparseRow, float] = {}
        for joints, value in given.joints.items():
            self._given_rows |= dict.fromkeys(jacobian_rows(scope, joints), value)
        #: For each axis of a joint: all of that joint's, and the slider that it carries, if any.
        self._axes: dict[SparseRow, list[SparseRow]] = {}
        self._slides: dict[SparseRow, str] = {}
        carried: dict[str | Ground, str] = {link: link for link in self._sliders}
        for joint in reversed(layout.joints):
            rows = jacobian_rows(scope, joint.name) if joint.child in layout.drives else []
            self._axes |= dict.fromkeys(rows, rows)
            if link := carried.get(joint.child):
                carried[joint.parent] = link
                self._slides |= dict.fromkeys(rows, link)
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
        if isinstance(item, records.Coupling):
            return self._of_row(jacobian(item.first)) + self._of_row(jacobian(item.second))
        if isinstance(item, records.BallLimit):
            return self._of_row(((item.velocity, 1.0),))
        return self._of_row(jacobian(item.length) if isinstance(item, records.Limit) else item.J)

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
        if link in self._given_links:
            return self._given_links[link]
        if link in self._sliders:
            return 1 / self._larger(self._mass(link), MIN_VALUE), 0.0
        return self._traces(link)

    def _of_row(self, row: SparseRow) -> Real:
        """J M⁻¹ Jᵀ, or for one axis of a joint with several the mean over those."""
        if row in self._given_rows:
            return self._given_rows[row]
        if row in self._slides:
            return self.of_link(self._slides[row])[0]
        rows = self._axes.get(row, [row])
        terms = (a * b * self._entry(i, j) for J in rows for i, a in J for j, b in J)
        return sum(terms, 0.0) / len(rows)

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
    def _poses(self) -> dict[str | Ground, Isometry]:
        return link_poses(self._layout, np.array(self._layout.neutral))

    @cached_property
    def _jacobians(self) -> dict[str, Matrix]:
        """Of each link at its centre of mass, angular first."""
        layout, poses = self._layout, self._poses
        still = np.zeros((6, layout.velocity_count))
        at_origin: dict[str | Ground, Matrix] = {GROUND: still, layout.fixed_root or GROUND: still}
        for joint in layout.joints:
            at_origin[joint.child] = J = at_origin[joint.parent].copy()
            if drive := layout.drives.get(joint.child):
                axes = _axes(joint, poses[joint.parent], poses[joint.child])
                J[:, drive.velocity :][:, : joint.velocity_count] += drive.multiplier * axes
        return {
            name: _shifted(at_origin[name], poses[name].p + poses[name].R @ link.com)
            for name, link in layout.links.items()
        }

    @cached_property
    def _M_inverse(self) -> Matrix:
        M = np.zeros((self._layout.velocity_count,) * 2)
        for name, link in self._layout.links.items():
            Jr, Jp = self._poses[name].R.T @ self._jacobians[name][:3], self._jacobians[name][3:]
            M += link.mass * Jp.T @ Jp + Jr.T @ np.array(link.inertia) @ Jr
        for joint in self._layout.joints:
            if drive := self._layout.drives.get(joint.child):
                own = drive.velocity + np.arange(joint.velocity_count)
                M[own, own] += joint.armature * drive.multiplier**2
        try:
            root = np.linalg.inv(np.linalg.cholesky(M))
        except np.linalg.LinAlgError:
            raise ModelError(
                "the mass matrix is singular at the reference position, and contacts, limits and "
                "dry friction are scaled by its inverse. Give the links mass and inertia, add "
                "armature, or lock the joints that move nothing"
            ) from None
        return np.asarray(root.T @ root, dtype=float)


def _axes(joint: Joint, parent: Isometry, child: Isometry) -> Matrix:
    """A joint's motions at the world's origin, as columns."""
    R, axis = parent.R @ np.array(joint.origin.rotation), np.array(joint.axis)
    own = np.zeros((6, joint.velocity_count))
    if joint.has_quaternion:
        own = np.eye(6, joint.velocity_count)
    elif joint.type in ("prismatic", "translation"):
        own[3:] = axis[:, None] if joint.has_axis else np.eye(3)
    else:
        own[:3, -1], own[3:, :-1] = axis, joint.basis[:, : joint.velocity_count - 1]
    R = child.R if joint.type == "ball" else R
    return _shifted(np.vstack([R @ own[:3], R @ own[3:]]), -child.p)


def _shifted(motions: Matrix, by: Matrix) -> Matrix:
    return np.vstack([motions[:3], motions[3:] + np.cross(motions[:3], by, axis=0)])
