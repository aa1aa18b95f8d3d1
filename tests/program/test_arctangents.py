"""The arctangent on SIMD lanes, against NumPy's."""

from itertools import product
from typing import Annotated

import numpy as np
import pytest
import sympy as sp

from kinegen.program.arrays import Array
from kinegen.program.routine import In, Out, Routine
from support.programs import Compiled, Subject


@Routine
def bearing(subject, p: Annotated[Array, In(2)], angle: Annotated[Array, Out(1)]):
    angle[0] = sp.atan2(p[1], p[0], evaluate=False)


@pytest.mark.parametrize(("float32", "tolerance"), [(False, 5e-16), (True, 4e-7)])
def test_it_is_right_to_round_off_in_every_octant(float32, tolerance, tmp_path, rng):
    program = bearing.program(Subject())
    compiled = Compiled([program], tmp_path, float32=float32)
    special = [*product([0.0, -0.0, 1, -1, 3e38, np.inf, -np.inf, np.nan], repeat=2)]
    usual = rng.normal(size=(2048, 2)) * 10 ** rng.uniform(-20, 20, (2048, 1))
    p = rng.permutation(np.vstack([special, usual])).astype(np.float32).astype(float)
    angles = compiled.on_lanes(program, p=p)[1]["angle"].ravel()
    np.testing.assert_allclose(angles, np.arctan2(p[:, 1], p[:, 0]), rtol=0, atol=tolerance)
