"""The matrices that a user's function computes with."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import sympy as sp

from kinegen.model.functions import Query
from kinegen.tracing.tape import current_tape
from kinegen_runtime.package.functions import Shape


class FlatSlice(list[Any]):
    """What x[a:b] gives in SymPy. On a plain list, 2 * x[:3] would silently repeat it."""

    def __add__(self, other: Any) -> Any:
        is_ambiguous = isinstance(other, list) and len(other) == len(self)
        return self._refuse() if is_ambiguous else list(self) + other

    def _refuse(self) -> NoReturn:
        raise TypeError("FlatSlice is no vector")

    def __mul__(self, other: Any) -> Any:
        return NotImplemented if getattr(other, "is_Matrix", False) else self._refuse()

    __rmul__ = __mul__


class Matrix(sp.MutableDenseMatrix):  # type: ignore[misc]
    """SymPy's, but a solve is one opaque routine, and a list or a 1-D array counts as a column.

    SymPy would expand an inverse into a closed form, whose size grows as n!.
    """

    # A result has the class of the operand with the higher priority, and that operand computes it.
    _class_priority, _op_priority = 10, 10.02

    def __getitem__(self, key: Any) -> Any:
        entries = super().__getitem__(key)
        return FlatSlice(entries) if isinstance(key, slice) else entries

    def __add__(self, other: Any) -> Any:
        return super().__add__(self._operand(other))

    def __sub__(self, other: Any) -> Any:
        return self + -self._operand(other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    __radd__ = __add__

    def __matmul__(self, other: Any) -> Any:
        return super().__matmul__(as_matrix(other, "the factor") if _is_flat(other) else other)

    def __rmatmul__(self, other: Any) -> Any:
        return (self.T @ other) if _is_flat(other) else super().__rmatmul__(other)

    def __mul__(self, other: Any) -> Any:
        """A 1-D array multiplies a column entry by entry, as a vector of gains does in NumPy."""
        if _is_flat(other):
            column = as_matrix(other, "the factor")
            return self.multiply_elementwise(column) if self.cols == 1 else self @ column
        if getattr(other, "is_Matrix", False) and self.cols != other.rows:
            if self.shape == (1, 1):
                return Matrix(other) * self[0]
            if other.shape == (1, 1):
                return self * other[0]
        return self.multiply(other)

    def __rmul__(self, other: Any) -> Any:
        if getattr(other, "is_Matrix", False):
            return Matrix(other) * self
        if _is_flat(other) and self.cols != 1:
            raise TypeError("a 1-D array times a matrix is ambiguous: use @, or sympy.diag")
        return self * other if _is_flat(other) else self.rmultiply(other)

    def _eval_matrix_mul(self, other: Any) -> Matrix:
        """Without SymPy's search for like terms, which takes nine tenths of its time."""
        columns = other.T.tolist()
        entries = [_dot(row, column) for row in self.tolist() for column in columns]
        return Matrix(self.rows, other.cols, entries)

    def _operand(self, other: Any) -> Any:
        if _is_flat(other) or getattr(other, "ndim", 0) == 2:
            return as_matrix(other, "the other operand")
        is_scalar = not getattr(other, "is_Matrix", False)
        return Matrix([other]) if is_scalar and self.shape == (1, 1) else other

    def solve(self, rhs: Any, method: str = "") -> Matrix:
        """A⁻¹ rhs. For more rows than columns it is the least-squares solution."""
        if self.rows > self.cols:
            return Matrix(self.T * self).solve(self.T @ rhs)
        return self._solved(as_matrix(rhs, "the right-hand side"))[0]

    def LUsolve(self, rhs: Any, *_: Any, **__: Any) -> Matrix:
        return self.solve(rhs)

    cholesky_solve = LDLsolve = QRsolve = cramer_solve = solve_least_squares = LUsolve

    def inv(self, *_: Any, **__: Any) -> Matrix:
        return self._solved(sp.eye(self.rows))[0]

    def pinv(self, method: str = "") -> Matrix:
        """For a matrix of full rank."""
        if self.rows < self.cols:
            return self.T.pinv().T  # type: ignore[no-any-return]
        return self.solve(sp.eye(self.rows))

    def det(self, *_: Any, **__: Any) -> Any:
        return self._solved(sp.zeros(self.rows, 0))[1]

    def pow(self, exp: Any, method: str | None = "multiply") -> Any:
        return self.inv().pow(-exp) if sp.S(exp).is_negative else super().pow(exp, method)

    def norm(self, ord: Any = None) -> Any:
        """SymPy's takes each entry to be complex, and expands it."""
        is_euclidean = ord is None or (ord == 2 and 1 in self.shape)
        return sp.sqrt(sp.Add(*(x**2 for x in self))) if is_euclidean else super().norm(ord)

    def _solved(self, rhs: Any) -> tuple[Matrix, Any]:
        """The solution, and the determinant."""
        if not self.is_square or rhs.rows != self.rows:
            raise ValueError(
                f"a solve needs a square matrix and as many rows on the right, not {self.shape} "
                f"and {rhs.shape}. A wide matrix has pinv"
            )
        *solution, determinant = computed("linear_solve", [self, rhs], len(rhs) + 1, rhs.shape)
        return Matrix(*rhs.shape, solution), determinant


