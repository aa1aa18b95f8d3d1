"""The public function of each kernel, which every language's interface follows from."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from kinegen.emit.names import type_name
from kinegen.program.statements import Parameter, Program

#: A call that needs more numbers of working memory than this takes them from the context.
STACK_WORK = 8192

Kind = Literal["input", "number", "target", "loads", "output"]

_DECLARATIONS: dict[Kind, list[str]] = {
    "input": ["const {real} *{name}"],
    "number": ["{real} {name}"],
    "target": ["int {name}"],
    "loads": ["const {prefix}_load *loads", "size_t load_count"],
    "output": ["{real} *{name}"],
}


@dataclass(frozen=True)
class Argument:
    name: str
    kind: Kind
    shape: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_position(self) -> bool:
        return self.kind == "input" and self.name in ("q", "q0", "q1")


@dataclass(frozen=True)
class Entry:
    name: str
    kernel: str
    summary: str
    #: What follows the context.
    arguments: list[Argument]
    #: What the kernel is passed between the settings and its working memory, as C.
    call: list[str]
    work: int

    @property
    def on_stack(self) -> bool:
        return self.work <= STACK_WORK

    @property
    def given(self) -> list[Argument]:
        return [argument for argument in self.arguments if argument.kind != "output"]

    @property
    def outputs(self) -> list[Argument]:
        return [argument for argument in self.arguments if argument.kind == "output"]

    @property
    def result_type(self) -> str:
        """The name of the struct that holds several outputs."""
        return type_name(self.name)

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
        return [f"{array.name}[{' x '.join(map(str, array.shape)) or 1}]" for array in arrays]

    def parameters(self, prefix: str, real: str = "double") -> list[str]:
        """The C declarations, where the structs' names start with a prefix."""
        declared = (
            declaration.format(name=argument.name, prefix=prefix, real=real)
            for argument in self.arguments
            for declaration in _DECLARATIONS[argument.kind]
        )
        return [f"const {prefix}_context *context", *declared]


def entry(program: Program, name: str, work: int) -> Entry:
    public = [_public(parameter) for parameter in program.parameters[1:]]
    arguments = [argument for argument, _ in public if argument]
    return Entry(name, program.name, program.summary, arguments, [call for _, call in public], work)


def _public(parameter: Parameter) -> tuple[Argument | None, str]:
    """The argument that a kernel's parameter becomes, and the C that passes it on."""
    name = parameter.name
    if parameter.kind == "index":
        return Argument("target", "target"), "target_body[target]"
    if name == "offset":
        return None, "target_offset + 12 * target"
    if parameter.kind == "loads":
        return Argument("loads", "loads"), "loads, (int)load_count"
    if parameter.kind == "input" and (name == "dt" or not parameter.shape):
        return Argument(name, "number"), f"&{name}"
    return Argument(name, parameter.kind, parameter.shape), name


def table_call(program: Program) -> list[str]:
    """The arguments of a kernel, taken from the `kinegen_call` of abi.h."""
    arguments, arrays = [], 0
    for parameter in program.parameters:
        if parameter.kind == "loads":
            arguments += ["call->loads", "call->load_count"]
        elif parameter.kind == "index":
            arguments.append("call->body")
        else:
            arguments.append(f"call->arrays[{arrays}]")
            arrays += 1
    return [*arguments, "call->work"]
