"""The C of some programs and all that they call. It needs nothing of the model they came from."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kinegen.emit.c_function import Unit, lay_out
from kinegen.emit.c_spelling import literal, setting_name
from kinegen.emit.render import render
from kinegen.program import statements as st
from kinegen.program.operands import Constants
from kinegen_runtime.package.abi import LOAD_FIELDS
from kinegen_runtime.package.settings import SettingsLayout
from kinegen_runtime.package.signature import NumberType, Role


@dataclass(frozen=True)
class _PrintedTable:
    name: str
    summary: str
    type: str
    rows: list[list[str]]


class CKernels:
    def __init__(
        self,
        programs: Sequence[st.Program],
        settings: SettingsLayout,
        *,
        float32: bool = False,
        lanes_only: Collection[st.Program] = (),
    ) -> None:
        """Nothing calls those that are `lanes_only` for a single row, so that is not compiled."""
        self._lanes_only = [program.name for program in lanes_only]
        self.programs, self.settings, self.float32 = programs, settings, float32
        everything = _callees_first(programs)
        iterations = [s for p in everything for s in st.walk(p.body) if isinstance(s, st.Iterate)]
        self._iterates = bool(iterations)
        # Only these pay for a status in each lane. Any other returns at its first failure.
        within = _callees_first(p for iteration in iterations for p in st.called(iteration.body))
        enclosed = {program for program in within if _stops_lanes(program)}
        self.units: dict[st.Program, Unit] = {}
        for program in everything:
            callee_work = max((self.units[callee].work for callee in program.callees), default=0)
            self.units[program] = lay_out(program, callee_work, enclosed, float32=float32)

    def sources(self, name: str, banner: str, tables: Iterable[Constants] = ()) -> dict[str, str]:
        """The text of each file, by its path. They need include/<name>.h for the type of a load.

        `tables` are defined even if no program uses them.
        """
        used = dict.fromkeys([*tables, *(t for unit in self.units.values() for t in unit.tables)])
        context: dict[str, Any] = {
            "name": name,
            "banner": banner,
            "float32": self.float32,
            "real": "float" if self.float32 else "double",
            "iterates": self._iterates,
            "load_fields": LOAD_FIELDS,
            "settings": {setting_name(part): part for part in self.settings},
            "tables": [self._printed(table) for table in sorted(used, key=lambda t: t.name)],
            "units": list(self.units.values()),
        }
        headers = ["kernels.h", "real.h", *(["iteration.h"] if self._iterates else [])]
        by_routine: dict[str, list[Unit]] = {}
        for program, unit in self.units.items():
            by_routine.setdefault(program.routine, []).append(unit)
        return {f"src/{header}": render(f"c/{header}", **context) for header in headers} | {
            f"src/{routine}.c": render(
                "c/kernel.c", banner=banner, units=units, lanes_only=self._lanes_only
            )
            for routine, units in by_routine.items()
        }

    def table_source(self, name: str, banner: str, content: str) -> str:
        """The C of the `kinegen_table`, which has the programs in their order."""
        calls = [(program.name, self._table_call(program)) for program in self.programs]
        context = {"content": content, "calls": calls, "lanes_only": self._lanes_only}
        return render("c/table.c", name=name, banner=banner, **context)

    def _table_call(self, program: st.Program) -> list[str]:
        """A program's arguments, taken from a `kinegen_call`."""
        arguments, arrays = [], 0
        for parameter in program.parameters:
            if parameter.role == Role.LOADS:
                arguments += ["call->loads", "call->load_count"]
            elif parameter.role == Role.TARGETS:
                arguments += ["call->targets", "call->target_count"]
            elif parameter.number_type == NumberType.INTEGER:
                arguments.append("call->body")
            else:
                arguments.append(f"call->arrays[{arrays}]")
                arrays += 1
        return [*arguments, *self.units[program].last_arguments("call->work")]

    def _printed(self, table: Constants) -> _PrintedTable:
        rows = np.atleast_2d(table.values).tolist() if table.size else [[0]]
        if not table.is_real:
            return _PrintedTable(table.name, table.summary, "int", [[*map(str, r)] for r in rows])
        text = [[literal(number, float32=self.float32) for number in row] for row in rows]
        return _PrintedTable(table.name, table.summary, "scalar", text)


def _callees_first(programs: Iterable[st.Program]) -> list[st.Program]:
    """The programs and all that they call, each once."""
    ordered: dict[st.Program, None] = {}

    def add(program: st.Program) -> None:
        if program not in ordered:
            for callee in program.callees:
                add(callee)
            ordered[program] = None

    for program in programs:
        add(program)
    return list(ordered)


def _stops_lanes(program: st.Program) -> bool:
    """Whether it fails lanes, or iterates and so should know which have stopped already."""
    iterates = any(isinstance(statement, st.Iterate) for statement in st.walk(program.body))
    return program.can_fail or iterates or any(map(_stops_lanes, program.callees))
