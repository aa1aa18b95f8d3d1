"""The Jacobians of a user's function as straight code, by forward mode in each direction.

Where a kernel has an analytical Jacobian, that gives the tangents of its results.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain

import sympy as sp

from kinegen.derive.algebra.spatial import Motion
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.functions.algebra import error_jacobian
from kinegen.derive.functions.calls import KernelCall, Recorded, Values, record, signature
from kinegen.derive.functions.evaluation import Evaluation
from kinegen.program.operands import Scalar
from kinegen.program.polynomials import add
from kinegen.program.recorder import current, let, note
from kinegen.program.tangent import Tangent
from kinegen_runtime.package.signature import Role

#: Straight code of more statements than this would take minutes to compile.
_MOST_STATEMENTS = 40_000
#: By family, the kernel that gives each result's Jacobian by each argument that is q or a tangent.
_ANALYTICAL = {
    "forward_kinematics": "jacobian",
    "forward_velocity_kinematics": "forward_velocity_derivatives",
    "center_of_mass": "center_of_mass_jacobian",
    "inverse_dynamics": "inverse_dynamics_derivatives",
    "forward_dynamics": "forward_dynamics_derivatives",
    "contact_dynamics": "contact_dynamics_derivatives",
    "impact": "impact_derivatives",
}
#: These are loops that vectorise, and share little with other kernels.
_CALLED = "inverse_dynamics", "forward_dynamics", "contact_dynamics", "impact"


class NotStraight(Exception):
    """The Jacobians are too long, or pass through a call that has no analytical Jacobian."""


def straight_jacobians(function: Evaluation, names: Sequence[str]) -> list[list[Values]]:
    """For each named argument, the columns of the Jacobian of all results. Those by q are in its
    tangent. The entries of those arguments must be distinct symbols.
    """
    jacobians, body = _Analytical(function), current.get().body
    limit, columns = len(body) + _MOST_STATEMENTS, {name: list[Values]() for name in names}
    for name in names:
        for k in range(function.tree.nv if name == "q" else len(function.arguments[name])):
            note(f"The derivatives by entry {k} of {function.identifier(name)}.")
            columns[name].append(Direction(jacobians, name, k).results())
            if len(body) > limit:
                raise NotStraight
    return list(columns.values())


class _Analytical:
    """The Jacobians that the directions share. Each is recorded when one first needs it."""

    def __init__(self, function: Evaluation) -> None:
        self.function, self.tree = function, function.tree
        self._of_calls: dict[int, list[Values]] = {}
        self._position_rates: dict[tuple[Scalar, ...], list[Values]] = {}

    def of(self, call: KernelCall, family: str) -> list[Values]:
        if id(call) not in self._of_calls:
            derivative, unroll = replace(call, family=family), call.family not in _CALLED
            recorded = record(self.tree, self.function.inliner, derivative, unroll=unroll)
            self._of_calls[id(call)] = recorded.results
        return self._of_calls[id(call)]

    def position_rates(self, q: Values) -> list[Values]:
        """The columns of E in q̇ = E qd."""
        if (key := tuple(q)) not in self._position_rates:
            settings, inliner = list(self.tree.settings.all), self.function.inliner
            units = (_unit(k, self.tree.nv) for k in range(self.tree.nv))
            calls = (KernelCall("position_rates", settings, [q, unit]) for unit in units)
            self._position_rates[key] = [record(self.tree, inliner, x).results[0] for x in calls]
        return self._position_rates[key]


class Direction:
    """The tangents of all values, along entry k of one argument."""

    def __init__(self, jacobians: _Analytical, name: str, k: int) -> None:
        self.jacobians, self.function = jacobians, jacobians.function
        entries, nv = self.function.arguments[name], self.function.tree.nv
        rates = jacobians.position_rates(entries)[k] if name == "q" else _unit(k, len(entries))
        self.tangent = Tangent(zip(entries, rates, strict=True))
        self._along_q = _unit(k if name == "q" else -1, nv)
        #: The angular velocity of each rotation matrix that forward kinematics gave.
        self._turning: dict[tuple[Scalar, ...], Vector] = {}

    def results(self) -> Values:
        for recorded in self.function.calls:
            call, results = recorded.call, list(chain(*recorded.results))
            if self.moves(call.other_inputs):
                tangents = None
            elif not self.moves(list(chain(*call.arguments))):
                tangents = [sp.S.Zero] * len(results)
            else:
                tangents = RULES.get(call.family, _no_rule)(self, recorded)
            if tangents is not None:
                self._seed(results, tangents)
            elif not recorded.is_straight:
                raise NotStraight
        return [self.tangent(value) for value in chain(*self.function.results)]

    def moves(self, values: Values) -> bool:
        return any(self.tangent(value) != 0 for value in values)

    def displacement(self, q: Values) -> Values:
        """The tangent of some positions, with nv entries. E's columns are orthogonal."""
        if q == self.function.arguments.get("q"):
            return self._along_q
        rates, columns = [*map(self.tangent, q)], self.jacobians.position_rates(q)
        return [let(_dot(column, rates) / _dot(column, column)) for column in columns]

    def by_jacobians(self, recorded: Recorded) -> Values | None:
        """Σ J δx over the arguments x, for each result."""
        call, changes = recorded.call, []
        parameters = signature(self.function.tree, call.family, call.variant)
        for parameter, values in zip(
            (p for p in parameters if p.is_argument), call.arguments, strict=True
        ):
            if parameter.role == Role.POSITION:
                changes.append(self.displacement(values))
            elif parameter.role == Role.TANGENT:
                changes.append([*map(self.tangent, values)])
            elif parameter.role != Role.FLAGS and self.moves(values):
                return None
        matrices, nv = self.jacobians.of(call, _ANALYTICAL[call.family]), self.function.tree.nv
        moving = [
            (n, k, x) for n, change in enumerate(changes) for k, x in enumerate(change) if x != 0
        ]
        return [
            let(add(matrices[first + n][start + k] * x for n, k, x in moving))
            for first in range(0, len(matrices), len(changes))
            for start in range(0, len(matrices[first]), nv)
        ]

    def of_pose(self, recorded: Recorded) -> Values | None:
        """With the twist (ω, v) = J δq, δR = ω × R and δp = v."""
        twist, (pose,) = Motion.of(self.by_jacobians(recorded) or ()), recorded.results
        columns = [twist.angular.cross(Vector(pose[j:12:4])).bound() for j in range(3)]
        self._turning[tuple(pose[4 * i + j] for i in range(3) for j in range(3))] = twist.angular
        return [column[i] for i in range(3) for column in (*columns, twist.linear)] + [
            sp.S.Zero
        ] * 4

    def of_rotation_error(self, recorded: Recorded) -> Values | None:
        R, desired = recorded.call.arguments
        if self.moves(desired) or (turning := self._turning.get(tuple(R))) is None:
            return None
        return [*(error_jacobian(Vector(recorded.results[0])) @ turning).bound()]

    def of_distances(self, recorded: Recorded) -> Values | None:
        """δd = g·δq for the gradient g. The tangents of g and of the points need linearizing."""
        (q, *within), (_, gradient, pair, points) = recorded.call.arguments, recorded.results
        if self.moves(list(chain(*within))) or self.function.reads([*gradient, *points]):
            return None
        change = self.displacement(q)
        rows = (gradient[k : k + len(change)] for k in range(0, len(gradient), len(change)))
        return [_dot(change, row) for row in rows] + [sp.S.Zero] * len(gradient + pair + points)

    def _seed(self, values: Values, tangents: Values) -> None:
        for value, tangent in zip(values, tangents, strict=True):
            sign, symbol = value.as_coeff_Mul()
            if not value.is_Number and not self.tangent.knows(symbol):
                self.tangent.seed(symbol, let(sign * tangent))


#: By family, what gives the tangents of a call's results, or None where its rule does not hold.
RULES: dict[str, Callable[[Direction, Recorded], Values | None]] = {
    **dict.fromkeys(_ANALYTICAL, Direction.by_jacobians),
    "forward_kinematics": Direction.of_pose,
    "rotation_error": Direction.of_rotation_error,
    "distance": Direction.of_distances,
    "distances": Direction.of_distances,
    "collides": lambda direction, recorded: [sp.S.Zero],
}


def _no_rule(direction: Direction, recorded: Recorded) -> None:
    return None


def _unit(k: int, size: int) -> Values:
    return [let(int(n == k)) for n in range(size)]


def _dot(a: Values, b: Values) -> Scalar:
    return let(add(x * y for x, y in zip(a, b, strict=True) if x != 0))
