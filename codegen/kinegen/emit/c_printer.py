"""Prints statements as lines of C. `real` is a number or a vector of SIMD lanes."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from kinegen.emit.c_memory import Owner
from kinegen.emit.c_spelling import Spelling, enumerator, signed_sum
from kinegen.emit.names import comment
from kinegen.emit.vectors import runs_on_vectors
from kinegen.program import statements as st
from kinegen.program import uses
from kinegen.program.arrays import SphereTree, Targets
from kinegen.program.operands import (
    Boolean,
    Buffer,
    Constants,
    IndexVariable,
    LoadList,
    NoLoads,
    Span,
)
from kinegen.program.primitives import COMPARISONS, CONNECTIVES

INDENT = "    "
#: The parameter by which a function learns of the iteration that it is called in, or NULL.
ENCLOSING = "enclosing"


@dataclass
class Printer:
    spelling: Spelling
    #: The programs that take `ENCLOSING`.
    enclosed: Collection[st.Program]
    #: A pointer to the innermost iteration, unless there cannot be one.
    iteration: str | None = None
    #: The arrays that the stopped lanes of each iteration must keep.
    carried: dict[st.Iterate, list[Buffer]] = field(default_factory=dict)
    #: Where in `work` each callee's memory starts, and each iteration's copy of those arrays.
    offsets: dict[Owner, int] = field(default_factory=dict)

    def lines(self, body: list[st.Statement]) -> Iterator[str]:
        for statement in body:
            if isinstance(statement, st.Note):
                yield from ("", f"/* {comment(statement.text)} */")
            elif isinstance(statement, st.Switch):
                yield from self._switch(statement)
            elif isinstance(statement, st.Iterate):
                yield from self._iterate(statement)
            elif isinstance(statement, st.Call) and statement.per_lane is not None:
                yield from self._per_lane(statement)
            elif isinstance(statement, st.Block):
                *declarations, opening = self.spelling.with_lookups(self._opening, statement)
                yield from declarations
                yield from self._braced(opening, statement.body)
            else:
                yield from self.spelling.with_lookups(self._line, statement)

    def expression(self, statement: st.Let) -> str:
        if not statement.primitive:
            return self._sum(statement.terms)
        spell, name, call = self.spelling, statement.primitive, statement.call
        if call.func in CONNECTIVES:
            conditions = [*map(spell.condition, statement.operands)]
            return f"kg_not({conditions[0]})" if name == "~" else f" {name} ".join(conditions)
        if name == "select":
            test, a, b = call.args
            return f"kg_select({spell.condition(test)}, {spell.value(a)}, {spell.value(b)})"
        arguments = [*map(spell.value, call.args)]
        if name == "as_index":
            return spell.as_index(arguments[0], statement.symbol)
        if name == "stop_gradient":
            return arguments[0]
        if call.func in COMPARISONS:
            return f" {name} ".join(arguments)
        if name == "reciprocal":
            return f"{spell.number(1)} / {arguments[0]}"
        if name == "sqrt":  # SymPy holds it as a power.
            return f"kg_sqrt({arguments[0]})"
        return f"kg_{name}({', '.join(arguments)})"

    def _line(self, statement: st.Statement) -> str:
        spell = self.spelling
        match statement:
            case st.Let(symbol):
                expression = self.expression(statement)
                kind = {Boolean: "kg_bool", IndexVariable: "int"}.get(type(symbol), "real")
                return f"const {kind} {spell.add_temporary(symbol)} = {expression};"
            case st.Read(symbol):
                read = self._read(statement)
                return f"const real {spell.add_temporary(symbol)} = {read};"
            case st.Write(buffer, index, value, adds, None):
                return f"{spell.entry(buffer, index)} {'+=' if adds else '='} {spell.value(value)};"
            case st.Write(buffer, index, value, adds, lane_index):
                place = f"&{spell.entry(buffer, index)}, {spell.value(lane_index)}"
                return f"kg_scatter{'_add' if adds else ''}({place}, {spell.value(value)});"
            case st.Require(value, status, detail):
                code = enumerator(status) + (f" + {spell.index(detail)}" if detail != 0 else "")
                holds = spell.condition(value)
                if self.iteration:
                    return f"KG_TRY(kg_require({self.iteration}, {holds}, {code}));"
                return f"if (!kg_all({holds})) return {code};"
            case st.Until(value):
                return f"if (kg_finish({self.iteration}, {spell.condition(value)})) break;"
            case st.Call(program):
                call = self._call(statement)
                return f"KG_TRY({call});" if program.can_fail else f"{call};"
        raise TypeError(statement)

    def _read(self, read: st.Read) -> str:
        entry, buffer = self.spelling.entry(read.buffer, read.index), read.buffer
        if read.lane_index is None:
            return f"KG_REAL({entry})" if isinstance(buffer, Constants) else entry
        kind = ("_scalar" if buffer.is_real else "_int") if isinstance(buffer, Constants) else ""
        return f"kg_gather{kind}(&{entry}, {self.spelling.value(read.lane_index)})"

    def _opening(self, block: st.Block) -> str:
        spell = self.spelling.index
        match block:
            case st.Loop(counter, start, stop, reverse):
                i = spell(counter)
                if runs_on_vectors(block):
                    return f"KG_FOR_VECTORS({i}, {start}, {stop})"
                if reverse:
                    return f"for (int {i} = {spell(stop - 1)}; {i} >= {spell(start)}; --{i})"
                return f"for (int {i} = {spell(start)}; {i} < {spell(stop)}; ++{i})"
            case st.Chain(counter, start, link, offset):
                i, following = spell(counter), self.spelling.entry(link, offset + counter)
                return f"for (int {i} = {spell(start)}; {i} >= 0; {i} = {following})"
            case st.When(left, comparison, right):
                return f"if ({spell(left)} {comparison} {spell(right)})"
            case st.Branch(value):
                return f"if (kg_any({self.spelling.condition(value)}))"
            case st.Unless(value):
                return f"if (!kg_all({self.spelling.condition(value)}))"
        raise TypeError(block)

    def _braced(self, opening: str, body: list[st.Statement]) -> Iterator[str]:
        with self.spelling.block():
            lines = _indented(self.lines(body))
        yield f"{opening} {{"
        yield from (line for number, line in enumerate(lines) if number or line)
        yield "}"

    def _switch(self, switch: st.Switch) -> Iterator[str]:
        yield f"switch ({self.spelling.index(switch.index)}) {{"
        for label, call in switch.cases.items():
            yield f"case {label}: {self._line(call)} break;"
        yield from ("default: break;", "}")

    def _iterate(self, block: st.Iterate) -> Iterator[str]:
        """templates/c/iteration.h has the functions."""
        spell, carried, outer = self.spelling, self.carried[block], self.iteration
        name, arrays, i = spell.reserve("iteration"), "NULL", spell.index(block.counter)
        if carried:
            arrays = spell.reserve("carried")
            entries = (f"{{{spell.buffer(buffer)}, {buffer.size}}}" for buffer in carried)
            yield f"const kg_array {arrays}[] = {{{', '.join(entries)}}};"
        undoes = block.status is not None and st.can_fail(block.body)
        memory = f"{arrays}, {len(carried)}"
        if carried and not undoes:
            memory = f"KG_ONLY_ON_LANES({memory})"
        arguments = outer or "NULL", memory, self._work(block), enumerator(block.exhausted)
        yield f"kg_iteration {name} = kg_begin({', '.join(arguments)});"
        proceeds = f"{'kg_checkpoint' if undoes else 'kg_is_running'}(&{name})"
        self.iteration = f"&{name}"
        opening = f"for (int {i} = 0; {i} < {spell.index(block.limit)} && {proceeds}; ++{i})"
        yield from self._braced(opening, block.body)
        self.iteration = outer
        if block.status is not None:
            yield f"{spell.entry(block.status.buffer, block.status.offset)} = kg_end(&{name});"
        elif st.can_fail([block]):
            yield f"KG_TRY(kg_fail({outer or 'NULL'}, kg_end(&{name})));"
        else:
            yield f"kg_end(&{name});"

    def _sum(self, terms: tuple[st.Term, ...]) -> str:
        # Plain addends go first, so that each product after them is one fused multiply-add.
        ordered = sorted(terms, key=lambda term: len(term[1]) + (abs(term[0]) != 1) > 1)
        if ordered[0][0] < 0 and len(ordered) > 1 and ordered[1][0] > 0:
            ordered[0], ordered[1] = ordered[1], ordered[0]
        name, product = self.spelling.operand, self.spelling.product
        return signed_sum([product(weight, [*map(name, factors)]) for weight, factors in ordered])

    def _call(self, call: st.Call) -> str:
        arguments = [*map(self._argument, call.arguments), self._work(call)]
        if call.program in self.enclosed:
            arguments.append(self.iteration or "NULL")
        return f"KERNEL({call.program.name})({', '.join(arguments)})"

    def _per_lane(self, call: st.Call) -> Iterator[str]:
        """A lane's failure goes to the iteration, if there may be one, after all lanes have run."""
        program, lanes = call.program, self.spelling.condition(call.per_lane)
        arguments, results = self._lane_arguments(call)
        opening, closing, before, after = f"SINGLE({program.name})(", ");", [], []
        if self.iteration:
            lanes += f" & kg_running({self.iteration})"
        if program.can_fail and self.iteration:
            before = ["real failures = KG_REAL(0);"]
            opening = f"KG_LANE(failures) = (scalar){opening}"
            after = [f"KG_TRY(kg_fail({self.iteration}, failures));"]
        elif program.can_fail:
            opening, closing = f"KG_TRY({opening}", "));"
        listed = [*(f"{argument}," for argument in arguments[:-1]), arguments[-1] + closing]
        each_lane = [opening, *_indented(listed), *results]
        loop = [f"KG_FOR_LANES_WHERE({lanes}) {{", *_indented(each_lane), "}"]
        memory = f"scalar *const lane_work = (scalar *)({self._work(call)});"
        yield from ("{", *_indented([memory, *before, *loop, *after]), "}")

    def _lane_arguments(self, call: st.Call) -> tuple[list[str], list[str]]:
        """Arrays are copied to `lane_work`. Also gives the lines that copy the outputs back."""
        arguments, results, offset = [], [], 0
        used = uses.used_parameters(call.program)
        for parameter, value in call.passed():
            if not isinstance(value, Span):
                arguments.append(self._argument(value))
            elif value.buffer.layout and parameter.name not in used:
                arguments.append("NULL")
            else:
                copy = f"{self._argument(value)}, {parameter.size}, lane_work + {offset}"
                arguments.append(f"KG_GET_LANE({copy})")
                results += [f"KG_SET_LANE({copy});"] if parameter.is_output else []
                offset += parameter.size
        arguments.append(f"lane_work + {offset}")
        return [*arguments, "NULL"] if call.program in self.enclosed else arguments, results

    def _work(self, owner: Owner) -> str:
        return f"work + {self.offsets[owner]}" if self.offsets[owner] else "work"

    def _argument(self, value: st.Argument) -> str:
        if isinstance(value, Span):
            return self.spelling.pointer(value)
        if isinstance(value, Targets):
            return "targets, target_count"
        if isinstance(value, SphereTree):
            return "spheres"
        if isinstance(value, NoLoads):
            return "NULL, 0"
        return "loads, load_count" if isinstance(value, LoadList) else self.spelling.index(value)


def _indented(lines: Iterable[str]) -> list[str]:
    return [INDENT + line if line else line for line in lines]
