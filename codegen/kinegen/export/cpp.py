"""The C++ header: a method for each C function."""

from __future__ import annotations

from kinegen.emit.c_interface import Argument, Entry, Spellings
from kinegen.emit.render import render
from kinegen.export.library import ExportLibrary

#: N is the number of targets, a template parameter of the method and of its result.
_PARAMETERS: Spellings = {
    "input": "const Input<{size}> &{name}",
    "number": "Real {name}",
    "count": "std::size_t {name}",
    "target": "LinkId target",
    "tool": "const Pose &tool",
    "pose": "const Pose &{name}",
    "targets": "const std::array<LinkId, N> &targets",
    "loads": "Loads loads{default}",
}
_PASSED: Spellings = {
    "input": "{name}.data()",
    "number": "{name}",
    "count": "{name}",
    "target": "static_cast<int>(target)",
    "tool": "tool.data()",
    "targets": "integers(targets).data(), N",
    "loads": "loads.data(), loads.size()",
}


def sources(library: ExportLibrary) -> dict[str, str]:
    context = library.interface | {"signature": _signature, "call": _call, "type": _type}
    return {
        f"include/{library.name}.hpp": render("cpp/header.hpp", **context),
        "include/kinegen_arrays.hpp": render("cpp/arrays.hpp"),
    }


def _signature(entry: Entry) -> tuple[str, list[str]]:
    """The type of a method's result, and its parameters. Loads may be left out if they are last."""
    default = " = {}" if entry.given and entry.given[-1].kind == "loads" else ""
    struct = entry.public.result_type + ("<N>" if entry.of("targets") else "")
    result = _type(entry.outputs[0]) if len(entry.outputs) == 1 else struct
    return result, entry.spelled(_PARAMETERS, default=default)


def _call(entry: Entry) -> list[str]:
    """The arguments of the C function, which writes to the method's variable `returned`."""
    passed, given = ["&context"], iter(entry.spelled(_PASSED))
    for argument in entry.arguments:
        if argument.kind == "output":
            place = "returned" if len(entry.outputs) == 1 else f"returned.{argument.name}"
            passed.append(f"{place}.data()" if argument.shape else f"&{place}")
        else:
            passed.append(next(given))
    return passed


def _type(output: Argument) -> str:
    shape = output.dimensions("N")
    template = "Vector" if len(shape) == 1 else "Matrix"
    return f"{template}<{', '.join(map(str, shape))}>" if shape else "Real"
