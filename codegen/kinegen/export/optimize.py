"""What the templates print of an export's trajectory optimiser."""

from __future__ import annotations

import math
from dataclasses import dataclass
from importlib.resources import files
from typing import NamedTuple

from kinegen.emit.c_library import CLibrary
from kinegen.emit.manifest import kernel_description
from kinegen_runtime.package import optimize
from kinegen_runtime.package.optimize import FAMILIES, FED, Formulation
from kinegen_runtime.package.signature import Role

#: Covers the alignment of each array that `kinegen_ddp_lay_out` takes.
_PADDING = 8 * 40


class Series(NamedTuple):
    """A field of the problem's struct, with numbers for all steps or for each."""

    name: str
    size: int


@dataclass(frozen=True)
class Optimizer:
    formulation: Formulation
    request: str
    #: What is optimised: "efforts" or "controls".
    inputs: str
    sizes: dict[str, int]
    #: By its field in `kinegen_ddp_kernels`: each kernel's name, and its arguments from a call.
    kernels: dict[str, tuple[str, list[str]]]
    running: list[Series]
    final: list[Series]
    #: The lower and the upper limit of each control, if those are the inputs.
    limits: list[float]
    max_iterations: int = optimize.MAX_ITERATIONS
    tolerance: float = optimize.TOLERANCE

    @staticmethod
    def of(library: CLibrary) -> Optimizer | None:
        own = {k: program for k, program in library.kernels.items() if k.family.name in FAMILIES}
        if not own:
            return None
        if len(own) > len(FAMILIES):
            raise ValueError("an export has one optimize(...): make an export for each")
        ordered = sorted(own, key=lambda kernel: FAMILIES.index(kernel.family.name))
        model, formulation = library.model, Formulation.of(ordered[0].variant)
        formulation.check(model)
        described, kernels = [], {}
        for kernel in ordered:
            program, arguments = own[kernel], list[str]()
            unit, arrays = library.code.units[program], iter(range(len(program.parameters)))
            for parameter in program.parameters:
                is_loads = parameter.role == Role.LOADS
                arguments += (
                    ["call->loads", "call->load_count"]
                    if is_loads
                    else [f"call->arrays[{next(arrays)}]"]
                )
            field = kernel.family.name.removeprefix("optimize_")
            kernels[field] = program.name, arguments + unit.last_arguments("call->work")
            described.append(kernel_description(library.tree, kernel, program, unit))

        def series(cost: str, index: int | None) -> list[Series]:
            arguments = () if index is None else model.functions[index].arguments
            given = (x for x in arguments if x.name not in FED)
            return [Series(f"{cost}_{x.identifier.removeprefix('in_')}", x.size) for x in given]

        active = [Series("active", len(model.contacts))] * formulation.has_contacts
        by_controls = formulation.inputs == optimize.CONTROLS
        controls = model.scene.controls if model.scene and by_controls else ()
        limits = [
            sign * math.inf if limit is None else limit
            for control in controls
            for sign, limit in ((-1, control.lower), (1, control.upper))
        ]
        return Optimizer(
            formulation,
            formulation.request(model),
            "controls" if by_controls else "efforts",
            optimize.sizes(model, formulation, described),
            kernels,
            active + series("running", formulation.running),
            series("final", formulation.final),
            limits,
        )

    @property
    def row(self) -> int:
        return self.sizes["idle"] + self.sizes["inputs"]

    @property
    def series(self) -> list[Series]:
        return [Series("lower", self.row), Series("upper", self.row), *self.running, *self.final]

    @property
    def arrays(self) -> list[tuple[str, int, tuple[int, ...]]]:
        """Each array of a plan: its rows beyond the steps, and a row's shape."""
        s = self.sizes
        arrays = [
            (name, 1, (s[size],)) for name, size in (("q", "nq"), ("qd", "nv"), ("aux", "aux"))
        ]
        gains, wrenches = (self.row, 2 * s["nv"] + s["aux"]), (s["wrenches"] // 6, 6)
        of_steps = ("inputs", 0, (self.row,)), ("gains", 0, gains), ("wrenches", 0, wrenches)
        return [*arrays, *of_steps]

    @property
    def plan(self) -> list[tuple[str, int, tuple[int, ...]]]:
        """Those that have entries, which are the fields of its struct."""
        return [array for array in self.arrays if all(array[2])]

    @property
    def memory(self) -> tuple[int, int]:
        """A bound on `kinegen_ddp_memory` with one lane: a constant, and the numbers per step."""
        s = self.sizes
        nx, m, knot = s["nq"] + s["nv"] + s["aux"], s["inputs"], max(s["knot"], s["final_knot"])
        constant = s["work"] + s["settings"] + 2 * (s["model"] + s["quadratic"] + knot)
        per_step = 3 * (m + nx) + self.row + 2 * s["wrenches"]
        return constant + 5 * nx + m * (nx + 6) + _PADDING, per_step

    @staticmethod
    def solver_source() -> str:
        """The iteration, as the Python runtime has it."""
        return (files("kinegen_runtime") / "c/ddp.h").read_text("utf-8")
