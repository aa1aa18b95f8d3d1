"""The public C function of each kernel: its arguments, checks and call."""

from __future__ import annotations

import math
from dataclasses import dataclass

from kinegen.emit.c_function import Unit
from kinegen.program.statements import Program

#: A call that needs more numbers of working memory than this takes them from the context.
STACK_WORK = 8192


@dataclass(frozen=True)
class Argument:
    """`type` has {real} and {load} to fill in."""

    type: str
    name: str
    shape: str = ""


@dataclass(frozen=True)
class Entry:
    name: str
    summary: str
    arguments: list[Argument]
    #: Calls that return a status, made before the kernel runs and after it.
    checks_before: list[str]
    checks_after: list[str]
    #: Inputs that an output may share memory with, which are copied first: name and size.
    copies: list[tuple[str, int]]
    call: list[str]
    work: int

    @property
    def on_stack(self) -> bool:
        return self.work <= STACK_WORK

    @property
    def names(self) -> list[str]:
        return ["context", *(argument.name for argument in self.arguments)]

    @property
    def shapes(self) -> list[str]:
        return [
            f"{argument.name}[{argument.shape}]" for argument in self.arguments if argument.shape
        ]

    def parameters(self, prefix: str, real: str = "double") -> list[str]:
        """The declarations, where the structs' names start with a prefix."""
        types = {"real": real, "load": f"{prefix}_load"}
        declared = (argument.type.format(**types) + argument.name for argument in self.arguments)
        return [f"const {prefix}_context *context", *declared]


def entry(program: Program, unit: Unit, *, has_quaternions: bool) -> Entry:
    arguments, before, after, call = [], [], [], ["settings"]
    copies = []
    for parameter in program.parameters[1:]:
        name, size = parameter.name, math.prod(parameter.shape)
        shape = " x ".join(map(str, parameter.shape)) or "1"
        if name == "body":
            arguments.append(Argument("int ", "target"))
            before.append("check_target(target, POSITION)")
            call.append("target_body[target]")
        elif name == "offset":
            call.append("target_offset + 12 * target")
        elif parameter.kind == "loads":
            arguments += [Argument("const {load} *", "loads"), Argument("size_t ", "load_count")]
            before.append("check_loads(loads, load_count)")
            call += ["loads", "(int)load_count"]
        elif parameter.kind == "input":
            arguments.append(Argument("const {real} *", name, shape))
            before.append(f"copy_finite({name}, {size}, {name}_copy)")
            if name in ("q", "q0", "q1") and has_quaternions:
                before.append(f"check_quaternions({name})")
            copies.append((f"{name}_copy", max(size, 1)))
            call.append(f"{name}_copy")
        else:
            arguments.append(Argument("{real} *", name, shape))
            before.append(f"check_pointer({name})")
            after.append(f"check_result({name}, {size})")
            call.append(name)
    return Entry(program.name, program.summary, arguments, before, after, copies, call, unit.work)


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
