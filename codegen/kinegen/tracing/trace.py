"""From a `Function` to its `Trace`."""

from __future__ import annotations

import copy
import inspect
import math
import re
from typing import Any

from kinegen.derive.tree.tree import Tree
from kinegen.emit.manifest import manifest
from kinegen.model.builder import BaseModel
from kinegen.model.functions import MOST_RESULTS, Function, Result, Trace
from kinegen.model.parameters import Parameter
from kinegen.tracing.guard import Guard
from kinegen.tracing.matrices import as_matrix, shaped
from kinegen.tracing.poses import SymbolicPose
from kinegen.tracing.robot import SymbolicRobot
from kinegen.tracing.tape import Tape, current_tape
from kinegen_runtime import ModelError
from kinegen_runtime.native.poses import symbolic_type
from kinegen_runtime.package.functions import FunctionArgument, Shape

#: The member of the robot that gives the size of each argument that has the model's.
_SIZES = dict.fromkeys(("qd", "qdd", "forces"), "generalized_count")
_SIZES |= {"q": "position_count", "controls": "control_count", "aux": "aux_count"}
#: These keep their names in generated code. Any other could be a keyword, or hide a variable.
_OWN_IDENTIFIERS = "q", "qd", "qdd", "forces", "controls", "active"


def trace(model: BaseModel, function: Function) -> tuple[Trace, list[Parameter]]:
    """With the run-time parameters that it uses and the model does not have yet."""
    quiet = copy.copy(model)  # A later item may resolve what the model would warn of now.
    vars(quiet).update(_warn=lambda messages: None, _functions=())
    tree = Tree(quiet)
    tape, guard = Tape(tree.parameters), Guard(function.name)
    robot = SymbolicRobot(tree, manifest(tree), tape)
    token, pose_token = current_tape.set(tape), symbolic_type.set(SymbolicPose)
    try:
        with guard.explaining():
            robot.joint_names, robot.position_count  # noqa: B018 (every function depends on them)
            arguments = _arguments(function, robot)
            symbols = {x.name: shaped(tape.argument(x.name, x.size), x.shape) for x in arguments}
            parameters = inspect.signature(function.function).parameters.values()
            first = [
                p.name for p in parameters if p.kind == p.POSITIONAL_ONLY and p.name in symbols
            ]
            positional = [symbols.pop(name) for name in first]
            returned = guard.call(function.function, robot, *positional, **symbols)
            results = _results(returned, tape)
    finally:
        current_tape.reset(token)
        symbolic_type.reset(pose_token)
    computed = tuple(tape.operations), tuple(tape.queries), results, isinstance(returned, tuple)
    new = [Parameter(*item) for item in tape.parameters.items() if item[0] not in tree.parameters]
    return Trace(function.name, arguments, *computed, tuple(robot._facts.values())), new


def _arguments(function: Function, robot: SymbolicRobot) -> tuple[FunctionArgument, ...]:
    arguments: dict[str, FunctionArgument] = {}
    for name, given in function.shapes.items():
        shape = _model_shape(name, robot)
        if None not in (shape, given) and math.prod(given or ()) != math.prod(shape or ()):
            raise ModelError(f'"{name}" has the model\'s shape, {shape}: leave its size out')
        word = re.sub("[^a-z0-9]+", "_", name.lower()).strip("_")[:32] or "argument"
        identifier = name if name in _OWN_IDENTIFIERS else f"in_{word}"
        while identifier.removeprefix("in_") in {x.removeprefix("in_") for x in arguments} or (
            identifier.removeprefix("in_") in _OWN_IDENTIFIERS and identifier != name
        ):
            identifier += f"_{len(arguments)}"
        arguments[identifier] = FunctionArgument(
            name, (given if shape is None else shape) or (), identifier
        )
    return tuple(arguments.values())


def _model_shape(name: str, robot: SymbolicRobot) -> Shape | None:
    if name in _SIZES:
        return (getattr(robot, _SIZES[name]),)
    if name in ("active", "wrenches"):
        return (len(robot.contact_names),) + ((6,) if name == "wrenches" else ())
    return () if name == "time" else None


def _results(returned: Any, tape: Tape) -> tuple[Result, ...]:
    if returned is None:
        raise ModelError("it returns nothing")
    several = returned if isinstance(returned, tuple) else (returned,)
    if not 0 < len(several) <= MOST_RESULTS:
        raise ModelError(f"a tuple of results has 1 to {MOST_RESULTS}. A list is one column")
    results = []
    for value in several:
        value = getattr(value, "matrix", value)
        matrix = as_matrix(value, "the result")
        if not len(matrix):
            raise ModelError("a result has no entries")
        is_scalar = not isinstance(value, list | tuple) and not getattr(value, "shape", ())
        shape = () if is_scalar else (matrix.rows,) if matrix.cols == 1 else matrix.shape
        results.append(Result(shape, tape.operands(matrix)))
    return tuple(results)
