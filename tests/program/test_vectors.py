"""A single call gives the same results where it runs on vectors: limbs in packs, and loops."""

import shutil
from typing import Annotated

import numpy as np
import pytest
import sympy as sp

from kinegen.emit.c_kernels import CKernels
from kinegen.program.arrays import Array
from kinegen.program.recorder import let, loop, require
from kinegen.program.routine import In, Out, Routine
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.settings import SettingsLayout
from support import exports
from support.peers import assert_close
from support.programs import Compiled, Subject

LINKS, TERMS = 25, 9


def limb(x, shared, weight, bind, sin):
    """Its sign differs among limbs, and it has a constant, a reciprocal and a shared value."""
    a, b = x, sin(x)
    for link in range(LINKS):
        scale = bind(-1 / bind(2 + link + a * a))
        a, b = bind(weight * b * scale + 0.5 * a + shared), bind(a * scale - b * scale + weight)
    return a


@Routine
def limbs(subject, count: int, x: Annotated[Array, In("count")], y: Annotated[Array, Out("count")]):
    shared = let(x[0] * x[1])
    for n in range(count):
        y[n] = end = limb(x[n], shared, (-1) ** n * (1 + n), let, sp.sin)
        require(end > -100, Status.SINGULAR, n)


@Routine
def columns(
    subject,
    count: int,
    stride: int,
    x: Annotated[Array, In(TERMS, "count")],
    y: Annotated[Array, Out(TERMS, "count")],
):
    """With a stride below the count, the passes overwrite each other."""
    with loop(0, count) as j:
        for n in range(TERMS):
            y.flat[n * stride + j] = x[n][j] * x[0][0] + x[0][j]


@Routine
def doubled(subject, y: Annotated[Array, Out(TERMS, 11)]):
    with loop(0, 11) as j:
        for row in y:
            row[j] = 2 * row[j]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_vectors_give_what_numpy_does(compiler, tmp_path, rng):
    if not shutil.which(compiler):
        exports.absent(f"{compiler} is not installed")
    subject = Subject()
    packed = {count: limbs.program(subject, count) for count in (2, 3, 6)}
    looped = {count: columns.program(subject, count, count) for count in (3, 7, 19)}
    programs = [*packed.values(), *looped.values()]
    compiled = Compiled(programs, tmp_path, compiler=compiler, flags=["-O2", "-march=native"])
    for count, program in packed.items():
        assert compiled.code.units[program].packed
        x = rng.normal(size=(5, count))
        weights = (-1) ** np.arange(count) * np.arange(1, count + 1)
        expected = limb(x, x[:, :1] * x[:, 1:2], weights, lambda value: value, np.sin)
        statuses, out = compiled.singly(program, x=x)
        assert not any(statuses)
        assert_close(out["y"], expected, 1e-13)
        x[:, :2] = 20, -20
        assert set(compiled.singly(program, x=x)[0]) == {Status.SINGULAR}
    for count, program in looped.items():
        assert "KG_FOR_VECTORS" in compiled.code.units[program].main.body
        x = rng.normal(size=(2, TERMS, count))
        expected = (x * x[:, :1, :1] + x[:, :1]).reshape(2, -1)
        assert_close(compiled.singly(program, x=x)[1]["y"], expected, 1e-15)


def test_a_loop_whose_passes_cannot_be_repeated_stays_as_it_is():
    programs = [doubled.program(Subject()), columns.program(Subject(), 11, 10)]
    for unit in CKernels(programs, SettingsLayout()).units.values():
        assert "for (" in unit.main.body and "KG_FOR_VECTORS" not in unit.main.body
