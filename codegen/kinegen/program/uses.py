"""The operands and the memory that statements use."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from kinegen.program import statements as st
from kinegen.program.operands import Buffer, Entry, Span, Symbol, integers_in

#: The fields of each kind of statement that hold an `Index` or a `Span`, other than calls.
_INDEX_FIELDS: dict[type, tuple[str, ...]] = {
    st.Read: ("index",),
    st.Write: ("index",),
    st.Require: ("detail",),
    st.Loop: ("start", "stop"),
    st.Chain: ("start", "offset"),
    st.Iterate: ("limit", "status"),
    st.When: ("left", "right"),
}


def operands(statement: st.Statement) -> tuple[Symbol, ...]:
    """The real and boolean operands whose values a statement uses, and its `IndexVariable`s."""
    values, indices = _values(statement), _indices(statement)
    own = values + integers_in(values + indices)
    if isinstance(statement, st.Block):
        return (*own, *(symbol for inner in statement.body for symbol in operands(inner)))
    return own


def _values(statement: st.Statement) -> tuple[Symbol, ...]:
    match statement:
        case st.Let():
            return statement.operands
        case st.Read() | st.Write():
            value = statement.value.free_symbols if isinstance(statement, st.Write) else ()
            return (*value,) if statement.lane_index is None else (*value, statement.lane_index)
        case st.Require() | st.Until() | st.Conditional():
            return tuple(statement.value.free_symbols)
        case st.Call() if statement.per_lane is not None:
            return tuple(statement.per_lane.free_symbols)
    return ()


def _indices(statement: st.Statement) -> tuple[st.Argument, ...]:
    if isinstance(statement, st.Call):
        return statement.arguments
    if isinstance(statement, st.Switch):
        return statement.index, *(x for call in statement.cases.values() for x in call.arguments)
    return tuple(getattr(statement, name) for name in _INDEX_FIELDS.get(type(statement), ()))


def rebound(statement: Any, index: Callable[[Any], Any], condition: Callable[[Any], Any]) -> Any:
    """A statement with its own indices, spans and condition mapped. A block keeps its body."""
    if isinstance(statement, st.Call):
        arguments = tuple(map(index, statement.arguments))
        return st.Call(statement.program, arguments, condition(statement.per_lane))
    if isinstance(statement, st.Switch):
        cases = {n: rebound(call, index, condition) for n, call in statement.cases.items()}
        return st.Switch(index(statement.index), cases)
    names = _INDEX_FIELDS.get(type(statement), ())
    changes = {name: index(getattr(statement, name)) for name in names}
    if isinstance(statement, st.Require | st.Until | st.Conditional):
        changes["value"] = condition(statement.value)
    return replace(statement, **changes)


def accesses(body: list[st.Statement]) -> Iterator[tuple[Buffer, bool]]:
    """Each use of a buffer by a statement, and whether it may write."""
    return (access for statement in st.walk(body) for access in own_accesses(statement))


def own_accesses(statement: st.Statement) -> Iterator[tuple[Buffer, bool]]:
    """As `accesses`, without the statements nested in this one."""
    match statement:
        case st.Read() | st.Write():
            yield statement.buffer, isinstance(statement, st.Write)
        case st.Iterate(status=Span(buffer)):
            yield buffer, True
        case st.Call():
            for parameter, argument in statement.passed():
                if isinstance(argument, Span):
                    yield argument.buffer, parameter.is_output


def has_known_place(statement: st.Statement) -> bool:
    """Whether it reads or writes at a constant index."""
    if not isinstance(statement, st.Read | st.Write):
        return False
    return isinstance(statement.index, int) and statement.lane_index is None


def written(body: list[st.Statement]) -> set[Buffer]:
    return {buffer for buffer, is_written in accesses(body) if is_written}


def outliving(block: st.Block, program: st.Program) -> set[Buffer]:
    """The buffers of a block that are used outside it too, by the program or its caller."""
    inside, whole = (Counter(b for b, _ in accesses(x.body)) for x in (block, program))
    return {b for b, count in inside.items() if b.kind != "scratch" or count < whole[b]}


def used_later(block: st.Block, body: list[st.Statement]) -> set[Buffer]:
    """The buffers of a block that the caller, a later statement or a later pass may use."""
    later = {b for b, _ in accesses(block.body) if b.kind != "scratch"}
    inside, has_passed = set(st.walk([block])), False
    for statement in st.walk(body):
        is_around = isinstance(statement, st.Repeat) and block in st.walk(statement.body)
        has_passed = has_passed or is_around or statement is block
        if has_passed and statement not in inside:
            later.update(buffer for buffer, _ in own_accesses(statement))
    return later


def used_buffers(body: list[st.Statement]) -> set[Buffer]:
    """Those that statements access, and the inputs whose entries are operands."""
    entries = {o.buffer for statement in body for o in operands(statement) if isinstance(o, Entry)}
    return entries | {buffer for buffer, _ in accesses(body)}


def used_parameters(program: st.Program) -> set[str]:
    """The arrays that a program or its callees use, other than to pass them on."""
    used: set[Buffer] = set()
    for statement in st.walk(program.body):
        if isinstance(statement, st.Call):
            names = used_parameters(statement.program)
            used.update(x.buffer for p, x in statement.passed() if p.name in names)
        elif not isinstance(statement, st.Block | st.Switch):
            used |= used_buffers([statement])
    arrays = {p.name: x for p, x in program.arguments.items() if isinstance(x, Span)}
    return {name for name, array in arrays.items() if array.buffer in used}
