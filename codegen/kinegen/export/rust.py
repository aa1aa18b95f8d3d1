"""The Rust crate: a safe method for each C function."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

from kinegen.emit.c_interface import Argument, Entry
from kinegen.emit.c_library import CLibrary
from kinegen.emit.names import type_name
from kinegen.emit.render import render
from kinegen.export.library import ExportLibrary
from kinegen.export.samples import Array, Load
from kinegen.export.self_test import number_literals
from kinegen_runtime.package.abi import LOAD_FIELDS, LoadKind, Status

_FILES = ("build.rs", "src/error.rs", "src/ffi.rs", "src/lib.rs", "src/loads.rs", "src/robot.rs")
#: The first two are no errors that safe Rust can meet, and the last carries a coordinate.
_NO_PLAIN_VARIANT = Status.OK, Status.NULL_ARGUMENT, Status.SINGULAR
_INTEGER_TYPES = {"link_id": "LinkId", "kind": "Kind"}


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

    @property
    def generics(self) -> str:
        """Of it and its struct: the number of targets, if it takes a list of them."""
        return "<const N: usize>" if self.entry.of("targets") else ""


def sources(library: ExportLibrary, context: dict[str, Any]) -> dict[str, str]:
    errors = [status for status in Status if status not in _NO_PLAIN_VARIANT]
    context = context | {
        "methods": [_method(entry) for entry in library.all_entries],
        "error_variants": {status: type_name(status.name.lower()) for status in errors},
        "kind_variants": {kind: type_name(kind.name.lower()) for kind in LoadKind},
        "load_types": {
            field.name: f"[Real; {field.size}]" if field.size else _INTEGER_TYPES[field.name]
            for field in LOAD_FIELDS
        },
        "rust_numbers": partial(_numbers, library),
        "rust_load": partial(_load, library),
    }
    paths = [*_FILES, "src/joints.rs", "Cargo.toml", "tests/self_test.rs"]
    paths += ["src/goals.rs"] if library.search else []
    return {path: render(f"rust/{path.rpartition('/')[2]}", **context) for path in paths}


def _numbers(library: CLibrary, values: Array) -> list[str]:
    return [text.removesuffix("f") for text in number_literals(library, values)]


def _load(library: CLibrary, load: Load) -> str:
    """The expression that makes a load."""
    target = load.target.constant
    torque, force, point = (
        f"[{', '.join(_numbers(library, v))}]" for v in (load.torque, load.force, load.point)
    )
    if load.kind == LoadKind.COORDINATE:
        return f"Load::coordinate({target}, {_numbers(library, load.force)[0]})"
    if load.kind == LoadKind.MASS:
        return f"Load::mass({target}, {force})"
    constructor = "new" if load.kind == LoadKind.RESISTING else load.kind.name.lower()
    return f"Load::{constructor}({target}, {torque}, {force}).at({point})"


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
            "tool": ("&[[Real; 4]; 4]", "*const Real", f"{name}.as_ptr().cast()"),
            "targets": (
                "&[LinkId; N]",
                "*const LinkId, target_count: usize",
                "targets.as_ptr(), N",
            ),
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
    for length in reversed(output.dimensions("N")):
        element = f"[{element}; {length}]"
    return element
