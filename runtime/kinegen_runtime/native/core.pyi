from collections.abc import Iterable, Sequence
from typing import Any

from numpy.typing import ArrayLike

from kinegen_runtime.native.arguments import Given, Loads, Out, Outs, Target, Tool
from kinegen_runtime.native.library import Library
from kinegen_runtime.native.poses import Pose
from kinegen_runtime.native.settings import Settings
from kinegen_runtime.native.whole_body import WholeBodyTerms
from kinegen_runtime.package.coordinates import Array

class Core:
    _library: Library
    _settings: Settings
    @property
    def position_count(self) -> int:
        """The length of q."""
    @property
    def generalized_count(self) -> int:
        """G: the length of qd, qdd and efforts."""
    def _open(self, library: Library, settings: Settings) -> None: ...
    def _call(
        self,
        name: str,
        arguments: tuple[ArrayLike, ...],
        loads: Loads = None,
        aux: Given = None,
        out: object = None,
        time: ArrayLike = 0,
    ) -> Any: ...
    def _call_at(
        self,
        name: str,
        arguments: tuple[ArrayLike, ...],
        target: Target,
        tool: Tool,
        loads: Loads = None,
        aux: Given = None,
        out: object = None,
        time: ArrayLike = 0,
    ) -> Any: ...
    def _call_listing(
        self,
        name: str,
        arguments: tuple[ArrayLike, ...],
        targets: Iterable[Target],
        loads: Loads = None,
        out: object = None,
    ) -> Any: ...
    def integrate(self, q: ArrayLike, dq: ArrayLike, *, out: Out = None) -> Array:
        """q moved by the tangent vector dq. A rotation becomes exp(dθ)·R, for dθ in world axes."""

    def forward_kinematics(
        self, q: ArrayLike, target: Target, *, tool: Tool = None, out: Pose | Out = None
    ) -> Pose:
        """The target's `Pose` in the world."""

    def jacobian(
        self, q: ArrayLike, target: Target, *, tool: Tool = None, out: Out = None
    ) -> Array:
        """The (6, G) matrix from qd to the target's angular and linear velocity, in world axes."""

    def mass_matrix(self, q: ArrayLike, *, out: Out = None) -> Array:
        """The symmetric joint-space inertia M, armature included: (G, G)."""

    def gravity(
        self,
        q: ArrayLike,
        loads: Loads = None,
        *,
        aux: Given = None,
        time: ArrayLike = 0,
        out: Out = None,
    ) -> Array:
        """The efforts that hold the robot still: (G,).

        A `Load` resists, and adds to them. A `Force` or `Torque` is applied, and subtracts Jᵀf.
        """

    def inverse_dynamics(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        qdd: ArrayLike,
        loads: Loads = None,
        *,
        aux: Given = None,
        time: ArrayLike = 0,
        out: Out = None,
    ) -> Array:
        """The efforts that give the accelerations qdd: (G,). Loads count as in `gravity`."""

    def forward_dynamics(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        forces: ArrayLike,
        loads: Loads = None,
        *,
        aux: Given = None,
        time: ArrayLike = 0,
        out: Out = None,
    ) -> Array:
        """The accelerations that the efforts `forces` cause: (G,). It undoes `inverse_dynamics`.

        Raises `SolverError`, naming the joint, if the mass matrix is singular.
        """

    def whole_body_terms(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        targets: Iterable[Target],
        loads: Loads = None,
        *,
        aux: Given = None,
        time: ArrayLike = 0,
        out: Sequence[Pose | Array] | None = None,
    ) -> WholeBodyTerms:
        """All that a whole-body controller needs for a list of targets, as `WholeBodyTerms`.

        `out` may be the result of an earlier call.
        """

    def inverse_dynamics_derivatives(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        qdd: ArrayLike,
        loads: Loads = None,
        *,
        aux: Given = None,
        time: ArrayLike = 0,
        out: Outs = None,
    ) -> tuple[Array, Array, Array]:
        """The derivatives of the efforts by q, qd and qdd: each (G, G), and the last is M."""

    def forward_dynamics_derivatives(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        forces: ArrayLike,
        loads: Loads = None,
        *,
        aux: Given = None,
        time: ArrayLike = 0,
        out: Outs = None,
    ) -> tuple[Array, Array, Array]:
        """The derivatives of `forward_dynamics` by q, qd and forces: each (G, G)."""

    def contact_dynamics(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        forces: ArrayLike,
        active: ArrayLike,
        loads: Loads = None,
        *,
        aux: Given = None,
        time: ArrayLike = 0,
        out: Outs = None,
    ) -> tuple[Array, Array]:
        """The accelerations (G,) while the `active` contacts hold, and the wrenches (C, 6).

        A wrench is what the ground applies at the target's origin, in world axes. Where contacts
        are redundant, the wrenches are the least that will do.
        """
