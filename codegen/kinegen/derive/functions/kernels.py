"""The kernels of a user's function: its value, and its Jacobian by each argument."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain

from kinegen.derive.derivatives.directional import Linearization, write_column
from kinegen.derive.functions.calls import Values
from kinegen.derive.functions.evaluation import Evaluation
from kinegen.derive.functions.jacobians import NotStraight, straight_jacobians
from kinegen.derive.tree.tree import Tree
from kinegen.model.functions import Trace
from kinegen.program.arrays import Array, scratch, stored, zeros
from kinegen.program.recorder import let
from kinegen.program.routine import Declaration, Out, Routine
from kinegen.program.statements import Program
from kinegen_runtime.package.functions import FunctionArgument, Shape
from kinegen_runtime.package.signature import Role

_ROLES = {"q": Role.POSITION, "active": Role.FLAGS}
_ROLES |= dict.fromkeys(("qd", "qdd", "forces"), Role.TANGENT)


def function(tree: Tree, index: int) -> Program:
    return routine(tree.functions[index]).program(tree, index)


def function_derivatives(tree: Tree, index: int) -> Program:
    trace = tree.functions[index]
    shapes = [result.shape for result in trace.results]
    rows = (sum(map(math.prod, shapes)),) if trace.returns_tuple else shapes[0]
    outputs = tuple(
        (
            f"by_{x.identifier.removeprefix('in_')}",
            rows + ((tree.nv,) if x.name == "q" else x.shape),
        )
        for x in trace.arguments
    )
    return _routine(_derivatives, trace.arguments, outputs).program(tree, index)


def routine(trace: Trace) -> Routine:
    """It takes the function's index, an array for each argument, and one for each result."""
    names = [f"out_{n}" for n in range(len(trace.results))] if len(trace.results) > 1 else ["out"]
    outputs = tuple(zip(names, (result.shape for result in trace.results), strict=True))
    return _routine(_value, trace.arguments, outputs)


def declaration(argument: FunctionArgument) -> Declaration:
    label = "" if argument.name == argument.identifier else argument.name
    return Declaration(_ROLES.get(argument.name, Role.NUMBERS), (argument.size,), label=label)


@cache
def _routine(
    derivation: Callable[..., None],
    arguments: Sequence[FunctionArgument],
    outputs: Sequence[tuple[str, Shape]],
) -> Routine:
    declarations = {"index": None} | {x.identifier: declaration(x) for x in arguments}
    name = "function" if derivation is _value else "function_derivatives"
    return Routine(derivation, name, declarations | {x: Out(*shape) for x, shape in outputs})


def _value(tree: Tree, index: int, *arrays: Array) -> None:
    """A function that the user added to the model."""
    evaluation, outputs = _evaluation(tree, index, arrays)
    for out, values in zip(outputs, evaluation.results, strict=True):
        _write(out, values)


def _derivatives(tree: Tree, index: int, *arrays: Array) -> None:
    """The derivatives of the user's function by each argument. That by q is in its tangent."""
    evaluation, outputs = _evaluation(tree, index, arrays)
    names = [name for name in evaluation.arguments if _ROLES.get(name) != Role.FLAGS]
    by = dict(zip(names, jacobians(evaluation, names), strict=True))
    for name, out in zip(evaluation.arguments, outputs, strict=True):
        _write(out, list(chain(*by[name])) if name in by else [let(0)] * out.size)


def jacobians(evaluation: Evaluation, names: Sequence[str]) -> list[list[Values]]:
    """For each named argument, the rows of the Jacobian of all results, by q in its tangent.

    The entries of those arguments must be distinct symbols. Structural zeros are the number 0.
    """
    row_count = sum(map(len, evaluation.results))
    try:
        by_columns = straight_jacobians(evaluation, names)
    except NotStraight:
        return _looped_jacobians(evaluation, names, row_count)
    return [
        [[column[row] for column in columns] for row in range(row_count)] for columns in by_columns
    ]


def _looped_jacobians(
    evaluation: Evaluation, names: Sequence[str], rows: int
) -> list[list[Values]]:
    """By one call of the linearized function for each column."""
    tree, trace = evaluation.tree, evaluation.trace
    inputs = {x.name: stored(x.identifier, evaluation.arguments[x.name]) for x in trace.arguments}
    outputs = [scratch("result", len(values)) for values in evaluation.results]
    index = tree.functions.index(trace)
    linearized = Linearization(tree, routine(trace), index, *inputs.values(), *outputs)
    tangents = list(linearized.tangents.values())[-len(outputs) :]
    matrices = []
    for name in names:
        is_q = name == "q"
        direction = (
            zeros("direction", tree.nv)
            if is_q
            else linearized.tangents[evaluation.identifier(name)]
        )
        matrices.append(matrix := scratch("jacobian", rows, direction.size))
        for column in linearized.columns(direction, inputs["q"] if is_q else None):
            start = 0
            for tangent in tangents:
                write_column(matrix[start : start + tangent.size], column, tangent)
                start += tangent.size
    return [[list(row) for row in matrix] for matrix in matrices]


def _evaluation(
    tree: Tree, index: int, arrays: Sequence[Array]
) -> tuple[Evaluation, Sequence[Array]]:
    """The function at the first of the arrays, and the others."""
    trace = tree.functions[index]
    given = {argument.name: array for argument, array in zip(trace.arguments, arrays, strict=False)}
    return Evaluation(tree, trace, given), arrays[len(given) :]


def _write(out: Array, values: Values) -> None:
    """A matrix that is mostly zeros is cleared in a loop."""
    is_sparse = 2 * sum(value == 0 for value in values) > len(values)
    if is_sparse:
        out.flat.clear()
    for index, value in enumerate(values):
        if value != 0 or not is_sparse:
            out.flat[index] = value
