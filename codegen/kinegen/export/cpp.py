"""The C++ header: a method for each C function."""

from __future__ import annotations

from dataclasses import dataclass

from kinegen.emit.c_interface import Argument, Entry
from kinegen.emit.render import render
from kinegen.export.library import ExportLibrary


@dataclass(frozen=True)
class Method:
    entry: Entry
    parameters: list[str]
    #: What follows the context in the C call.
    call: list[str]
    result: str
    #: With several outputs, the result is a struct: each field's type and name.
    fields: list[tuple[str, str]]

    @property
    def is_template(self) -> bool:
        """Whether it and its struct have the number of targets, N, as a parameter."""
        return bool(self.entry.of("targets"))


def sources(library: ExportLibrary) -> dict[str, str]:
    methods = [_method(entry) for entry in library.all_entries]
    return {
        f"include/{library.name}.hpp": render(
            "cpp/header.hpp", methods=methods, **library.interface
        ),
        "include/kinegen_arrays.hpp": render("cpp/arrays.hpp"),
    }


def _method(entry: Entry) -> Method:
    several = len(entry.outputs) != 1
    parameters, call = [], []
    for argument in entry.arguments:
        name = argument.name
        if argument.kind == "output":
            place = f"returned.{name}" if several else "returned"
            call.append(f"{place}.data()" if argument.shape else f"&{place}")
            continue
        default = " = {}" if argument == entry.given[-1] else ""
        declared, passed = {
            "input": (f"const Input<{argument.size}> &{name}", f"{name}.data()"),
            "number": (f"Real {name}", name),
            "target": (f"LinkId {name}", f"static_cast<int>({name})"),
            "tool": (f"const Pose &{name}", f"{name}.data()"),
            "targets": (f"const std::array<LinkId, N> &{name}", f"integers({name}).data(), N"),
            "loads": (f"Loads {name}{default}", f"{name}.data(), {name}.size()"),
        }[argument.kind]
        parameters.append(declared)
        call.append(passed)
    if several:
        fields = [(_type(output), output.name) for output in entry.outputs]
        return Method(entry, parameters, call, entry.result_type, fields)
    return Method(entry, parameters, call, _type(entry.outputs[0]), [])


def _type(output: Argument) -> str:
    shape = output.dimensions("N")
    template = "Vector" if len(shape) == 1 else "Matrix"
    return f"{template}<{', '.join(map(str, shape))}>" if shape else "Real"
