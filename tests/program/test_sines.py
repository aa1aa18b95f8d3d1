"""The generated sines and cosines stay exact under flags that let a compiler regroup sums."""

import shutil
from typing import Annotated

import numpy as np
import pytest
import sympy as sp

from kinegen.program.arrays import Array
from kinegen.program.routine import In, Out, Routine
from support import exports
from support.programs import Compiled, Subject

Three = Annotated[Array, Out(3)]

FLAGS = [
    "-O2",
    "-O2 -march=native -ffast-math -fno-finite-math-only",
    "-O2 -funsafe-math-optimizations",
    "-O3 -march=native -fassociative-math -fno-signed-zeros -fno-trapping-math",
    "-Ofast",
]


@Routine
def waves(subject, x: Annotated[Array, In(3)], sin: Three, cos: Three):
    sin.write(map(sp.sin, x))
    cos.write(map(sp.cos, x))


@pytest.mark.parametrize("flags", FLAGS)
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_sines_are_exact_up_to_large_angles(compiler, flags, tmp_path, rng):
    if not shutil.which(compiler):
        exports.absent(f"{compiler} is not installed")
    program = waves.program(Subject())
    compiled = Compiled([program], tmp_path, compiler=compiler, flags=flags.split())
    angles = np.vstack([rng.uniform(-size, size, (64, 3)) for size in (4, 300, 5e4, 1e12)])
    for run in compiled.singly, compiled.on_lanes:
        out = run(program, x=angles)[1]
        assert np.abs(out["sin"] - np.sin(angles)).max() < 1e-15
        assert np.abs(out["cos"] - np.cos(angles)).max() < 1e-15


@pytest.mark.parametrize("flags", ["-O2", "-O2 -march=native -ffast-math -fno-finite-math-only"])
def test_sines_in_float32_are_right_to_its_round_off(flags, tmp_path, rng):
    program = waves.program(Subject())
    compiled = Compiled([program], tmp_path, flags=flags.split(), float32=True)
    angles = np.vstack([rng.uniform(-size, size, (256, 3)) for size in (4, 100, 1800, 1e7)])
    angles = angles.astype(np.float32).astype(float)
    for run in compiled.singly, compiled.on_lanes:
        out = run(program, x=angles)[1]
        assert np.abs(out["sin"] - np.sin(angles)).max() < 2e-7
        assert np.abs(out["cos"] - np.cos(angles)).max() < 2e-7


def test_a_huge_angle_changes_no_bit_of_the_next_lane(tmp_path, rng):
    program = waves.program(Subject())
    compiled = Compiled([program], tmp_path)
    angles = rng.uniform(-4, 4, (64, 3))
    calm = compiled.on_lanes(program, x=angles)[1]["sin"]
    angles[1::2] = 1e12
    assert np.array_equal(compiled.on_lanes(program, x=angles)[1]["sin"][::2], calm[::2])
