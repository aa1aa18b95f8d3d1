"""A user's function on numbers, with the reference in place of the robot."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from kinegen.model.functions import Operands, Operation, Query
from kinegen.model.records import Matrix
from kinegen.reference import rotation
from kinegen.reference.mechanics import Reference

#: By the name of a family of kernels, the reference's function.
Lookup = Callable[[str], Callable[..., Any]]

#: The operations that NumPy does not have under their own name in lower case.
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: math.prod(factors),
    "Pow": np.power,
    "Min": min,
    "Max": max,
    "Heaviside": np.heaviside,
    "Select": lambda test, a, b: a if test else b,
    "StrictGreaterThan": operator.gt,
    "GreaterThan": operator.ge,
    "StrictLessThan": operator.lt,
    "LessThan": operator.le,
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "And": lambda *tests: all(tests),
    "Or": lambda *tests: any(tests),
    "Not": operator.not_,
}


class _Load(NamedTuple):
    target: str
    needs: int
    kind: int
    torque: tuple[float, ...]
    force: tuple[float, ...]
    point: tuple[float, ...]

    def _record(self) -> tuple[Any, ...]:
        return self


def function(
    lookup: Lookup, reference: Reference, index: int, *arguments: Matrix
) -> tuple[Matrix, ...]:
    """The results of the model's function with this index, each by rows."""
    evaluation = _Evaluation(lookup, reference, index, arguments)
    return tuple(evaluation.array(result.entries) for result in evaluation.trace.results)


class _Evaluation:
    def __init__(
        self, lookup: Lookup, reference: Reference, index: int, arguments: Iterable[Matrix]
    ) -> None:
        self.lookup, self.reference = lookup, reference
        self.trace = reference.model._functions[index]
        self.arguments = dict(zip((x.name for x in self.trace.arguments), arguments, strict=True))
        self.answers: dict[int, Matrix] = {}
        self.values: list[Any] = []
        with np.errstate(all="ignore"):  # A piece that is not selected may be undefined.
            for operation in self.trace.operations:
                self.values.append(self._value(operation))

    def array(self, operands: Operands) -> Matrix:
        return np.array([self.values[index] for index in operands], float)

    def _value(self, operation: Operation) -> Any:
        match operation:
            case "number", _, value:
                return np.float64(value)
            case "parameter", _, name:
                return np.float64(self.reference.parameters[name])
            case "argument", _, (name, entry):
                return self.arguments[name][entry]
            case "result", _, (query, entry):
                if query not in self.answers:
                    self.answers[query] = self._answer(self.trace.queries[query])
                return self.answers[query][entry]
        apply = _OPERATIONS.get(operation.name) or getattr(np, operation.name.lower())
        return apply(*(self.values[index] for index in operation.operands))

    def _answer(self, query: Query) -> Matrix:
        arguments = [*map(self.array, query.arguments)]
        if algebra := _ALGEBRA.get(query.family):
            results = algebra(*query.variant, *arguments)
        else:
            keywords: dict[str, Any] = {}
            if query.family == "whole_body_terms":
                keywords["targets"] = query.targets
            elif query.targets:
                keywords["target"] = query.targets[0]
            if query.loads:
                keywords["loads"] = [
                    _Load(target, 0, kind, (*self.array(torque),), (*self.array(force),), point)
                    for target, kind, torque, force, point in query.loads
                ]
            answer = self.lookup(query.family)
            results = answer(self._with_settings(query), *query.variant, *arguments, **keywords)
        if isinstance(results, dict):
            results = tuple(results[name] for name in query.results)
        parts = results if isinstance(results, tuple) else (results,)
        return np.concatenate([np.ravel(part) for part in parts])

    def _with_settings(self, query: Query) -> Reference:
        reference = self.reference
        if query.parameters:
            given = {name: self.values[operand] for name, operand in query.parameters}
            numbers = reference.parameters | given
            reference = reference.with_parameters(np.array([*numbers.values()], float))
        if query.mocap:
            reference = reference.with_mocap(self.array(query.mocap))
        if query.tool:
            R, xyz = np.split(self.array(query.tool), [9])
            reference = reference.with_tool(xyz, R.reshape(3, 3))
        aux = self.array(query.aux) if query.aux else np.array(reference.scope.aux)
        return reference.with_aux(aux).with_time(self.array(query.time).sum())


def _linear_solve(n: int, m: int, A: Matrix, B: Matrix) -> tuple[Any, Any]:
    A = A.reshape(n, n)
    return np.linalg.solve(A, B.reshape(n, m)) if m else B, np.linalg.det(A)


def _rotation_xyzw(R: Matrix) -> Matrix:
    quaternion = rotation.quaternion_of(R.reshape(3, 3))
    return np.asarray(np.copysign(1, quaternion[3]) * quaternion)


def _rotation_error(R: Matrix, desired: Matrix) -> Matrix:
    inverse = _rotation_xyzw(R) * (-1, -1, -1, 1)
    return rotation.vector_of(rotation.product(_rotation_xyzw(desired), inverse))


def _rotation_error_jacobian(error: Matrix) -> Matrix:
    """A turn ω of R, in world axes, turns desired Rᵀ by -ω in its own."""
    return np.transpose([rotation.vector_rate(error, -axis) for axis in np.eye(3)])


_ALGEBRA: dict[str, Callable[..., Any]] = {
    f.__name__.lstrip("_"): f
    for f in (_linear_solve, _rotation_xyzw, _rotation_error, _rotation_error_jacobian)
}
