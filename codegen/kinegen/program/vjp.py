"""The kernel that users call for reverse mode: a vector-Jacobian product."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

from kinegen.program import statements as st
from kinegen.program.activity import node
from kinegen.program.adjoint import Adjoints, adjoint_parameter
from kinegen.program.arrays import Array, Loads, Targets, each, scratch
from kinegen.program.operands import Buffer, Index
from kinegen.program.optimize import optimized
from kinegen.program.recorder import Recorder, loop
from kinegen.program.routine import Subject
from kinegen_runtime.package.signature import Parameter


def vector_jacobian(subject: Subject, program: st.Program, by: Collection[str]) -> st.Program:
    """A program from the inputs x and ȳ = ∂cost/∂y to ȳᵀ ∂y/∂x, for the inputs named in `by`."""
    if (key := (vector_jacobian, program, *by)) not in subject.programs:
        subject.programs[key] = optimized(_record(subject, program, by))
    return subject.programs[key]


def _record(subject: Subject, program: st.Program, by: Collection[str]) -> st.Program:
    inputs = {p: argument for p, argument in program.arguments.items() if not p.is_output}
    outputs = [p for p in program.parameters if p.is_output]
    seeds = dict(_declared(p, f"{p.name}_bar", is_output=False) for p in outputs)
    gradients = dict(_declared(p, f"by_{p.name}", is_output=True) for p in inputs if p.name in by)
    summary = f"A cost's gradient by each input of {program.name}, from x_bar by each output x."
    # Adjoints are updated in place. Only the caller can allocate one with a row for each target.
    works = {p: _declared(p, f"{p.name}_work", is_output=True) for p in outputs if p.is_per_target}
    further = {replace(work, adjoint_of=None): array for work, array in works.values()}
    arguments = inputs | seeds | gradients | further
    result = st.Program(f"{program.routine}_vjp", program.fixed, summary, arguments)
    with Recorder(result).active():
        passed = inputs | {output: scratch(output.name, output.size) for output in outputs}
        of = [node(passed[p]) for p in passed if p.name in by or p in works]
        buffers = (array.buffer for array in (gradients | further).values())
        bar = Adjoints(subject, dict(zip(of, buffers, strict=True)))
        for parameter, gradient in gradients.items():
            for n in _each_entry(parameter):
                gradient[n] = 0
        for output, seed in zip(outputs, seeds.values(), strict=True):
            for n in _each_entry(output):
                bar.whole(node(passed[output]))[n] = seed[n]
        bar.through(st.Call(program, tuple(passed[p] for p in program.parameters)))
    return result


def _each_entry(parameter: Parameter) -> Iterator[Index]:
    if parameter.is_per_load or parameter.is_per_target:
        rows = Loads.count if parameter.is_per_load else Targets.count
        with loop(0, rows * parameter.size) as n:
            yield n
    else:
        yield from each(parameter.size)


def _declared(of: Parameter, name: str, *, is_output: bool) -> tuple[Parameter, Array]:
    parameter = adjoint_parameter(of, name, is_output=is_output)
    buffer = Buffer(name, parameter.size, "output" if is_output else "input")
    return parameter, Array(buffer, (parameter.size,))
