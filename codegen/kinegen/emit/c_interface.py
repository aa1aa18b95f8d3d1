"""The public function of each kernel, which every language's interface follows from."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from kinegen.emit.c_function import Unit
from kinegen.emit.function_names import PublicName
from kinegen.emit.names import quotable
from kinegen.program.statements import Program
from kinegen_runtime.package.functions import FunctionRecord
from kinegen_runtime.package.signature import Parameter, Role

#: A call that needs more numbers of working memory than this takes them from the context.
STACK_WORK = 8192

Kind = Literal["input", "number", "count", "target", "tool", "targets", "loads", "output"]
Count = TypeVar("Count", int, str)
#: How a language writes each kind of argument: a format of its `name` and `size`. An input that is
#: a "pose" may have a spelling of its own.
Spellings = dict[str, str]

_DECLARATIONS: Spellings = {
    "input": "const {real} *{name}",
    "number": "{real} {name}",
    "count": "size_t {name}",
    "target": "int target",
    "tool": "const {real} *tool",
    "targets": "const int *targets, size_t target_count",
    "loads": "const {prefix}_load *loads, size_t load_count",
    "output": "{real} *{name}",
}


@dataclass(frozen=True)
class Argument:
    name: str
    kind: Kind
    shape: tuple[int, ...] = ()
    role: Role = Role.NUMBERS
    #: Whether it has a row of `shape` for each of the call's targets.
    is_per_target: bool = False
    #: Whether the user named it, in a function of their own.
    is_users: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def length(self) -> str:
        """The number of its entries, as C."""
        return f"{self.size} * (int)target_count" if self.is_per_target else str(self.size)

    def dimensions(self, target_count: Count) -> tuple[int | Count, ...]:
        """Its whole shape, given the number of targets or a name for that."""
        return (target_count, *self.shape) if self.is_per_target else self.shape

    @property
    def is_position(self) -> bool:
        return self.role == Role.POSITION

    @property
    def is_pose(self) -> bool:
        return self.role == Role.POSE


@dataclass(frozen=True)
class Entry:
    public: PublicName
    #: Empty for a function that has a template of its own.
    kernel: str
    summary: str
    #: What follows the context.
    arguments: list[Argument]
    #: What the kernel is passed after the settings, as C.
    call: list[str]
    work: int

    @property
    def name(self) -> str:
        return self.public.name

    @property
    def given(self) -> list[Argument]:
        return [argument for argument in self.arguments if argument.kind != "output"]

    @property
    def outputs(self) -> list[Argument]:
        return [argument for argument in self.arguments if argument.kind == "output"]

    def for_targets(self, count: int) -> Entry:
        """With the whole shape of each argument, in a call with `count` targets."""
        whole = [replace(a, shape=a.dimensions(count), is_per_target=False) for a in self.arguments]
        return replace(self, arguments=whole)

    def of(self, kind: Kind) -> list[Argument]:
        """The arguments of a kind, without empty arrays, which are never read or written."""
        return [argument for argument in self.arguments if argument.kind == kind and argument.size]

    @property
    def names(self) -> list[str]:
        """The C parameters' names."""
        return [declared.split()[-1].lstrip("*") for declared in self.parameters("kinegen")]

    @property
    def shapes(self) -> list[str]:
        arrays = (argument for argument in self.arguments if argument.kind in ("input", "output"))
        sizes = {a.name: " x ".join(map(str, a.dimensions("target_count"))) for a in arrays}
        return [f"{name}[{size or 1}]" for name, size in sizes.items()]

    def parameters(self, prefix: str, real: str = "double") -> list[str]:
        """The C declarations, where the structs' names start with a prefix."""
        declared = self.spelled(_DECLARATIONS, prefix=prefix, real=real)
        return ", ".join([f"const {prefix}_context *context", *declared]).split(", ")

    def spelled(self, spellings: Spellings, **fields: str) -> list[str]:
        """The text of each argument whose kind has a spelling."""
        listed = (argument for argument in self.arguments if argument.kind in spellings)
        kinds = ((a, "pose" if a.is_pose and "pose" in spellings else a.kind) for a in listed)
        return [spellings[kind].format(name=a.name, size=a.size, **fields) for a, kind in kinds]


def scratch_count(work: Iterable[int]) -> int:
    """The length of a context's scratch memory, from the working memory of each function."""
    return max((length for length in work if length > STACK_WORK), default=0)


def entry(
    name: PublicName, program: Program, unit: Unit, function: FunctionRecord | None = None
) -> Entry:
    """`function` is the user's, if the program computes its value or its derivatives."""
    shapes = {x.identifier: x.shape for x in function.arguments} if function else {}
    given = (p for p in program.parameters if p.role != Role.SETTINGS)
    public = [_public(replace(p, shape=shapes.get(p.name, p.shape))) for p in given]
    arguments = [argument for argument, _ in public if argument]
    call = [*(passed for _, passed in public), *unit.last_arguments("work")]
    summary = program.summary
    if function:  # Its name stays on the first line, where it cannot start Markdown in Rust's docs.
        summary = f"`{quotable(function.name)[:64]}`: {summary}"
    return Entry(name, program.name, summary, arguments, call, unit.work)


def _public(parameter: Parameter) -> tuple[Argument | None, str]:
    """The argument that a kernel's parameter becomes, and the C that passes it on."""
    name, role = parameter.name, parameter.role
    if role == Role.BODY:
        return Argument("target", "target", role=role), "target_body[target]"
    if role == Role.OFFSET:
        return None, f"target_offset + {parameter.size} * target"
    if role == Role.SPHERES:
        return None, "kg_spheres(context)"
    if role == Role.LOADS:
        return Argument("loads", "loads", role=role), "loads, (int)load_count"
    if role == Role.TARGETS:
        return Argument("targets", "targets", role=role), "targets, (int)target_count"
    if parameter.is_output:
        return Argument(name, "output", parameter.shape, role, parameter.is_per_target), name
    if role == Role.DURATION or not parameter.shape:
        return Argument(name, "number", role=role, is_users=bool(parameter.label)), f"&{name}"
    return Argument(name, "input", parameter.shape, role), name
