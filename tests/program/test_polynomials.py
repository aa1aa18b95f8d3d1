"""Arithmetic on operands bypasses SymPy's classes, and must mean the same to SymPy."""

import operator
import random

import pytest
import sympy as sp

from kinegen.program import statements as st
from kinegen.program.operands import Temporary
from kinegen.program.recorder import Recorder, let

OPERANDS, SYMBOLS = [Temporary(n) for n in range(3)], sp.symbols("x y z")
NAMES = dict(zip(OPERANDS, SYMBOLS, strict=True))
POINT = dict(zip(SYMBOLS, (0.7, -1.3, 2.1), strict=True))
STEPS = [operator.add, operator.sub, operator.mul, operator.mul, lambda a, b: -a + sp.cos(b)]
STEPS += [lambda a, b: a / (b**2 + 1), lambda a, b: sp.Add(a, 2 * b)]


def formula(seed, variables):
    rng, values = random.Random(seed), [*variables, 0, 1, -1, 0.5, sp.Float(3), sp.Rational(1, 4)]
    for _ in range(8):
        values.append(rng.choice(STEPS)(*rng.sample([rng.choice(values), values[-1]], 2)))
    return sp.sympify(values[-1])


def recorded(value):
    """The result of the statements that `let` records."""
    recorder = Recorder(st.Program("formula"))
    known = {recorder.temporary(): number for number in POINT.values()}
    with recorder.active():
        result = let(value)
    for s in recorder.body:
        terms = (weight * sp.Mul(*factors) for weight, factors in s.terms)
        known[s.symbol] = (s.call if s.primitive else sp.Add(*terms)).xreplace(known)
    return float(result.xreplace(known))


@pytest.mark.parametrize("seed", range(40))
def test_values_and_derivatives(seed):
    ours, theirs = formula(seed, OPERANDS), formula(seed, SYMBOLS)
    assert recorded(ours) == pytest.approx(float(theirs.subs(POINT)), abs=1e-12)
    for operand, symbol in NAMES.items():
        slope = ours.diff(operand).xreplace(NAMES) - theirs.diff(symbol)
        assert float(slope.subs(POINT)) == pytest.approx(0, abs=1e-12)


def test_terms_cancel_and_fold():
    x, y, _ = OPERANDS
    assert x * y - y * x is sp.S.Zero and 0.5 * (2 * x + y) - y * 0.5 is x
    assert (x + 1) - x is sp.S.One and (-x).as_coeff_Mul() == (-1, x)