def computed(routine: str, arguments: Sequence[Any], size: int, fixed: Shape = ()) -> list[Any]:
    """The results of a routine in `derive.functions.algebra`."""
    tape = current_tape.get()
    return tape.ask(Query(routine, tuple(map(tape.operands, arguments)), size, fixed))


def shaped(entries: Sequence[Any], shape: Shape) -> Any:
    """A scalar, a column, a matrix, or a list of matrices."""
    if len(shape) > 2:
        size = int(np.prod(shape[1:]))
        return [shaped(entries[n * size : (n + 1) * size], shape[1:]) for n in range(shape[0])]
    return Matrix(*(*shape, 1)[:2], list(entries)) if shape else entries[0]


def as_matrix(value: Any, name: str) -> Matrix:
    """A scalar is 1 x 1. A list is a column of its scalars, or a matrix of its rows."""
    if getattr(value, "is_Matrix", False):
        array = np.array(value.tolist(), dtype=object).reshape(value.shape)
    elif isinstance(value, list | tuple) and any(getattr(x, "is_Matrix", False) for x in value):
        raise TypeError(f"{name} holds matrices: join them with sympy.Matrix([a, b])")
    else:
        array = np.atleast_1d(np.array(value, dtype=object))
    if array.ndim > 2:
        raise ValueError(
            f"{name} has shape {array.shape}, but a function computes one row of a batch"
        )
    return Matrix(*(*array.shape, 1)[:2], [scalar(x, name) for x in array.flat])


def column(value: Any, name: str, size: int) -> Matrix:
    matrix = as_matrix(value, name)
    if len(matrix) != size or (size and 1 not in matrix.shape):
        raise ValueError(f"{name} must have {size} entries, but its shape is {matrix.shape}")
    return Matrix(size, 1, list(matrix))


def scalar(value: Any, name: str) -> Any:
    """Text is refused, which SymPy would run as code."""
    if isinstance(value, bool | np.bool_):
        return sp.Integer(int(value))
    if isinstance(value, int | float | np.number) or hasattr(value, "_sympy_"):
        value = sp.sympify(value)
    if not isinstance(value, sp.Expr):
        is_condition = isinstance(value, sp.logic.boolalg.Boolean)
        advice = ". For a condition, use Piecewise((1, condition), (0, True))" * is_condition
        raise TypeError(
            f"{name} must hold numbers or expressions, not {type(value).__name__}{advice}"
        )
    return value


def _dot(row: Sequence[Any], column: Sequence[Any]) -> Any:
    pairs = list(zip(row, column, strict=True))
    scaled = sp.Add(*(a * b for a, b in pairs if a.is_Number or b.is_Number))
    terms = [sp.Mul._from_args((a, b), True) for a, b in pairs if not (a.is_Number or b.is_Number)]
    return sp.Add._from_args([scaled, *terms] if scaled != 0 else terms, True)


def _is_flat(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)
