"""The lowest modes of robots and of meshes: none is missed, and a wrong one is refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse

import kinegen as kg
from kinegen_runtime.solvers.eigenvalues import Pencil, null_space
from support.flexible_rigs import lattice


def chain(size):
    """The stiffness of free unit masses and springs. Its eigenvalues are 4 sin²(kπ / 2n)."""
    stretch = sparse.eye_array(size - 1, size, k=1) - sparse.eye_array(size - 1, size)
    return stretch.T @ stretch


def spectrum(size):
    return 4 * np.sin(np.arange(size) * np.pi / (2 * size)) ** 2


@pytest.mark.parametrize("count", [1, 3, 14, 30])
@pytest.mark.parametrize("lowered", [0, 0.01, 3])
@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_rigid_repeated_and_negative_eigenvalues_are_all_found(count, lowered, unit, rng):
    copies, size = 12, 30
    scale = sparse.diags_array(10 ** rng.uniform(-4, 4, copies * size))
    K = sparse.block_diag([chain(size)] * copies) - lowered * sparse.eye_array(copies * size)
    pencil = Pencil(unit * scale @ K @ scale, scale @ scale)
    expected = np.repeat(spectrum(size), copies)[:count] - lowered
    assert_allclose(pencil.eigenvalues(pencil.lowest_modes(count)) / unit, expected, atol=1e-12)


def test_one_eigenvalue_far_below_the_rest():
    pencil = Pencil(sparse.block_diag([chain(200), [[-1e4]]]), sparse.eye_array(201))
    assert_allclose(
        pencil.eigenvalues(pencil.lowest_modes(4)), [-1e4, *spectrum(200)[:3]], atol=1e-12
    )


def test_a_very_stiff_part_leaves_the_low_modes_their_digits(rng):
    K = chain(6).toarray() + np.eye(6)
    pencil = Pencil(K, np.diag([1, 1, 1e-15, 1, 1, 1]))
    others = [0, 1, 3, 4, 5]
    condensed = (K - np.outer(K[2], K[2]) / K[2, 2])[np.ix_(others, others)]
    assert_allclose(pencil.eigenvalues(pencil.all_modes())[:5], linalg.eigvalsh(condensed), 1e-9)


def test_wrong_modes_are_refused():
    pencil = Pencil(chain(20), sparse.eye_array(20))
    right = pencil.all_modes()
    pencil.check(right[:, :3])
    for shapes, message in (
        (right[:, :3] + 1e-5 * right[:, 3:6], "residual"),
        (right[:, [0, 1, 1]], "not orthogonal"),
        (right[:, [0, 2, 3]], "1 were missed"),
    ):
        with pytest.raises(kg.SolverError, match=message):
            pencil.check(shapes)


def test_the_null_space_of_constraints_stays_sparse():
    B = np.zeros((2, 500))
    B[0, [3, 4]], B[1, [4, 400]] = (1, 2), (3, -1)
    free = null_space(B)
    assert free.shape == (500, 498) and free.nnz == 500
    assert np.abs(B @ free).max() < 1e-15


@pytest.mark.parametrize("cells", [25, 40, 100])
def test_a_free_mesh_has_accurate_modes(cells):
    mesh = lattice(cells)
    K, M = mesh["stiffness_matrix"], mesh["mass_matrix"]
    x = kg.ModalLink("bar", modes=5, **mesh).modes
    squares = linalg.eigh(K.toarray(), M.toarray(), eigvals_only=True, subset_by_index=(6, 10))
    assert np.all(
        np.linalg.norm(K @ x - M @ x * squares, axis=0) < 1e-6 * np.linalg.norm(K @ x, axis=0)
    )


def test_a_mesh_may_have_nodes_without_mass():
    mesh = lattice(40)
    mesh["mass_matrix"] = sparse.diags_array(np.arange(164) % 3 * 0.01)
    K, M = mesh["stiffness_matrix"], sparse.kron(mesh["mass_matrix"], sparse.eye_array(3))
    x = kg.ModalLink("bar", modes=4, **mesh).modes
    inverses = linalg.eigvalsh(M.toarray(), (K + 1e3 * M).toarray())[::-1][6:10]
    assert np.abs(K @ x - M @ x * (1 / inverses - 1e3)).max() < 1e-6 * np.abs(K @ x).max()


@pytest.mark.parametrize("load", [0.5, 3, 12])
def test_a_count_does_not_hide_that_a_column_buckles(load, unoptimised):
    """Pinned at both ends, and loaded by a multiple of Euler's load."""
    model = kg.Model("column")
    model.add(
        kg.Cable2D(
            "column",
            start=(0, 0),
            end=(1, 0),
            elements=32,
            mass_per_length=1,
            bending_stiffness=10,
            axial_stiffness=1e8,
        )
    )
    foot, head = (
        model.add(kg.MarkerBodyPosition("column", (x, 0, 0), name=name))
        for x, name in ((0, "foot"), (1, "head"))
    )
    model.add(kg.JointSpherical(kg.MarkerBodyPosition(kg.GROUND), foot, axes=(True, True, False)))
    model.add(
        kg.JointSpherical(
            kg.MarkerBodyPosition(kg.GROUND, (1, 0, 0)), head, axes=(False, True, False)
        )
    )
    robot = kg.build(model)
    robot.set_gravity((0, 0, 0))
    push = [kg.Force(head, (-load * np.pi**2 * 10, 0, 0))]
    q = robot.static_equilibrium(robot.neutral(), push)
    waves = np.arange(1, 10)
    squares = np.sort(10 * np.pi**4 * waves**2 * (waves**2 - load))
    hertz = np.sign(squares) * np.sqrt(np.abs(squares)) / (2 * np.pi)
    for count in 1, 2, 4:
        assert_allclose(robot.eigenfrequencies(q, push, count=count), hertz[:count], 1e-3)
    assert_allclose(robot.eigenfrequencies(q, push)[:4], hertz[:4], 1e-3)
