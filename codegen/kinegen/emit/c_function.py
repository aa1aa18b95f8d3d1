"""Lays a program out as C functions: its memory, its sines and cosines, and its parts."""

from __future__ import annotations

import heapq
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from kinegen.emit.c_instructions import with_instructions
from kinegen.emit.c_memory import Owner, allocate, local_arrays
from kinegen.emit.c_packs import PackPrinter
from kinegen.emit.c_printer import ENCLOSING, Printer
from kinegen.emit.c_spelling import Spelling
from kinegen.emit.packs import packed
from kinegen.program import statements as st
from kinegen.program import uses
from kinegen.program.count import operation_count
from kinegen.program.operands import Boolean, Constants, IndexVariable, Symbol, integers_in
from kinegen.program.optimize import sunk
from kinegen_runtime.package.signature import NumberType, Parameter, Role

#: Compilers take more than linear time over a function, so a longer one is cut into parts.
PART_LENGTH = 700


@dataclass(frozen=True)
class Function:
    name: str
    parameters: list[str]
    lines: list[str]

    @property
    def body(self) -> str:
        return "\n".join(self.lines).lstrip("\n")


@dataclass(frozen=True)
class Unit:
    """A program as C: the parts that it is cut into, if any, and the function that callers see."""

    name: str
    summary: str
    operations: int
    parts: list[Function]
    main: Function
    #: The length of the working memory that a call needs, its callees' included.
    work: int
    tables: list[Constants]
    #: Whether it takes a pointer to the iteration that it is called in, to stop failed lanes.
    is_enclosed: bool
    #: What takes the place of the parts and the main function, for a single call with vectors.
    packed: Function | None

    @property
    def scalar_parameters(self) -> list[str]:
        """Those of the function for a single call, as code on lanes declares them."""
        return [text.replace("real *", "scalar *") for text in self.main.parameters]

    def last_arguments(self, work: str) -> list[str]:
        """What follows the program's own arguments in a call from outside."""
        return [work, "NULL"] if self.is_enclosed else [work]


def lay_out(
    program: st.Program,
    callee_work: Mapping[st.Program, int],
    enclosed: Collection[st.Program],
    *,
    float32: bool,
) -> Unit:
    """`enclosed` are the programs that take a pointer to the iteration that they are called in."""
    declared = _declarations(program.parameters)
    printer = Printer(Spelling(declared, float32=float32), enclosed)
    if program in enclosed:
        declared[ENCLOSING], printer.iteration = f"kg_iteration *{ENCLOSING}", ENCLOSING
    trigonometry, body = _hoist_trigonometry(with_instructions(program.body), printer)
    body = sunk(body)
    parts, sines = _cut(body), dict(printer.spelling.temporaries)
    slots, slot_count = _shared_values(parts)
    memory, work = _place_memory(program, parts, slot_count, callee_work, printer)

    def with_memory(lines: list[str]) -> list[str]:
        return [memory[name] for name in _used(memory, lines)] + lines

    def whole(lines: list[str]) -> Function:
        used = _used(declared, lines := trigonometry + lines)
        if unused := [f"(void){name};" for name in declared if name not in used]:
            lines.insert(0, " ".join(unused))
        return Function(program.name, list(declared.values()), lines)

    texts = [with_memory(_print_part(part, slots, printer)) for part in parts]
    helpers: list[Function] = []
    if len(parts) == 1:
        lines = texts[0]
    else:
        lines = []
        shared = declared | {name: _pointer(name, writable=False) for name in ("sines", "cosines")}
        for number, text in enumerate(texts, start=1):
            passed = _used(shared, text) or ["work"]
            name = f"{program.name}_part{number}"
            helpers.append(Function(name, [shared[name] for name in passed], text))
            lines.append(f"KG_TRY({name}({', '.join(passed)}));")
    with_packs = None
    if not float32 and (packs := packed(body)):
        printer.spelling.temporaries = sines
        with printer.spelling.block():
            with_packs = whole(with_memory(list(PackPrinter(printer).lines(packs))))
    return Unit(
        name=program.name,
        summary=program.summary,
        operations=operation_count(program),
        parts=helpers,
        main=whole(lines),
        work=work,
        tables=list(printer.spelling.tables),
        is_enclosed=program in enclosed,
        packed=with_packs,
    )


def _declarations(parameters: Iterable[Parameter]) -> dict[str, str]:
    """The C parameters of a program, by name."""
    declared: dict[str, str] = {}
    for parameter in parameters:
        name = parameter.name
        if parameter.role == Role.LOADS:
            declared |= {"loads": "const kg_load *loads", "load_count": "int load_count"}
        elif parameter.role == Role.TARGETS:
            declared |= {"targets": "const int *targets", "target_count": "int target_count"}
        elif parameter.role == Role.SPHERES:
            declared["spheres"] = "const scalar *spheres"
        elif parameter.number_type == NumberType.INTEGER:
            declared[name] = f"int {name}"
        else:
            declared[name] = _pointer(name, writable=parameter.is_output)
    return declared | {"work": _pointer("work", writable=True)}


def _place_memory(
    program: st.Program,
    parts: list[list[st.Statement]],
    start: int,
    callee_work: Mapping[st.Program, int],
    printer: Printer,
) -> tuple[dict[str, str], int]:
    """The declaration of each scratch array, by name, and the length of `work`."""
    body, local = [statement for part in parts for statement in part], local_arrays(parts)
    sizes = _memory_sizes(body, callee_work, printer)
    sizes.update((buffer, buffer.size) for buffer in program.scratch if buffer not in local)
    printer.offsets = offsets = allocate(body, sizes, start)
    declarations = {}
    for buffer in program.scratch:
        if buffer in local:
            name = printer.spelling.add_scratch(buffer)
            declarations[name] = f"real {name}[{buffer.size}] = {{0}};"
        elif buffer in offsets:
            name = printer.spelling.add_scratch(buffer)
            declarations[name] = f"real *const {name} = work + {offsets[buffer]};"
    return declarations, max((at + sizes[owner] for owner, at in offsets.items()), default=start)


