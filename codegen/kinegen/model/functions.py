"""A user's own function, and the plain record that a model keeps of it."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

from kinegen.model import values
from kinegen.model.fingerprint import fingerprint
from kinegen.model.item import Item
from kinegen.model.parameters import Parameter
from kinegen_runtime import ModelError
from kinegen_runtime.errors import listing, suggestion
from kinegen_runtime.mechanism import facts
from kinegen_runtime.package.functions import MODEL_SIZED, FunctionArgument, Shape
from kinegen_runtime.package.manifest import Manifest

#: A kernel has at most 32 arrays, and a gradient's has two for each argument.
MOST_ARGUMENTS = MOST_RESULTS = 10
#: Of scalar operations in a function, counting each entry of its arguments and of its queries.
MOST_OPERATIONS = 100_000
#: A call of the compiled function takes these keywords itself.
_KEYWORDS = "out", "parameters"

#: The indices of some of a trace's operations, which stand for their values.
Operands = tuple[int, ...]


class Function:
    """A Python function of a symbolic robot, for `Model.add`. `Robot.function` gives it compiled.

    `function(robot, ...)` runs once, when it is added. Its `robot` has the methods of `Robot` on
    SymPy's matrices. It returns an expression, a matrix, or a tuple of them.

    Arguments named `q`, `qd`, `qdd`, `forces`, `controls`, `aux`, `active`, `wrenches` and `time`
    have the model's sizes. `sizes` gives the others': n for a column, (m, n) for a matrix and ()
    for a scalar.
    """

    def __init__(
        self, function: Callable[..., Any], /, *, name: str | None = None, **sizes: int | Shape
    ) -> None:
        if not callable(function):
            raise TypeError(f"expected a Python function, not {type(function).__name__}")
        if name is None and not (name := getattr(function, "__name__", "")).isidentifier():
            raise ModelError(f"{function!r} has no name of its own: give it one with name=")
        self.function, self.name = function, values.name_of(name, "a function's name")
        with values.about(f'Function "{self.name}"'):
            #: By name, the shape of each argument after the robot, or None for the model's.
            self.shapes = _argument_shapes(function, sizes)

    def __repr__(self) -> str:
        return f"<Function {self.name!r} of {', '.join(self.shapes) or 'the robot alone'}>"


def _argument_shapes(
    function: Callable[..., Any], sizes: dict[str, Any]
) -> dict[str, Shape | None]:
    """An argument that has a default and no size keeps its default, as a constant."""
    declared = [*inspect.signature(function).parameters.values()]
    if not declared or declared[0].name in (*MODEL_SIZED, *sizes):
        raise ModelError("its first argument must be the robot, as in def reach(robot, q, goal)")
    named = {p.name: p for p in declared[1:] if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    for name in sizes.keys() - named.keys():
        raise ModelError(f'it has no argument "{name}".{suggestion(name, named)}')
    shapes: dict[str, Shape | None] = {}
    for name, parameter in named.items():
        if name in sizes or name in MODEL_SIZED:
            shapes[name] = _shape(sizes[name], name) if name in sizes else None
        elif parameter.default is parameter.empty:
            raise ModelError(
                f'the argument "{name}" needs a size, such as {name}=3. Only '
                f"{listing(MODEL_SIZED)} have the model's"
            )
    if taken := [name for name in _KEYWORDS if name in shapes]:
        raise ModelError(f"the compiled function takes {taken[0]}= itself: rename that argument")
    if len(shapes) > MOST_ARGUMENTS:
        raise ModelError(f"a function has at most {MOST_ARGUMENTS} arguments: join some")
    return shapes


def _shape(size: Any, name: str) -> Shape:
    shape = tuple(size) if isinstance(size, tuple | list) else (size,)
    are_counts = all(type(n) is not bool and isinstance(n, Integral) and int(n) > 0 for n in shape)
    if len(shape) > 2 or not are_counts:
        raise ModelError(
            f'the size of "{name}" must be a positive integer, two of them or (), not {size!r}. '
            "Its value is given in each call, or with bind"
        )
    if math.prod(shape) > MOST_OPERATIONS:
        raise ModelError(f'"{name}" has more than the {MOST_OPERATIONS:,} entries that it may have')
    return tuple(map(int, shape))


class Operation(NamedTuple):
    """One scalar of a trace, from earlier ones.

    `name` is that of a SymPy class, such as "Add", "sin" or "LessThan", or "Select" for one piece
    of a `Piecewise`, or one of these leaves:

        "number"      `detail` is its value
        "parameter"   the name of a run-time parameter
        "argument"    the name of an argument, and an index into its entries by rows
        "result"      the index of a query, and an index into all its results' entries
    """

    name: str
    operands: Operands = ()
    detail: Any = None


class QueryLoad(NamedTuple):
    target: str
    #: The number of a `LoadKind`.
    kind: int
    torque: Operands
    force: Operands
    point: tuple[float, ...]


class Query(NamedTuple):
    """One call of a kernel of the robot, or of a routine in `derive.functions.algebra`."""

    family: str
    #: The entries of each array that a caller gives as such.
    arguments: tuple[Operands, ...]
    #: The number of entries in all its results.
    size: int
    #: As in the catalog, but a marker is given by its name.
    variant: tuple[int | str, ...] = ()
    #: One name if the kernel takes a target, or any number if it takes a list of them.
    targets: tuple[str, ...] = ()
    #: The tool's rotation by rows and its position, if there is a tool.
    tool: Operands = ()
    loads: tuple[QueryLoad, ...] = ()
    #: The settings of this call. Without any, aux has its reference values and the time is zero.
    aux: Operands = ()
    time: Operands = ()
    parameters: tuple[tuple[str, int], ...] = ()
    #: The names of the kernel's outputs.
    results: tuple[str, ...] = ()
    #: The poses of the mocap bodies, unless they are the robot's own.
    mocap: Operands = ()


class Result(NamedTuple):
    shape: Shape
    entries: Operands


class Fact(NamedTuple):
    """What the function read of the robot's description, such as `position_slice("elbow")`."""

    member: str
    #: None for an attribute.
    arguments: tuple[Any, ...] | None
    value: str


@dataclass(frozen=True)
class Trace:
    """What a `Function` computed when it ran. It holds neither Python code nor SymPy's objects."""

    name: str
    arguments: tuple[FunctionArgument, ...]
    operations: tuple[Operation, ...]
    queries: tuple[Query, ...]
    results: tuple[Result, ...]
    #: Whether it returned a tuple, even of one result.
    returns_tuple: bool
    facts: tuple[Fact, ...]

    @cached_property
    def digest(self) -> str:
        return fingerprint(self)

    def check(self, model: Manifest) -> None:
        """Raises if the model has changed in a way that the function could have seen."""
        present = facts.ManifestFacts(model)
        for member, arguments, value in self.facts:
            if facts.as_text(facts.read(present, member, arguments)) != value:
                raise self.outdated(member)

    def outdated(self, what: str) -> ModelError:
        return ModelError(
            f'Function "{self.name}" ran before a change to the robot\'s {what}. Add it to the '
            "model last, and give options such as floating_base and lock when the model is made"
        )


@dataclass(frozen=True)
class FunctionParameter(Item):
    """Keeps in the model a run-time parameter that a function was the first to use."""

    parameter: Parameter

    noun: ClassVar[str] = "parameter"
