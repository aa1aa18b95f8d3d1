"""Records the body of an adjoint program: the original's forwards, and then its transpose.

The backward sweep computes a block's temporaries again, so only memory that is overwritten goes
on the tape. The forward sweep tapes all of it, and pruning leaves what the backward sweep reads.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Protocol

from kinegen.program import statements as st
from kinegen.program import uses
from kinegen.program.activity import LOADS, Node, active_parameters, by_name, node
from kinegen.program.arrays import Array, scratch
from kinegen.program.operands import (
    Buffer,
    Entry,
    LoadEntry,
    Scalar,
    Span,
    Symbol,
    Temporary,
    with_integers,
)
from kinegen.program.polynomials import product
from kinegen.program.pullback import Pullback, unbounded_adjoints
from kinegen.program.recorder import current, let, note
from kinegen.program.tape import Writes, backwards, is_unbounded, tape_row
from kinegen_runtime import BuildError
from kinegen_runtime.package.abi import LOAD_VECTORS


class SupportsAdjoints(Protocol):
    """What the sweeps use of `adjoint.Adjoints`, which in turn runs them for each callee."""

    def whole(self, buffer: Buffer) -> Array: ...

    def needs(self, program: st.Program, active: frozenset[str]) -> dict[str, bool]: ...

    def adjoint_call(
        self, call: st.Call, active: frozenset[str], values: dict[str, st.Argument]
    ) -> st.Call: ...


class Sweeps:
    def __init__(
        self,
        program: st.Program,
        active: Collection[Node],
        bar: SupportsAdjoints,
        memory: dict[Buffer, Buffer],
    ) -> None:
        """`memory` gives working memory in the place of each of the program's outputs."""
        self.program, self.active, self.bar, self.memory = program, active, bar, memory
        self.recorder, self.writes = current.get(), Writes(program)
        #: Placeholders for overwritten memory that is not taped. The result must not use them.
        self.lost: list[Buffer] = []
        self._unbounded = unbounded_adjoints(program)
        self._values: dict[Symbol, Scalar] = {}
        self._loops: list[st.Repeat] = []
        #: How the backward sweep gets the value of each read, and the arguments of each call.
        self._reads: dict[st.Read, st.Read] = {}
        self._arguments: dict[st.Call, dict[str, st.Argument]] = {}

    def record(self) -> None:
        self._forward(self.program.body, keeps=True)
        self._flush(self._backward(self.program.body))

    def _value(self, value: Scalar) -> Scalar:
        if isinstance(value, Temporary):
            return self._values[value]
        if value is None or not value.free_symbols:
            return value
        return self.recorder.input(self._index(value)) if value.is_Symbol else -self._value(-value)

    def _index(self, index: Any) -> Any:
        """An index, operand or span of the original, with the integers as they are bound now."""
        return with_integers(index, self._values)

    def _adopt(self, statement: st.Statement) -> None:
        self.recorder.adopt(uses.rebound(statement, self._index, self._value))

    def _placed(self, argument: Any) -> Any:
        if not isinstance(argument, Span):
            return argument
        return replace(argument, buffer=self.memory.get(argument.buffer, argument.buffer))

    @contextmanager
    def _inside(self, original: st.Block, block: st.Block) -> Iterator[None]:
        if isinstance(block, st.Iterate) and block.status:
            block = replace(block, status=self._placed(block.status))
        outer = self._loops
        self._loops = [*outer, original] if isinstance(original, st.Repeat) else outer
        with self.recorder.inside(uses.rebound(block, self._index, self._value)):
            yield
        self._loops = outer

    def _is_unbounded(self, block: st.Block) -> bool:
        """Whether the caller decides the number of passes. The block must be open."""
        return isinstance(block, st.Repeat) and is_unbounded(self._loops)

    # Forwards

    def _forward(self, body: list[st.Statement], *, keeps: bool) -> None:
        for statement in body:
            match statement:
                case st.Let():
                    self._bind(statement)
                case st.Read():
                    self._read(statement, keeps)
                case st.Write(buffer, _, value, adds):
                    target = self.memory.get(buffer, buffer)
                    self._write(statement, target, self._value(value), adds)
                case st.Call() | st.Switch():
                    self._call(statement, keeps)
                case st.Block():
                    with self._inside(statement, replace(statement, body=[])):
                        is_kept = keeps and not self._is_unbounded(statement)
                        self._forward(statement.body, keeps=is_kept)
                case _:
                    self._adopt(statement)

    def _bind(self, definition: st.Let) -> None:
        if (call := definition.call) is not None:
            value = let(call.func(*map(self._value, call.args), evaluate=False))
        else:
            terms = (product(w, map(self._value, factors)) for w, factors in definition.terms)
            value = self.recorder.sum_of(terms)
        self._values[definition.symbol] = value

    def _read(self, read: st.Read, keeps: bool) -> None:
        again = replace(read, buffer=self.memory.get(read.buffer, read.buffer))
        self._values[read.symbol] = value = self._load(read, again.buffer)
        if keeps and self.recorder.blocks:
            if not self._is_final(read.buffer, read):
                place = tape_row(read.buffer.name, 1, self._loops)
                self._index(place)[0] = value
                again = st.Read(read.symbol, place.buffer, place.offset)
            self._reads[read] = again

    def _load(self, at: st.Read | st.Write, buffer: Buffer) -> Scalar:
        """Read a buffer at the indices of a statement of the original."""
        return self.recorder.read(buffer, self._index(at.index), self._value(at.lane_index))

    def _write(self, at: st.Read | st.Write, buffer: Buffer, value: Scalar, adds: bool) -> None:
        if value != 0 or not adds:
            self._adopt(st.Write(buffer, at.index, value, adds, self._value(at.lane_index)))

    def _call(self, statement: st.Call | st.Switch, keeps: bool) -> None:
        def placed(call: st.Call) -> st.Call:
            return replace(call, arguments=tuple(map(self._placed, call.arguments)))

        if keeps:
            self._keep_arguments(statement, after=False)
        if isinstance(statement, st.Call):
            self._adopt(placed(statement))
        else:
            cases = {n: placed(call) for n, call in statement.cases.items()}
            self._adopt(st.Switch(statement.index, cases))
        if keeps:
            self._keep_arguments(statement, after=True)

    def _keep_arguments(self, statement: st.Call | st.Switch, *, after: bool) -> None:
        kept: dict[tuple[Span, int], Span] = {}
        for call in [statement] if isinstance(statement, st.Call) else statement.cases.values():
            if not (active := active_parameters(call, self.active)):
                continue
            needs = self.bar.needs(call.program, active)
            values = self._arguments.setdefault(call, {})
            for parameter, argument in call.passed():
                if needs.get(parameter.name) != after:
                    continue
                values[parameter.name] = placed = self._placed(argument)
                if isinstance(placed, Span) and not self._is_final(node(argument), call, after):
                    if (key := (placed, parameter.size)) not in kept:
                        kept[key] = row = tape_row(parameter.name, parameter.size, self._loops)
                        source = Array(placed.buffer, row.shape, placed.offset)
                        self._index(row).copy_from(self._index(source))
                    values[parameter.name] = kept[key]

    def _is_final(self, buffer: Buffer, at: st.Statement, after: bool = False) -> bool:
        """Whether nothing overwrites the buffer later. In a loop, earlier statements count too."""
        if self._loops:
            return self.writes.is_final(buffer, self._loops[0])
        return self.writes.is_final(buffer, at, after=after)

    # Backwards

    def _backward(self, body: list[st.Statement]) -> Pullback:
        pullback = Pullback(self.active, self._unbounded, self._value)
        for heading, section in reversed(_sections(body)):
            if heading:
                pullback.condense()
                note(f"Backwards. {heading}")
            for statement in reversed(section):
                self._transpose(statement, pullback)
        return pullback

    def _transpose(self, statement: st.Statement, pullback: Pullback) -> None:
        match statement:
            case st.Let():
                pullback.through(statement)
            case st.Read(symbol, buffer) if buffer in self.active:
                bar = self.bar.whole(buffer).buffer
                self._write(statement, bar, pullback.take(symbol), adds=True)
            case st.Write(buffer, _, value, adds) if buffer in self.active:
                bar = self.bar.whole(buffer).buffer
                pullback.add(value, [self._load(statement, bar)])
                if not adds:
                    self._write(statement, bar, let(0), adds=False)
            case st.Call():
                if adjoint := self._adjoint_call(statement):
                    self._adopt(adjoint)
            case st.Switch(index, cases):
                adjoints = {n: self._adjoint_call(call) for n, call in cases.items()}
                self._adopt(st.Switch(index, {n: c for n, c in adjoints.items() if c}))
            case st.Block(body=body) if any(b in self.active for b in uses.written(body)):
                self._transpose_block(statement, pullback)

    def _adjoint_call(self, call: st.Call) -> st.Call | None:
        if active := active_parameters(call, self.active):
            return self.bar.adjoint_call(call, active, by_name(call) | self._arguments[call])
        return None

    def _transpose_block(self, block: st.Block, outer: Pullback) -> None:
        if isinstance(block, st.Iterate):
            raise BuildError(
                f"{self.program.name} has no gradient: it iterates, and has no rule for its adjoint"
            )
        before = len(self.recorder.body)
        with self._inside(block, self._reversed(block)):
            if self._is_unbounded(block):
                self._repeat_pass(block)
            else:
                self._recall(block.body)
            inner = self._backward(block.body)
            self._flush(inner)
            # Only memory outlives a block, and so carries the adjoints of outer temporaries.
            outside = inner.waiting
            sums = scratch("adjoints", len(outside))
            sums.add(map(inner.take, outside))
        cleared = (st.Write(sums.buffer, n, let(0)) for n in range(len(outside)))
        self.recorder.body[before:before] = cleared
        for symbol, total in zip(outside, sums, strict=True):
            outer.add(symbol, [total])

    def _reversed(self, block: st.Block) -> st.Block:
        if isinstance(block, st.Loop) or (isinstance(block, st.Chain) and self._has_order(block)):
            return backwards(block)
        return replace(block, body=[])

    def _has_order(self, block: st.Block) -> bool:
        """False if the passes commute, because they only accumulate into what none reads."""
        changed = {buffer for buffer in uses.written(block.body) if buffer in self.active}
        return any(
            buffer in changed and not (isinstance(statement, st.Write) and statement.accumulate)
            for statement in st.walk(block.body)
            for buffer, _ in uses.own_accesses(statement)
        )

    def _recall(self, body: list[st.Statement]) -> None:
        """Bind a block's own temporaries again."""
        for statement in body:
            if isinstance(statement, st.Let):
                self._bind(statement)
            elif isinstance(statement, st.Read):
                read = self._reads[statement]
                self._values[statement.symbol] = self._load(read, read.buffer)

    def _repeat_pass(self, loop: st.Block) -> None:
        """Recompute a pass of a loop whose length the caller decides, for which no tape is sized.

        It must not read what an earlier pass, or anything after the loop, has overwritten.
        """
        memory = self.memory
        changing = (b for b in uses.outliving(loop, self.program) if not self._is_final(b, loop))
        lost = {b: scratch(b.name, b.size).buffer for b in sorted(changing, key=lambda b: b.name)}
        self.memory = memory | lost
        self.lost += lost.values()
        self._forward(loop.body, keeps=True)
        self.memory = memory

    def _flush(self, pullback: Pullback) -> None:
        """Add the adjoints of inputs to their arrays."""
        for operand in pullback.waiting:
            if isinstance(operand, Entry):
                index = self._index(operand.index)
                self.bar.whole(operand.buffer).add_at(index, pullback.take(operand))
            elif node(operand) is LOADS:
                assert isinstance(operand, LoadEntry) and operand.component is not None
                place = 3 * LOAD_VECTORS.index(operand.field.name) + operand.component
                index = 6 * self._index(operand.load) + place
                self.bar.whole(LOADS).add_at(index, pullback.take(operand))


def _sections(body: list[st.Statement]) -> list[tuple[str, list[st.Statement]]]:
    """The statements under each comment."""
    sections: list[tuple[str, list[st.Statement]]] = [("", [])]
    for statement in body:
        if isinstance(statement, st.Note):
            sections.append((statement.text, []))
        else:
            sections[-1][1].append(statement)
    return sections
