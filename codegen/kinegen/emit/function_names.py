"""The public names of a robot's functions, and of the user's own among them, in each language."""

from __future__ import annotations

import keyword
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from kinegen.emit import names
from kinegen_runtime.package.catalog import KernelSpec
from kinegen_runtime.package.manifest import Manifest, kernel_name

#: What the templates declare in C after the robot's prefix, beside the kernels' functions.
DECLARED = frozenset(
    """
    advance context default_context default_ik_options get_joint goal ik_options joint joint_id
    lanes_functions limits link_id load neutral optimize optimize_defaults optimize_plan
    optimize_problem optimize_series pose_goal position_goal self_test set_payload solve_ik
    sort_spheres status_message
    """.split()  # noqa: SIM905
)
#: The other members of `Robot` in C++ and Rust, Cython's words, and the C library's macros.
_NO_METHODS = """
    aux call_solve_ik check clone integers into load_buffer mocap parameters set_aux set_base_frame
    set_gravity set_mocap set_parameters set_spheres set_time settings time try_into
    api bint cdef cimport complex cpdef ctypedef cython exec include kinegen_context kinegen_load
    kinegen_package_table nogil package_table print readonly size_t table
    alloca errno linux major makedev max min minor offsetof setjmp stderr stdin stdout unix
    va_arg va_copy va_end va_start
"""
_DERIVATIVES = "_derivatives"


class PublicName(NamedTuple):
    #: In C and CUDA, after the robot's prefix.
    name: str
    #: In C++, Rust and Cython, where it has no prefix.
    method: str
    #: The struct that holds several outputs, in C++ and Rust.
    result_type: str

    @staticmethod
    def of(name: str) -> PublicName:
        return PublicName(name, name, names.type_name(name))


def function_names(kernels: Iterable[KernelSpec], model: Manifest) -> dict[KernelSpec, str]:
    """As `functions=` takes them: with a marker's identifier or the user's own name for an id."""
    markers = names.identifiers(target.name for target in model.targets)

    def name(kernel: KernelSpec) -> str:
        if is_users(kernel):
            return model.functions[kernel.functions[0]].name + _ending(kernel)
        if kernel.functions:
            return kernel.name
        variant = [markers[x].lower() if isinstance(x, int) else x for x in kernel.variant]
        return kernel_name(kernel.family.name, variant)

    return {kernel: name(kernel) for kernel in kernels}


def is_users(kernel: KernelSpec) -> bool:
    """Whether it is the value or the derivatives of one of the user's functions."""
    return kernel.family.name in ("function", f"function{_DERIVATIVES}")


def public_names(
    kernels: Sequence[KernelSpec], model: Manifest, prefix: str, private: Collection[str]
) -> dict[KernelSpec, PublicName]:
    """A different one for each kernel. `private` are the other C symbols, without the prefix.

    A user's function whose name is taken gets its index appended. One whose name is an identifier
    as it stands chooses before those that are not.
    """
    given = function_names(kernels, model)
    found = {kernel: PublicName.of(name) for kernel, name in given.items() if not is_users(kernel)}
    ours = [x.name + ending for x in found.values() for ending in ("", "_with_tool")]
    symbols = {*DECLARED, *private, *ours}
    methods, types = {*DECLARED, *ours, *_NO_METHODS.split(), *names.KEYWORDS}, set[str]()

    def is_free(stem: str, taken: set[str]) -> bool:
        return taken.isdisjoint([stem, stem + _DERIVATIVES])

    indices = {kernel.functions[0] for kernel in kernels if is_users(kernel)}
    for index in sorted(indices, key=lambda i: (not is_identifier(model.functions[i].name), i)):
        name = names.word(model.functions[index].name) or "function"
        if f"{prefix}_{name}".isupper():  # It could be a constant's.
            name = f"function_{name}"
        while not is_free(name, symbols):
            name += f"_{index}"
        method = name
        while (
            not (method[0].islower() and is_free(method, methods))
            or keyword.iskeyword(method)
            or method.startswith(f"{prefix}_")
            or not types.isdisjoint(names.type_name(method + x) for x in ("", _DERIVATIVES))
        ):
            method = f"function_{method}" if prefix != "function" else f"user_{method}"
        for ending in "", _DERIVATIVES:
            symbols.add(name + ending)
            methods.add(method + ending)
            types.add(names.type_name(method + ending))
        for kernel in kernels:
            if is_users(kernel) and kernel.functions == [index]:
                ending = _ending(kernel)
                result_type = f"{names.type_name(method + ending)}Output"
                found[kernel] = PublicName(name + ending, method + ending, result_type)
    return {kernel: found[kernel] for kernel in kernels}


def is_identifier(name: str) -> bool:
    """Whether it can follow the robot's prefix as it stands."""
    return names.word(name) == name


def _ending(kernel: KernelSpec) -> str:
    return kernel.family.name.removeprefix("function")
