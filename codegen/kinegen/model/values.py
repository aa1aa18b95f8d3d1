"""Checks that turn what a user passes into the plain tuples that records hold."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from numbers import Integral
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from kinegen.model.records import IDENTITY, Matrix, Placement, Rows, Triple
from kinegen_runtime import ModelError, Pose
from kinegen_runtime.errors import listing, suggestion

T = TypeVar("T")
#: Turns what the user gave for a field, and the field's name, into what the record keeps.
Check = Callable[[Any, str], Any]

#: The largest magnitude of a number in a model. Products of a few larger ones would overflow.
LARGEST = 1e30
#: The relative error of a few operations in double precision.
ROUNDING = 1e-12
#: The relative error of numbers that another program computed and printed, such as a mesh's.
PRINTED = 1e-9


@contextmanager
def about(subject: str, where: str = "") -> Iterator[None]:
    """Start the message of any `ModelError` with the place and the thing it concerns."""
    try:
        yield
    except ModelError as error:
        raise ModelError(": ".join(filter(None, (where, subject, str(error))))) from None


def name_of(value: object, what: str = "the name") -> str:
    if not isinstance(value, str) or not value:
        raise ModelError(f"{what} must be a string that is not empty, not {value!r}")
    return str(value)


def named(table: Mapping[str, T], name: str, kind: str) -> T:
    if name not in table:
        raise ModelError(f'there is no {kind} "{name}".{suggestion(name, table)}')
    return table[name]


def chosen(
    given: Iterable[str] | Literal[True], known: Collection[str], option: str, kind: str
) -> Collection[str]:
    """The names that an option gives: one, several, or with True all."""
    names = known if given is True else [given] if isinstance(given, str) else list(given or ())
    if unknown := [name for name in names if name not in known]:
        raise ModelError(
            f'{option} names no {kind}: "{unknown[0]}".{suggestion(unknown[0], known)}'
        )
    return dict.fromkeys(names).keys()


def shown(name: str) -> str:
    """A name without characters that a terminal would act on."""
    return name if name.isprintable() else repr(name)


def array(value: ArrayLike, what: str, *shapes: tuple[int, ...], bound: bool = False) -> Matrix:
    """Finite numbers in one of the shapes (any, if none is given). A `bound` may be infinite."""
    if isinstance(value, np.ndarray) and type(value) is not np.ndarray and np.ma.is_masked(value):
        raise ModelError(f"{what} holds masked entries")
    try:
        numbers = np.asarray(value).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise ModelError(f"{what} must be numeric, not {value!r}") from None
    if shapes and numbers.shape not in shapes:
        wanted = " or ".join("x".join(map(str, shape)) or "one" for shape in shapes)
        raise ModelError(f"{what} must have {wanted} number(s), not {value!r}")
    if not np.all(np.abs(numbers) <= (math.inf if bound else LARGEST)):
        raise ModelError(f"{what} is {value!r}; it must be finite (not NaN, at most {LARGEST:g})")
    return numbers + 0.0


def number(value: ArrayLike, what: str) -> float:
    return float(array(value, what, ()))


def bound(value: ArrayLike, what: str) -> float:
    """A number that may be infinite."""
    return float(array(value, what, (), bound=True))


def amount(value: ArrayLike, what: str) -> float:
    """A number that cannot be negative."""
    if (result := number(value, what)) < 0:
        raise ModelError(f"{what} is negative ({result:g}); it must be zero or more")
    return result


def positive(value: ArrayLike, what: str) -> float:
    if (result := number(value, what)) <= 0:
        raise ModelError(f"{what} must be positive, not {result:g}")
    return result


def triple(value: ArrayLike, what: str) -> Triple:
    x, y, z = array(value, what, (3,)).tolist()
    return x, y, z


def direction(value: ArrayLike, what: str) -> Triple:
    """A vector, scaled to unit length."""
    x, y, z = triple(value, what)
    if (length := math.hypot(x, y, z)) == 0:
        raise ModelError(f"{what} is zero; give a direction such as 0 0 1")
    return x / length, y / length, z / length


def numbers(value: Any, what: str) -> tuple[Any, ...]:
    """A vector or a matrix of any size, as tuples."""
    given = np.atleast_1d(array(value, what))
    return tuple(tuple(row) if given.ndim > 1 else row for row in given.tolist())


def flag(value: Any, what: str) -> bool:
    if not isinstance(value, int | float | np.number | np.bool_) or value not in (0, 1):
        raise ModelError(f"{what} must be True or False, not {value!r}")
    return bool(value)


def whole(value: Any, what: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ModelError(f"{what} must be a whole number from {least}, not {value!r}")
    return int(value)


def one_of(*choices: object) -> Check:
    def check(value: Any, what: str) -> Any:
        if isinstance(value, str | Integral) and value in choices:
            return choices[choices.index(value)]
        raise ModelError(
            f"{what} must be one of {listing([str(x) for x in choices])}, not {value!r}"
        )

    return check


def rows(matrix: Matrix) -> Rows:
    first, second, third = (triple(row, "a row") for row in matrix)
    return first, second, third


def placement(xyz: ArrayLike, rpy: ArrayLike | None, quat_xyzw: ArrayLike | None) -> Placement:
    """A frame turned by URDF's roll, pitch and yaw (R = Rz Ry Rx), or by a quaternion."""
    if rpy is not None and quat_xyzw is not None:
        raise ModelError("both rpy and quat_xyzw are given; keep one")
    rotation = IDENTITY
    if quat_xyzw is not None:
        quaternion = array(quat_xyzw, "quat_xyzw", (4,))
        if not quaternion.any():
            raise ModelError("quat_xyzw is zero; no rotation is written 0 0 0 1")
        rotation = rows(Pose(rotation_xyzw=quaternion).rotation)
    elif rpy is not None:
        rotation = rows(Pose(rpy=triple(rpy, "rpy")).rotation)
    return Placement(triple(xyz, "xyz"), rotation)


def inertia_tensor(value: ArrayLike) -> Matrix:
    """From a symmetric matrix, its diagonal, or ixx, ixy, ixz, iyy, iyz, izz."""
    given = array(value, "inertia", (3, 3), (3,), (6,))
    if given.shape == (3,):
        return np.diag(given)
    if given.shape == (6,):
        return given[[[0, 1, 2], [1, 3, 4], [2, 4, 5]]]
    if np.abs(given - given.T).max() > ROUNDING * np.abs(given).max():
        raise ModelError("the inertia matrix is not symmetric")
    return given


# The types of items' fields, each with its check.
Name = Annotated[str, name_of]
Amount = Annotated[float, amount]
Positive = Annotated[float, positive]
Index = Annotated[int, partial(whole, least=0)]
Count = Annotated[int, partial(whole, least=1)]
Vector = Annotated[ArrayLike, triple]
Numbers = Annotated[ArrayLike, numbers]
