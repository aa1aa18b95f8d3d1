"""The kernel that users call for reverse mode: a vector-Jacobian product."""

from __future__ import annotations

from collections.abc import Collection

from kinegen.program import statements as st
from kinegen.program.activity import LOADS, node
from kinegen.program.adjoint import Adjoints, Rules, adjoint_parameter
from kinegen.program.arrays import Array, Loads, scratch
from kinegen.program.operands import Buffer
from kinegen.program.optimize import optimized
from kinegen.program.recorder import Recorder, loop
from kinegen.program.routine import Subject
from kinegen_runtime.package.signature import Parameter


def vector_jacobian(
    subject: Subject, rules: Rules, program: st.Program, by: Collection[str]
) -> st.Program:
    """It takes the inputs, and a cost's gradient by each output. It gives that `by` some inputs."""
    if (key := (vector_jacobian, program, *by)) not in subject.programs:
        subject.programs[key] = optimized(_record(subject, rules, program, by))
    return subject.programs[key]


def _record(subject: Subject, rules: Rules, program: st.Program, by: Collection[str]) -> st.Program:
    inputs = {p: argument for p, argument in program.arguments.items() if not p.is_output}
    outputs = [p for p in program.parameters if p.is_output]
    seeds = dict(_declared(p, f"{p.name}_bar", is_output=False) for p in outputs)
    gradients = dict(_declared(p, f"by_{p.name}", is_output=True) for p in inputs if p.name in by)
    summary = f"A cost's gradient by each input of {program.name}, from x_bar by each output x."
    arguments = inputs | seeds | gradients
    result = st.Program(f"{program.routine}_vjp", program.fixed, summary, arguments)
    of = [node(argument) for p, argument in inputs.items() if p.name in by]
    buffers = (gradient.buffer for gradient in gradients.values())
    bar = Adjoints(subject, rules, dict(zip(of, buffers, strict=True)))
    with Recorder(result).active():
        for parameter, gradient in gradients.items():
            if parameter.is_per_load:
                with loop(0, LOADS.size * Loads.count) as n:
                    gradient[n] = 0
            else:
                gradient.clear()
        results = {output: scratch(output.name, output.size) for output in outputs}
        for array, seed in zip(results.values(), seeds.values(), strict=True):
            bar(array).copy_from(seed)
        passed = inputs | results
        bar.through(st.Call(program, tuple(passed[p] for p in program.parameters)))
    return result


def _declared(of: Parameter, name: str, *, is_output: bool) -> tuple[Parameter, Array]:
    parameter = adjoint_parameter(of, name, is_output=is_output)
    buffer = Buffer(name, parameter.size, "output" if is_output else "input")
    return parameter, Array(buffer, (parameter.size,))
