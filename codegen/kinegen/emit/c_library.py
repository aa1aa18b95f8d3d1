"""The C sources of a robot: a header, a file for each kernel, and what they share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kinegen.derive.dynamics.loads import LOAD_WEIGHTS
from kinegen.derive.tree.tree import Tree
from kinegen.emit import abi, c_function, c_interface, names
from kinegen.emit.c_function import Unit
from kinegen.emit.c_printer import literal
from kinegen.emit.manifest import quaternion_starts
from kinegen.emit.render import render
from kinegen.emit.targets import function_name, targets
from kinegen.program.arrays import Table
from kinegen.program.statements import Index, Program


@dataclass(frozen=True)
class _PrintedTable:
    name: str
    summary: str
    type: str
    rows: list[list[str]]


@dataclass(frozen=True)
class _Setting:
    """A part of the settings that a context may point to."""

    name: str
    summary: str
    offset: Index
    size: int


class CLibrary:
    def __init__(
        self, tree: Tree, name: str, kernels: Sequence[Program], *, float32: bool = False
    ) -> None:
        self.tree, self.name, self.kernels, self.float32 = tree, name, kernels, float32
        #: Callees come before their callers.
        self.units: dict[str, Unit] = {}
        #: A routine's variants share a file.
        self._files: dict[str, list[Unit]] = {}
        for kernel in kernels:
            self._add(kernel)
        self.targets = targets(tree)
        self.entries = [
            c_interface.entry(k, function_name(k.name, self.targets), self.units[k.name].work)
            for k in kernels
        ]

    @property
    def counts(self) -> dict[str, int]:
        """The public sizes, by the names of their constants."""
        sizes = self.tree.sizes
        return {
            "POSITION_COUNT": sizes["Q"],
            "GENERALIZED_COUNT": sizes["G"],
            "TARGET_COUNT": len(self.targets),
            "AUX_COUNT": sizes["aux"],
            "PARAMETER_COUNT": sizes["parameters"],
            "SCRATCH_COUNT": max((e.work for e in self.entries if not e.on_stack), default=0),
        }

    @property
    def interface(self) -> dict[str, Any]:
        """What the template of any language's interface needs."""
        layout, aux, parameters = (
            self.tree.layout,
            self.tree.settings.aux,
            self.tree.settings.parameters,
        )
        optional = [
            _Setting("aux", "first-order states", aux.offset, aux.size),
            _Setting("parameters", "run-time parameters", parameters.offset, parameters.size),
        ]
        return {
            "name": self.name,
            "NAME": self.name.upper(),
            "robot": self.tree.model.name,
            "real": "float" if self.float32 else "double",
            "float32": self.float32,
            "abi": abi.constants(),
            "counts": self.counts,
            "parameters": [f"PARAMETER_{word}" for word in names.identifiers(self.tree.parameters)],
            "entries": self.entries,
            "targets": self.targets,
            "joints": [(joint, layout.drives[joint.child]) for joint in layout.independent],
            "optional_settings": [part for part in optional if part.size],
            "has_base_frame": layout.fixed_root is not None,
        }

    def sources(self) -> dict[str, str]:
        """The text of each file, by its path."""
        tree = self.tree
        context = self.interface | {
            "sizes": tree.sizes,
            "messages": abi.messages(),
            "units": list(self.units.values()),
            "tables": self._tables(),
            "quaternions": quaternion_starts(tree),
            "settings": self._literals(tree.settings.defaults),
            "neutral": self._literals(tree.layout.neutral),
        }
        return {
            f"include/{self.name}.h": render("c/header.h", **context),
            "include/kinegen_abi.h": abi.header(),
            "src/checks.h": render("c/checks.h", **context),
            "src/interface.c": render("c/interface.c", **context),
            "src/kernels.h": render("c/kernels.h", **context),
            "src/real.h": render("c/real.h", **context),
        } | {
            f"src/{stem}.c": render("c/kernel.c", robot=tree.model.name, units=units)
            for stem, units in self._files.items()
        }

    def _add(self, program: Program) -> Unit:
        if program.name not in self.units:
            callee_work = max((self._add(callee).work for callee in program.callees), default=0)
            unit = c_function.lay_out(program, callee_work, float32=self.float32)
            self.units[program.name] = unit
            self._files.setdefault(program.name.rstrip("_0123456789"), []).append(unit)
        return self.units[program.name]

    def _tables(self) -> list[_PrintedTable]:
        used = {"target_body", "target_offset"}.union(*(unit.words for unit in self.units.values()))
        tables = [*vars(self.tree.tables).values(), LOAD_WEIGHTS]
        tables += [table for part in self.tree.flexible.values() for table in part.tables]
        return [self._printed(table) for table in tables if table.name in used]

    def _printed(self, table: Table) -> _PrintedTable:
        rows = np.atleast_2d(table.values).tolist() if table.values.size else [[0]]
        text = [self._literals(row) if table.real else list(map(str, row)) for row in rows]
        return _PrintedTable(table.name, table.summary, "scalar" if table.real else "int", text)

    def _literals(self, numbers: Sequence[float]) -> list[str]:
        return [literal(number, float32=self.float32) for number in numbers]
