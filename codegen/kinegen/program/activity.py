"""Finds the values that lie on a path from some arguments of a program to others.

Only those need an adjoint. A buffer counts as a whole, wherever in the program it is used.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from kinegen.program import statements as st
from kinegen.program.operands import (
    Boolean,
    Buffer,
    Entry,
    LoadEntry,
    LoadList,
    NoLoads,
    Span,
    Symbol,
    Temporary,
)
from kinegen.program.primitives import HELD_CONSTANT
from kinegen_runtime.package.abi import LOAD_VECTORS

#: Stands for the vectors of all the caller's loads, six numbers for each.
LOADS = Buffer("loads", 6, "input")

Node: TypeAlias = Buffer | Symbol
_Graph: TypeAlias = Mapping[Node, list[Node]]

_influences: WeakKeyDictionary[st.Program, dict[str, set[str]]] = WeakKeyDictionary()


def node(value: st.Argument) -> Any:
    """What an operand or an argument is part of: a `Node`, or None if it has no derivative."""
    if isinstance(value, Entry | Span):
        return value.buffer
    if isinstance(value, LoadEntry):
        return LOADS if value.field.name in LOAD_VECTORS else None
    if isinstance(value, LoadList):
        return None if isinstance(value, NoLoads) else LOADS
    return value if isinstance(value, Temporary) else None


def active_nodes(program: st.Program, names: Collection[str]) -> set[Node]:
    """The named parameters, and all that depends on one of them and reaches a named output."""
    sources, users = _sources(program), defaultdict(list)
    for user, used in sources.items():
        for source in used:
            users[source].append(user)
    named = {p: node(argument) for p, argument in program.arguments.items() if p.name in names}
    outputs = [buffer for parameter, buffer in named.items() if parameter.is_output]
    return {*named.values()} | _reached(users, named.values()) & _reached(sources, outputs)


def active_parameters(call: st.Call, active: Collection[Node]) -> frozenset[str]:
    """The call's active outputs, and the active arguments that those depend on."""
    passed = {name for name, value in by_name(call).items() if node(value) in active}
    influences = _influences_of(call.program)
    return frozenset(
        n for output in passed & influences.keys() for n in influences[output] & passed
    )


def by_name(call: st.Call) -> dict[str, Any]:
    return {p.name: value for p, value in call.passed()}


def _influences_of(program: st.Program) -> dict[str, set[str]]:
    """For each output, the parameters that it depends on, itself included."""
    if program not in _influences:
        sources = {} if program.rules.is_constant else _sources(program)
        names = {node(argument): p.name for p, argument in program.arguments.items()}
        _influences[program] = {
            p.name: {names[n] for n in _reached(sources, [node(argument)]) if n in names}
            for p, argument in program.arguments.items()
            if p.is_output
        }
    return _influences[program]


def _sources(program: st.Program) -> _Graph:
    sources: dict[Node, list[Node]] = defaultdict(list)
    for statement in st.walk(program.body):
        for user, used in _flows(statement):
            sources[user] += (source for source in used if source is not None)
    return sources


def _flows(statement: st.Statement) -> Iterator[tuple[Node, Iterable[Node | None]]]:
    match statement:
        case st.Let(symbol, primitive=name) if isinstance(symbol, Boolean) or name in HELD_CONSTANT:
            pass
        case st.Let(symbol, primitive="select", call=call):
            yield symbol, (node(branch.as_coeff_Mul()[1]) for branch in call.args[1:])
        case st.Let(symbol, operands):
            yield symbol, map(node, operands)
        case st.Read(symbol, buffer):
            yield symbol, [buffer]
        case st.Write(buffer, _, value):
            yield buffer, map(node, value.free_symbols)
        case st.Call(program):
            passed = by_name(statement)
            for output, names in _influences_of(program).items():
                yield node(passed[output]), [node(passed[name]) for name in names]


def _reached(graph: _Graph, starts: Iterable[Node]) -> set[Node]:
    reached = set(pending := list(starts))
    while pending:
        for following in graph.get(pending.pop(), ()):
            if following not in reached:
                reached.add(following)
                pending.append(following)
    return reached
