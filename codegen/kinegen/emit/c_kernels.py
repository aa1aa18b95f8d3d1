"""The C of some programs and all that they call. It needs nothing of the model they came from."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from kinegen.emit import abi
from kinegen.emit.c_function import Unit, lay_out
from kinegen.emit.c_spelling import literal, setting_name
from kinegen.emit.render import render
from kinegen.program import statements as st
from kinegen.program.operands import Constants
from kinegen_runtime.package.abi import LOAD_FIELDS
from kinegen_runtime.package.settings import SettingsLayout
from kinegen_runtime.package.signature import NumberType, Role

#: Each program's C, by the program and by those among it and its callees that are enclosed.
UnitCache = dict[tuple[st.Program, frozenset[st.Program]], Unit]
#: A routine with fewer lines than this compiles in about the time that the compiler takes to start,
#: so such routines share translation units, up to `_GROUP` in each.
_SHORT_ROUTINE, _GROUP = 150, 40
#: A table with more entries, such as a terrain's, is defined once, not in each file using it.
_LONG_TABLE = 2000
#: The most of its entries on a line.
_LONG_TABLE_WIDTH = 8


@dataclass(frozen=True)
class _PrintedTable:
    name: str
    summary: str
    type: str
    rows: Iterable[list[str]]


class CKernels:
    def __init__(
        self,
        programs: Sequence[st.Program],
        settings: SettingsLayout,
        *,
        float32: bool = False,
        lanes_only: Collection[st.Program] = (),
        laid_out: UnitCache | None = None,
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
        laid_out = {} if laid_out is None else laid_out
        for program in everything:
            key = program, frozenset(enclosed.intersection(_callees_first([program])))
            if key not in laid_out:
                work = {callee: self.units[callee].work for callee in program.callees}
                laid_out[key] = lay_out(program, work, enclosed, float32=float32)
            self.units[program] = laid_out[key]

    def sources(self, name: str, banner: str, tables: Iterable[Constants] = ()) -> dict[str, str]:
        """The text of each file, by its path. They need include/<name>.h for the type of a load.

        `tables` are defined even if no program uses them.
        """
        declarations = self._declarations([*tables, *self._tables(self.units)], self.units)
        files = self._headers(name, banner, declarations, has_public_header=True)
        if long := [table for table in self._tables(self.units) if _is_long(table)]:
            files["long_tables.c"] = self._external_definitions(banner, long)
        for routine in dict.fromkeys(program.routine for program in self.units):
            files[f"{routine}.c"] = self._source(
                banner, [p for p in self.units if p.routine == routine]
            )
        return {f"src/{file}": text for file, text in files.items()}

    def separate_sources(self, apart: Collection[Constants]) -> tuple[dict[str, str], list[str]]:
        """Headers by name, and translation units that each declare only what they use.

        A routine's text, and so its cached object file, then outlives most edits of the model. To
        the same end, the tables that are kept `apart` are defined in a unit of their own.
        """

        def unit(defined: Sequence[st.Program], called: Sequence[st.Program] = ()) -> str:
            used = _callees_first([*defined, *called])
            return self._source("", defined, self._declarations(self._tables(defined), used, apart))

        def groups(programs: Sequence[st.Program]) -> list[list[st.Program]]:
            """Each long routine alone, and the short ones together."""
            long = [[p] for p in programs if _line_count(self.units[p]) > _SHORT_ROUTINE]
            short = [p for p in programs if _line_count(self.units[p]) <= _SHORT_ROUTINE]
            return long + [short[i : i + _GROUP] for i in range(0, len(short), _GROUP)]

        functions, texts = self.table_source("robot", "", "", is_exported=True), []
        singly = [program for program in self.programs if program.name not in self._lanes_only]
        on_lanes = _callees_first(self.programs, per_lane=False)
        builds = (
            ("", singly, _callees_first([*singly, *_called_per_lane(on_lanes)])),
            ("#define KG_LANES\n", self.programs, on_lanes),
        )
        for define, kernels, needed in builds:
            *others, last = groups(needed) or [[]]
            texts += [define + unit(group) for group in others]
            texts.append(define + unit(last, kernels) + functions)
        tables = _distinct(self._tables(self.units))
        shared = [table for table in tables if table in apart]
        long = [[table] for table in tables if _is_long(table) and table not in apart]
        texts += [self._external_definitions("", group) for group in (shared, *long) if group]
        headers = self._headers("robot", "", "", has_public_header=False)
        return headers | {"kinegen_abi.h": abi.header()}, texts

    def table_source(
        self, name: str, banner: str, content: str, *, is_exported: bool = False
    ) -> str:
        """The C of the `kinegen_table`, which has the programs in their order."""
        calls = [(program.name, self._table_call(program)) for program in self.programs]
        context = {"content": content, "calls": calls, "lanes_only": self._lanes_only}
        return render("c/table.c", name=name, banner=banner, is_exported=is_exported, **context)

    def _headers(
        self, name: str, banner: str, declarations: str, *, has_public_header: bool
    ) -> dict[str, str]:
        iterates = self._iterates or not has_public_header  # Separate kernels share their headers.
        context: dict[str, Any] = {
            "name": name,
            "banner": banner,
            "float32": self.float32,
            "real": "float" if self.float32 else "double",
            "iterates": iterates,
            "has_public_header": has_public_header,
            "load_fields": LOAD_FIELDS,
            "settings": {setting_name(part): part for part in self.settings},
            "declarations": declarations,
        }
        headers = ["kernels.h", "real.h", *(["iteration.h"] if iterates else [])]
        return {header: render(f"c/{header}", **context) for header in headers}

    def _source(self, banner: str, programs: Iterable[st.Program], declarations: str = "") -> str:
        units = [self.units[program] for program in programs]
        return render("c/kernel.c", banner=banner, units=units, declarations=declarations)

    def _tables(self, programs: Iterable[st.Program]) -> list[Constants]:
        return [table for program in programs for table in self.units[program].tables]

    def _declarations(
        self,
        tables: Iterable[Constants],
        programs: Collection[st.Program] = (),
        apart: Collection[Constants] = (),
    ) -> str:
        """The tables, of which those that are long or `apart` are external, and the prototypes."""
        ordered = _distinct(tables)
        external = [table for table in ordered if table in apart or _is_long(table)]
        return render(
            "c/declarations.h",
            external_tables={table.name: _type(table) for table in external},
            tables=[self._printed(table) for table in ordered if table not in external],
            declared=[self.units[program] for program in programs],
            per_lane=[self.units[program] for program in _called_per_lane(programs)],
        )

    def _external_definitions(self, banner: str, tables: Iterable[Constants]) -> str:
        return render(
            "c/long_tables.c", banner=banner, tables=map(self._printed, _distinct(tables))
        )

    def _table_call(self, program: st.Program) -> list[str]:
        """A program's arguments, taken from a `kinegen_call`."""
        arguments, arrays = [], 0
        for parameter in program.parameters:
            if parameter.role == Role.LOADS:
                arguments += ["call->loads", "call->load_count"]
            elif parameter.role == Role.TARGETS:
                arguments += ["call->targets", "call->target_count"]
            elif parameter.role == Role.SPHERES:
                arguments.append("call->spheres")
            elif parameter.number_type == NumberType.INTEGER:
                arguments.append("call->body")
            else:
                arguments.append(f"call->arrays[{arrays}]")
                arrays += 1
        return [*arguments, *self.units[program].last_arguments("call->work")]

    def _printed(self, table: Constants) -> _PrintedTable:
        numbers, width = table.values.ravel().tolist() or [0], max(table.values.shape[-1], 1)
        width = min(width, _LONG_TABLE_WIDTH) if _is_long(table) else width
        spell = partial(literal, float32=self.float32) if table.is_real else str
        rows = ([*map(spell, numbers[i : i + width])] for i in range(0, len(numbers), width))
        return _PrintedTable(table.name, table.summary, _type(table), rows)


