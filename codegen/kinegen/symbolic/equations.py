"""Derives a model's equations for reading, by the algorithms that its kernels use."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import sympy as sp

from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.dynamics import mass_matrix
from kinegen.derive.dynamics.fluid import fluid_efforts
from kinegen.derive.dynamics.loads import permanent_forces
from kinegen.derive.dynamics.passive import passive
from kinegen.derive.items.markers import Markers
from kinegen.derive.items.states import Coordinate, MarkerFrame
from kinegen.derive.rigid import newton_euler
from kinegen.derive.tree.tree import Tree
from kinegen.model.builder import BaseModel
from kinegen.model.formulas import TIME
from kinegen.program import statements as st
from kinegen.program.arrays import Array
from kinegen.program.operands import Boolean, Buffer, Entry, RoundOff, Scalar, Symbol, constant
from kinegen.program.recorder import Recorder, let
from kinegen.symbolic.closed_form import ClosedForms, lets, readable
from kinegen.symbolic.intermediates import Assignments
from kinegen.symbolic.terms import Equations
from kinegen_runtime import ModelError

#: The mass matrix takes work in proportion to `Tree.path_total`: this is a chain of about 110.
MOST_PAIRS = 6000

Rows = list[list[Scalar]]


def equations(model: BaseModel, gravity: Sequence[Any] | None) -> Equations:
    tree = Tree(model)
    if tree.path_total > MOST_PAIRS:
        raise ModelError(
            f"the mass matrix of this model couples {tree.path_total} pairs of joints, and "
            f"equations are limited to {MOST_PAIRS}. Lock some joints"
        )
    layout = tree.settings.layout
    gravity = layout.gravity.defaults if gravity is None else gravity
    if len(gravity) != 3 or any(isinstance(entry, str) for entry in gravity):
        raise ValueError("gravity must be three numbers or SymPy expressions")
    acceleration = [*map(sp.sympify, gravity)]
    # A symbol in gravity that is named as the time or as a parameter stands for that.
    named = {symbol.name: symbol for entry in acceleration for symbol in entry.free_symbols}
    time = [named.setdefault(TIME, sp.Symbol(TIME)) for _ in range(layout.time.size)]
    parameters = {name: named.setdefault(name, sp.Symbol(name)) for name in tree.parameters}
    if time and TIME in parameters:
        (parameters[TIME],) = _unused([TIME], named)
    q, qd, aux = (
        [f"{stem}{i + 1}" for i in range(tree.sizes[size])]
        for stem, size in (("q", "nq"), ("qd", "nv"), ("y", "aux"))
    )
    state, aux = _unused(q + qd, named), _unused(aux, named)
    q, qd = state[: len(q)], state[len(q) :]
    settings: list[Scalar] = [*layout.defaults]
    settings[layout.gravity.span], settings[layout.time.span] = acceleration, time
    settings[layout.aux.span], settings[layout.parameters.span] = aux, parameters.values()
    # The derivation sees plain symbols of its own, which no name of the user's can collide with.
    recorder = Recorder(st.Program("equations"))
    inputs = Buffer("inputs", len(settings) + len(q) + len(qd), "input")
    originals: dict[Symbol, Scalar] = {}

    def stand_in(value: Scalar) -> Scalar:
        if sp.sympify(value).is_number:
            return constant(value)
        symbol = recorder.input(Entry(inputs, len(originals)))
        originals[symbol] = value
        return symbol

    with recorder.active():
        recorder.given = _entries(tree.settings.all, map(stand_in, settings))
        recorder.given[RoundOff()] = sp.S.Zero
        markers = Markers(tree, [*map(stand_in, q)], [*map(stand_in, qd)])
        results, groups = _derive(markers, recorder), _parallel_angles(markers)
    assignments = Assignments(set(named))
    matrices = _matrices(results, recorder.body, groups, originals, assignments)
    return Equations(
        q=sp.ImmutableMatrix(q),
        qd=sp.ImmutableMatrix(qd),
        aux=sp.ImmutableMatrix(aux),
        parameters=parameters,
        positions={name: m for (kind, name), m in matrices.items() if kind == "p"},
        jacobians={name: m for (kind, name), m in matrices.items() if kind == "J"},
        mass_matrix=matrices["M", ""],
        velocity_product_forces=matrices["c", ""],
        gravity=matrices["g", ""],
        passive_forces=matrices["passive", ""],
        assignments=assignments,
        labels=[
            (joint.name or "base") + (f"[{i}]" if joint.position_count > 1 else "")
            for joint in tree.layout.independent
            for i in range(joint.position_count)
        ],
    )


def _unused(names: list[str], taken: Collection[str]) -> list[Symbol]:
    """Symbols whose first letter is repeated until no name is taken: `lambdify` goes by names."""
    while any(name in taken for name in names):
        names = [name[0] + name for name in names]
    return [sp.Symbol(name, real=True) for name in names]


def _entries(array: Array, values: Iterable[Scalar]) -> dict[Symbol, Scalar]:
    return {Entry(array.buffer, i): value for i, value in enumerate(values, start=array.offset)}


def _derive(markers: Markers, recorder: Recorder) -> dict[tuple[str, str], Rows]:
    tree, at, rest = markers.tree, markers.at, [0] * markers.tree.nv
    results: dict[tuple[str, str], Rows] = {("M", ""): mass_matrix.entries(at)}
    parents = {joint.parent for joint in tree.layout.joints}
    ends = [name for name in tree.layout.links if name not in parents]
    for name in tree.assembly.markers or ends:
        if tree.provides[name] != ("mass",):
            results["p", name], results["J", name] = _marker(markers, name)
    permanent, weight = permanent_forces(markers).entries, newton_euler.efforts(at, rest, rest)
    results["g", ""] = [[effort - permanent.get(k, 0)] for k, effort in enumerate(weight)]
    forces = zip(passive(markers), fluid_efforts(at, markers.qd), strict=True)
    results["passive", ""] = [[effort + drag] for effort, drag in forces]
    recorder.given |= _entries(tree.settings.gravity, Vector())
    results["c", ""] = [[effort] for effort in newton_euler.efforts(at, markers.qd, rest)]
    return {key: [[let(x) for x in row] for row in rows] for key, rows in results.items()}


def _marker(markers: Markers, name: str) -> tuple[Rows, Rows]:
    state: MarkerFrame | Coordinate | list[Coordinate] = markers[name]
    if isinstance(state, MarkerFrame):
        has_orientation = "orientation" in markers.tree.provides[name]
        parts = (state.Jr, state.Jp) if has_orientation else (state.Jp,)
        values = [*state.p + markers.at.origin]
        rows = [J.T(Vector.unit(axis)) for J in parts for axis in range(3)]
    else:
        coordinates = state if isinstance(state, list) else [state]
        values, rows = [c.value for c in coordinates], [c.J for c in coordinates]
    jacobian = [[row.entries.get(k, 0) for k in range(markers.tree.nv)] for row in rows]
    return [[x] for x in values], jacobian


def _parallel_angles(markers: Markers) -> dict[Symbol, int]:
    """For each position symbol, the first body in its run of bodies with parallel z axes."""
    tree, first = markers.tree, {0: 0}
    for i, body in tree.outward:
        keeps_z = abs(markers.at.X(i).to_child(Vector.unit(2))[2]) == 1
        first[i] = first[body.parent] if keeps_z else i
    return {symbol: first[i] for i, _ in tree.owners for symbol in markers.at.positions(i)}


def _assigned(statement: st.Let, names: dict[Symbol, Scalar]) -> Scalar:
    if statement.primitive:
        return readable(statement, [x.xreplace(names) for x in statement.call.args])
    terms = (sp.Mul(constant(w), *(names[x] for x in factors)) for w, factors in statement.terms)
    return sp.Add(*terms)


def _matrices(
    results: dict[tuple[str, str], Rows],
    body: list[st.Statement],
    groups: dict[Symbol, int],
    originals: dict[Symbol, Scalar],
    assignments: Assignments,
) -> dict[tuple[str, str], Any]:
    """Each entry in closed form if that is short, and else in intermediates, which are assigned."""
    forms, names = ClosedForms(body, groups), dict(originals)
    entries = [[x for row in rows for x in row] for rows in results.values()]
    closed = {x: form for own in entries for x, form in forms.of_entries(own).items()}
    for statement in lets(body, (x for own in entries for x in own if x not in closed)):
        value = _assigned(statement, names)
        is_condition = isinstance(statement.symbol, Boolean)
        names[statement.symbol] = value if is_condition else assignments.assign(value)
    return {
        key: sp.ImmutableMatrix([[closed.get(x, x) for x in row] for row in rows]).xreplace(names)
        for key, rows in results.items()
    }
