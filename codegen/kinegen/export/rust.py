"""The Rust crate: a safe method for each C function."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from kinegen.emit.c_interface import Argument, Entry
from kinegen.emit.c_library import CLibrary
from kinegen.emit.render import render

_FILES = ("build.rs", "src/error.rs", "src/ffi.rs", "src/lib.rs", "src/loads.rs", "src/robot.rs")


@dataclass(frozen=True)
class Method:
    entry: Entry
    parameters: list[str]
    #: What follows the context: in the C function's declaration, and in its call.
    foreign: list[str]
    call: list[str]
    result: str
    #: Each output's name, type and zero. Several outputs make a struct.
    outputs: list[tuple[str, str, str]]


def sources(library: CLibrary, context: dict[str, Any]) -> dict[str, str]:
    context = context | {"methods": [_method(entry) for entry in library.entries]}
    paths = (*_FILES, "Cargo.toml", "tests/self_test.rs")
    return {path: render(f"rust/{path.rpartition('/')[2]}", **context) for path in paths}


def _method(entry: Entry) -> Method:
    parameters, foreign, call = [], [], []
    for argument in entry.arguments:
        name = argument.name
        if argument.kind == "output":
            foreign.append(f"{name}: *mut Real")
            call.append(f"addr_of_mut!({name}).cast()")
            continue
        declared, in_c, passed = {
            "input": ("&[Real]", "*const Real", f'sized("{name}", {name}, {argument.size})?'),
            "number": ("Real", "Real", name),
            "target": ("LinkId", "LinkId", name),
            "loads": ("&[Load]", "*const Load, load_count: usize", "loads.as_ptr(), loads.len()"),
        }[argument.kind]
        parameters.append(f"{name}: {declared}")
        foreign.append(f"{name}: {in_c}")
        call.append(passed)
    outputs = [(o.name, _nested("Real", o), _nested("0.0", o)) for o in entry.outputs]
    result = outputs[0][1] if len(outputs) == 1 else entry.result_type
    return Method(entry, parameters, foreign, call, result, outputs)


def _nested(element: str, output: Argument) -> str:
    """An array's type or value, with a level for each dimension."""
    for length in reversed(output.shape):
        element = f"[{element}; {length}]"
    return element
