"""The sparse factorisation of statics, vibrations and implicit steps."""

import numpy as np
import pytest

import kinegen as kg
from kinegen_runtime.solvers.sparse import Triplets, solve_kkt


def listed(A, rng):
    """Each entry in two parts, and in no order."""
    places = rng.permutation(np.tile(np.argwhere(A), (2, 1))).T
    return Triplets(*places, A[tuple(places)] / 2)


@pytest.mark.parametrize("diagonal", [0, 1e-13, 1, 100])
@pytest.mark.parametrize("rows", [0, 1, 7])
def test_a_bordered_band_is_solved_to_round_off(diagonal, rows, rng):
    size = 60
    A = np.triu(np.tril(rng.normal(size=(size, size)), 3), -5)
    A[0], A[:, 17], A[5, 50] = *rng.normal(size=(2, size)), 3
    np.fill_diagonal(A, diagonal)
    G, B = rng.normal(size=(2, rows, size)) * (rng.random((rows, size)) < 0.3)
    whole, sides = np.block([[A, G.T], [B, np.zeros((rows, rows))]]), rng.normal(size=size + rows)
    for order in np.arange(size), rng.permutation(size):
        x = np.concatenate(solve_kkt(listed(A, rng), G, B, *np.split(sides, [size]), order))
        assert np.abs(whole @ x - sides).max() < 1e-13 * (np.abs(whole) @ np.abs(x)).max()


def test_the_units_of_a_definite_matrix_cost_no_digits(rng):
    root, units = np.triu(np.tril(rng.normal(size=(40, 40)), 3)), 10 ** rng.uniform(-8, 8, 40)
    A, x, none = root.T @ root + np.eye(40), rng.normal(size=40), np.zeros((0, 40))
    scaled = listed(units[:, None] * A * units, rng)
    found, _ = solve_kkt(scaled, none, none, units * (A @ x), np.zeros(0), np.arange(40))
    assert np.abs(found * units - x).max() < 1e-13


@pytest.mark.parametrize("A", [[[1, 2], [2, 4]], [[1, 0], [0, 0]], [[0, 0], [1, 1]]])
def test_a_singular_matrix_is_refused(A, rng):
    none = np.zeros((0, 2))
    with pytest.raises(kg.SolverError, match="singular"):
        solve_kkt(listed(np.array(A, float), rng), none, none, np.ones(2), np.zeros(0), [0, 1])