def _type(table: Constants) -> str:
    return "scalar" if table.is_real else "int"


def _is_long(table: Constants) -> bool:
    return table.size > _LONG_TABLE


def _distinct(tables: Iterable[Constants]) -> list[Constants]:
    """By name. Two derivations may each have made the same table."""
    distinct = {(table.name, table.values.tobytes()): table for table in tables}
    return sorted(distinct.values(), key=lambda table: table.name)


def _line_count(unit: Unit) -> int:
    return sum(len(function.lines) for function in (*unit.parts, unit.main))


def _callees_first(programs: Iterable[st.Program], *, per_lane: bool = True) -> list[st.Program]:
    """The programs and all that they call, each once. Calls `per_lane` may be left out."""
    ordered: dict[st.Program, None] = {}

    def add(program: st.Program) -> None:
        if program not in ordered:
            for callee in program.callees if per_lane else st.called(program.body, per_lane=False):
                add(callee)
            ordered[program] = None

    for program in programs:
        add(program)
    return list(ordered)


def _called_per_lane(programs: Iterable[st.Program]) -> list[st.Program]:
    return list(dict.fromkeys(c for p in programs for c in st.called(p.body, per_lane=True)))


def _stops_lanes(program: st.Program) -> bool:
    """Whether it fails lanes, or iterates and so should know which have stopped already."""
    iterates = any(isinstance(statement, st.Iterate) for statement in st.walk(program.body))
    return program.can_fail or iterates or any(map(_stops_lanes, program.callees))
