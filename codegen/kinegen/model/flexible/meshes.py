"""Checks a finite-element mesh, and finds its lowest modes. SciPy is imported only for this."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kinegen.model import values
from kinegen.model.records import Matrix
from kinegen_runtime import ModelError, SolverError

_RIGID_MODES = 6
#: Up to this many free coordinates, a dense solver finds all the modes quickly.
_DENSE_SIZE = 300
#: The largest residual K x − ω² M x of its modes, relative to ω² M x. The shift costs a free mesh's
#: shapes some digits, and a frequency's relative error is the square of this.
_DENSE_ACCURACY = 1e-4
#: The shift σ, relative to tr K / tr M. It is negative, so that K − σ M of a free mesh is definite.
_SHIFT = -1e-10
#: A modal stiffness xᵀK x below this fraction of |x|ᵀ|K||x| is round-off.
_CANCELLED = 1e-15


def positions(value: ArrayLike) -> Matrix:
    array = _finite(value, "positions")
    if array.ndim != 2 or array.shape[1] != 3 or not len(array):
        raise ModelError(f"positions must have the shape (nodes, 3), not {array.shape}")
    return array


def node_numbers(value: ArrayLike, what: str, count: float = np.inf) -> tuple[int, ...]:
    numbers = np.atleast_1d(value)
    if numbers.ndim > 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        raise ModelError(f"{what} must be a list of node numbers")
    if len(wrong := numbers[(numbers < 0) | (numbers >= count)]):
        raise ModelError(f"{what} names node {wrong[0]}, which the mesh does not have")
    return tuple(numbers.tolist())


def symmetric(value: Any, what: str, *sizes: int) -> Any:
    """A sparse copy of a symmetric matrix that has one of the sizes."""
    from scipy import sparse

    given = value if sparse.issparse(value) else _finite(value, what)
    if given.shape not in [(size, size) for size in sizes]:
        wanted = " or ".join(f"{size}x{size}" for size in sizes)
        raise ModelError(f"{what} must be {wanted} to match the positions, not {given.shape}")
    matrix = sparse.csr_array(given, copy=True)
    matrix.data = _finite(matrix.data, what)
    if abs(matrix - matrix.T).max() > values.PRINTED * abs(matrix).max():
        raise ModelError(f"{what} is not symmetric")
    return ((matrix + matrix.T) / 2).tocsr().sorted_indices()


def nodal_mass(value: Any, count: int) -> Any:
    """The mass matrix of one axis."""
    M = symmetric(value, "mass_matrix", 3 * count, count)
    if M.shape[0] > count:
        M, whole = M[::3, ::3], M
        if abs(whole - _all_axes(M)).max() > values.PRINTED * abs(M).max():
            raise ModelError(
                "mass_matrix must be the same along x, y and z, and not couple them: "
                "a mesh has three translations at each node and no rotations"
            )
    if M.sum() <= 0 or M.diagonal().min() < 0:
        raise ModelError("mass_matrix must give a positive mass, and no node a negative one")
    return M


def given_modes(value: ArrayLike, clamped: tuple[int, ...], count: int) -> Matrix:
    modes = _finite(value, "modes")
    if modes.ndim != 2 or len(modes) != 3 * count or not modes.size:
        raise ModelError(
            f"modes must be a number, or have the shape ({3 * count}, modes) to match the "
            f"positions, not {modes.shape}"
        )
    if clamped:
        raise ModelError("clamped is for computed modes; leave it out, or give a number of modes")
    return modes


def lowest_modes(nodal: Any, K: Any, clamped: tuple[int, ...], count: int) -> Matrix:
    """The lowest modes of K x = ω² M x with some nodes clamped, or else the lowest elastic ones."""
    free = np.flatnonzero(~np.isin(np.arange(K.shape[0]) // 3, clamped))
    skipped = 0 if clamped else _RIGID_MODES
    if count + skipped > len(free):
        raise ModelError(f"the mesh has {max(len(free) - skipped, 0)} modes, not {count}")
    M, K_free = (A[free][:, free].tocsc() for A in (_all_axes(nodal), K))
    try:
        shapes = _checked_modes(K_free, M, count + skipped)
    except (np.linalg.LinAlgError, SolverError) as error:
        raise ModelError(f"the modes cannot be computed from these matrices: {error}") from None
    modes = np.zeros((K.shape[0], count))
    modes[free] = shapes[:, skipped : skipped + count]
    return np.asarray(modes / modes[np.abs(modes).argmax(axis=0), np.arange(count)])


def _checked_modes(K: Any, M: Any, count: int) -> Matrix:
    """One shift-invert solve near zero is tried first. It fixes the basis of repeated modes, and so
    what the coordinates in stored runs mean.
    """
    from scipy.linalg import eigh
    from scipy.sparse.linalg import eigsh

    from kinegen_runtime.solvers.eigenvalues import Pencil

    pencil, shift = Pencil(K, M), _SHIFT * K.trace() / M.trace()
    with contextlib.suppress(RuntimeError, np.linalg.LinAlgError, SolverError):
        if pencil.size <= max(_DENSE_SIZE, 2 * count):
            shapes = eigh(M.toarray(), (K - shift * M).toarray())[1][:, ::-1][:, :count]
            pencil.check(shapes, accuracy=_DENSE_ACCURACY)
        else:
            start = np.random.default_rng(0).normal(size=pencil.size)
            squares, shapes = eigsh(K, count, M, sigma=shift, v0=start)
            pencil.check(shapes := shapes[:, np.argsort(squares)])
        return np.asarray(shapes)
    if pencil.size <= 2 * count and M.diagonal().all():
        return pencil.all_modes()[:, :count]
    return pencil.lowest_modes(count)


def reduced_stiffness(nodal: Any, K: Any, modes: Matrix) -> Matrix:
    reduced, mass = modes.T @ (K @ modes), modes.T @ (_all_axes(nodal) @ modes)
    if not _is_definite(mass, np.diag(mass), values.ROUNDING):
        raise ModelError("the modes must be independent, and each must move some mass")
    terms = np.sum(np.abs(modes) * (abs(K) @ np.abs(modes)), axis=0)
    if not _is_definite(reduced, terms, _CANCELLED):
        raise ModelError(
            "some motion within the modes meets no stiffness. Leave rigid motion to the joint: "
            "clamp three nodes that are not in a line"
        )
    return np.asarray((reduced + reduced.T) / 2)


def _is_definite(A: Matrix, scale: Matrix, least: float) -> bool:
    if scale.min() <= 0:
        return False
    return bool(np.linalg.eigvalsh(A / np.sqrt(np.outer(scale, scale)))[0] > least)


def _all_axes(nodal: Any) -> Any:
    from scipy import sparse

    return sparse.kron(nodal, sparse.eye_array(3), format="csr")


def _finite(value: ArrayLike, what: str) -> Matrix:
    """As `values.array`, without a whole mesh in the message."""
    try:
        return values.array(value, what)
    except ModelError:
        raise ModelError(f"{what} must be an array of finite real numbers") from None