def _memory_sizes(
    body: list[st.Statement], callee_work: Mapping[st.Program, int], printer: Printer
) -> dict[Owner, int]:
    """Of the calls and the iterations."""
    sizes: dict[Owner, int] = {}
    for statement in st.walk(body):
        if isinstance(statement, st.Call):
            sizes[statement] = callee_work[statement.program]
            if statement.per_lane is not None:
                sizes[statement] += sum(p.size for p in statement.program.parameters)
        elif isinstance(statement, st.Iterate):
            written = dict.fromkeys(b for b, writes in uses.accesses(statement.body) if writes)
            later = uses.used_later(statement, body)
            printer.carried[statement] = buffers = [b for b in written if b.size and b in later]
            sizes[statement] = sum(buffer.size for buffer in buffers)
    return sizes


def _hoist_trigonometry(
    body: list[st.Statement], printer: Printer
) -> tuple[list[str], list[st.Statement]]:
    """Take the sines and cosines of inputs in one call, which vectorises."""
    defined = {s.symbol: s for s in body if isinstance(s, st.Let | st.Read)}
    angles: dict[Symbol, str] = {}
    hoisted = set()
    for statement in body:
        if not (isinstance(statement, st.Let) and statement.primitive in ("sin", "cos")):
            continue
        angle, source = statement.call.args[0], defined.get(statement.operands[0])
        if source is None and not integers_in(statement.operands):
            angles.setdefault(angle, printer.spelling.value(angle))
        elif isinstance(source, st.Let) and defined.keys().isdisjoint(uses.operands(source)):
            text = printer.expression(source)
            angles.setdefault(angle, text if angle.is_Symbol else f"-({text})")
        else:
            continue
        array = {"sin": "sines", "cos": "cosines"}[statement.primitive]
        printer.spelling.temporaries[statement.symbol] = f"{array}[{list(angles).index(angle)}]"
        hoisted.add(statement)
    if not angles:
        return [], body
    rest = [statement for statement in body if statement not in hoisted]
    needed = {symbol for statement in rest for symbol in uses.operands(statement)}
    rest = [s for s in rest if not isinstance(s, st.Let) or s.symbol in needed]
    size = f"KG_PADDED({len(angles)})"
    return [
        f"const real angles[{size}] = {{{', '.join(angles.values())}}};",
        f"real sines[{size}], cosines[{size}];",
        f"kg_sincos({size}, angles, sines, cosines);",
    ], rest


def _cut(body: list[st.Statement]) -> list[list[st.Statement]]:
    """Parts of about equal length, which start at comments where there are any."""
    count = round(len(body) / PART_LENGTH)
    if count <= 1:
        return [body]
    length = len(body) / count
    parts: list[list[st.Statement]] = [[]]
    for line, statement in enumerate(body):
        is_break = isinstance(statement, st.Note) or len(parts[-1]) > 1.3 * length
        if is_break and line >= len(parts) * length:
            parts.append([])
        parts[-1].append(statement)
    return parts


def _shared_values(parts: list[list[st.Statement]]) -> tuple[dict[Symbol, int], int]:
    """A slot of working memory for each value that a later part uses, and how many that takes."""
    if len(parts) == 1:
        return {}, 0
    last_use = {
        symbol: number
        for number, part in enumerate(parts)
        for statement in part
        for symbol in uses.operands(statement)
    }
    slots: dict[Symbol, int] = {}
    in_use: list[tuple[int, int]] = []
    count = 0
    for number, part in enumerate(parts):
        for statement in part:
            if isinstance(statement, st.Let | st.Read) and last_use[statement.symbol] > number:
                if in_use and in_use[0][0] < number:
                    slot = heapq.heappop(in_use)[1]
                else:
                    slot, count = count, count + 1
                slots[statement.symbol] = slot
                heapq.heappush(in_use, (last_use[statement.symbol], slot))
    return slots, count


def _print_part(part: list[st.Statement], slots: dict[Symbol, int], printer: Printer) -> list[str]:
    lines: list[str] = []
    names, stored = printer.spelling.temporaries, {}
    with printer.spelling.block():
        for statement in part:
            lines += printer.lines([statement])
            if isinstance(statement, st.Let | st.Read) and statement.symbol in slots:
                symbol = statement.symbol
                stored[symbol] = slot = f"work[{slots[symbol]}]"
                value = names[symbol]
                if isinstance(symbol, Boolean):
                    stored[symbol] = f"({slot} > KG_REAL(0))"
                    value = f"kg_select({value}, KG_REAL(1), KG_REAL(0))"
                elif isinstance(symbol, IndexVariable):
                    stored[symbol] = printer.spelling.as_index(slot, symbol)
                    value = f"KG_REAL((scalar){value})"
                lines.append(f"{slot} = {value};")
    names.update(stored)
    return lines


def _pointer(name: str, *, writable: bool) -> str:
    return f"{'' if writable else 'const '}real *restrict {name}"


def _used(names: Iterable[str], lines: list[str]) -> list[str]:
    """The names that occur in the code, but not as a struct's member."""
    code = "\n".join(line for line in lines if not line.lstrip().startswith("/*"))
    return [name for name in names if re.search(rf"{name}\b(?<![\w.]{name})", code)]
