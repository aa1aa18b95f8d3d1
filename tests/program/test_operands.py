"""Operands are told apart by what they are, and never by how C would spell them."""

from typing import Annotated

from kinegen.program import uses
from kinegen.program.arrays import Array, Loads, stored
from kinegen.program.operands import LOAD_COUNT, Counter, Entry, LoadEntry, RoundOff, Temporary
from kinegen.program.recorder import loop, round_off
from kinegen.program.routine import Declaration, In, Out, Routine
from kinegen_runtime.package.signature import Role
from support.programs import Compiled, Subject


def test_a_back_end_finds_typed_operands():
    @Routine
    def weigh(
        subject,
        loads: Annotated[Loads, Declaration(Role.LOADS)],
        x: Annotated[Array, In(9, 2)],
        y: Annotated[Array, Out()],
    ):
        with loop(0, loads.count) as i:
            y.add_at(0, x[i][1] * loads[i].force[2] + round_off())

    program = weigh.program(Subject())
    (block,) = program.body
    product, write = block.body
    by_type = {type(operand): operand for operand in uses.operands(product)}
    assert set(by_type) == {Entry, LoadEntry, RoundOff}
    assert block.stop == LOAD_COUNT and isinstance(write.value, Temporary)
    entry, load = by_type[Entry], by_type[LoadEntry]
    assert entry.buffer is program.arguments[program.parameters[2]].buffer
    assert entry.index == 2 * Counter(0) + 1
    assert (load.load, load.field.name, load.component) == (Counter(0), "force", 2)


def test_arrays_may_share_a_name(tmp_path):
    @Routine
    def namesakes(subject, x: Annotated[Array, In(1)], y: Annotated[Array, Out(1)]):
        arrays = [stored(name, [x[0] * 10**n]) for n, name in enumerate(["x", "x", "work", "i"])]
        with loop(0, 1) as i:
            y[i] = sum(array[i] for array in arrays)

    program = namesakes.program(Subject())
    assert Compiled([program], tmp_path).singly(program, x=[2, 3])[1]["y"].tolist() == [2222, 3333]
