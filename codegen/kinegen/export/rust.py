"""The Rust crate: a safe method for each C function."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any

from kinegen.emit.c_interface import Argument, Spellings
from kinegen.emit.names import type_name
from kinegen.emit.render import render
from kinegen.export.host import Load
from kinegen.export.library import ExportLibrary
from kinegen_runtime.package.abi import LOAD_FIELDS, LoadKind, Status

_MODULES: tuple[str, ...] = "error", "ffi", "joints", "lib", "loads", "robot"
#: The first two are no errors that safe Rust can meet, and the last carries a coordinate.
_NO_PLAIN_VARIANT = Status.OK, Status.NULL_ARGUMENT, Status.SINGULAR
_INTEGER_TYPES = {"link_id": "LinkId", "kind": "Kind"}
#: N is the number of targets, a const generic of the method and of its result.
_PARAMETERS: Spellings = {
    "input": "{name}: &[Real]",
    "number": "{name}: Real",
    "count": "{name}: usize",
    "target": "target: LinkId",
    "tool": "tool: &[[Real; 4]; 4]",
    "pose": "{name}: &[[Real; 4]; 4]",
    "targets": "targets: &[LinkId; N]",
    "loads": "loads: &[Load]",
}
_C_PARAMETERS: Spellings = _PARAMETERS | {
    "input": "{name}: *const Real",
    "tool": "tool: *const Real",
    "pose": "{name}: *const Real",
    "targets": "targets: *const LinkId, target_count: usize",
    "loads": "loads: *const Load, load_count: usize",
    "output": "{name}: *mut Real",
}
_PASSED: Spellings = {
    "input": 'sized("{name}", {name}, {size})?',
    "number": "{name}",
    "count": "{name}",
    "target": "target",
    "tool": "tool.as_ptr().cast()",
    "pose": "{name}.as_ptr().cast()",
    "targets": "targets.as_ptr(), N",
    "loads": "loads.as_ptr(), loads.len()",
    "output": "addr_of_mut!({name}).cast()",
}


def sources(library: ExportLibrary, context: dict[str, Any]) -> dict[str, str]:
    errors = [status for status in Status if status not in _NO_PLAIN_VARIANT]
    context = context | {
        "spellings": {"parameters": _PARAMETERS, "c_parameters": _C_PARAMETERS, "passed": _PASSED},
        "error_variants": {status: type_name(status.name.lower()) for status in errors},
        "kind_variants": {kind: type_name(kind.name.lower()) for kind in LoadKind},
        "load_types": {
            field.name: f"[Real; {field.size}]" if field.size else _INTEGER_TYPES[field.name]
            for field in LOAD_FIELDS
        },
        "literals": partial(_literals, library),
        "load_expression": partial(_load_expression, library),
        "nested": _nested,
    }
    modules = [*_MODULES, *["goals"] * bool(library.ik), *["optimize"] * bool(library.optimizer)]
    paths = "Cargo.toml", "build.rs", "tests/self_test.rs", *(f"src/{x}.rs" for x in modules)
    return {path: render(f"rust/{path.rpartition('/')[2]}", **context) for path in paths}


def _literals(library: ExportLibrary, numbers: Iterable[float]) -> list[str]:
    in_c = library.literals(numbers)
    return [text.removesuffix("f").replace("INFINITY", "Real::INFINITY") for text in in_c]


def _load_expression(library: ExportLibrary, load: Load) -> str:
    target = library.target_constants[load.link_id]
    torque, force, point = (
        f"[{', '.join(_literals(library, v))}]" for v in (load.torque, load.force, load.point)
    )
    if load.kind == LoadKind.COORDINATE:
        return f"Load::coordinate({target}, {_literals(library, load.force)[0]})"
    if load.kind == LoadKind.MASS:
        return f"Load::mass({target}, {force})"
    constructor = "new" if load.kind == LoadKind.RESISTING else load.kind.name.lower()
    return f"Load::{constructor}({target}, {torque}, {force}).at({point})"


def _nested(element: str, output: Argument) -> str:
    """An array's type or value, with a level for each dimension."""
    for length in reversed(output.dimensions("N")):
        element = f"[{element}; {length}]"
    return element
