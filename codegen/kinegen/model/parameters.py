"""Numbers of a model that stay symbolic, to be set at run time."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from kinegen.model import values
from kinegen.model.formulas import TIME, Formula, formula
from kinegen.model.records import IDENTITY, ZERO, Joint, Link
from kinegen.model.values import Check
from kinegen_runtime import ModelError
from kinegen_runtime.errors import listing

_TENSOR = ("xx", "xy", "xz", "yy", "yz", "zz")
#: The indices of those entries: the upper triangle.
_UPPER = ([0, 0, 0, 1, 1, 2], [0, 1, 2, 1, 2, 2])


def _on_symbol(operation: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    """A binary operator of `Parameter` and its reflection, which give SymPy expressions."""
    return lambda p, x: operation(p._sympy_(), x), lambda p, x: operation(x, p._sympy_())


@dataclass(frozen=True)
class Parameter:
    """Stands for a number that is set at run time, and is a symbol in `equations`.

    It may be a constant of a connector, a constraint or a permanent load, alone or within a SymPy
    expression; a link's mass or an entry of its `com` or `inertia`; or an entry of a joint's `xyz`
    or `rpy`. `value` is its default.
    """

    name: str
    value: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", values.name_of(self.name, "a parameter's name"))
        object.__setattr__(self, "value", values.number(self.value, f'parameter "{self.name}"'))

    def _sympy_(self) -> Any:
        from kinegen.model.parameter_symbol import ParameterSymbol

        return ParameterSymbol(self)

    def __neg__(self) -> Any:
        return -self._sympy_()

    __add__, __radd__ = _on_symbol(operator.add)
    __sub__, __rsub__ = _on_symbol(operator.sub)
    __mul__, __rmul__ = _on_symbol(operator.mul)
    __truediv__, __rtruediv__ = _on_symbol(operator.truediv)
    __pow__, __rpow__ = _on_symbol(operator.pow)


Constant: TypeAlias = float | Parameter
Constants: TypeAlias = ArrayLike | Sequence[Constant] | Sequence[Sequence[Constant]]


def constant(value: Any, what: str) -> Varying:
    """A number, a parameter, or an expression in time and parameters."""
    if isinstance(value, Parameter | Formula):
        return value
    if not hasattr(value, "free_symbols"):
        return values.number(value, what)
    checked = formula(value, what)
    if unknown := sorted(checked.names - {TIME}):
        raise ModelError(
            f'{what} has the unknown symbols {listing(unknown)}. It may use one named "{TIME}": '
            "put numbers or kinegen.Parameter in place of the others"
        )
    if value.free_symbols:
        return checked
    return values.number(float(value) if value.is_real else value, what)


def nominally(check: Check) -> Check:
    """A check for a constant whose `nominal` value passes the given one."""

    def check_nominal(value: Any, what: str) -> Varying:
        check(nominal(checked := constant(value, what)), what)
        return checked

    return check_nominal


def constants(count: int) -> Check:
    """A check for `count` constants, or for one that is repeated."""

    def check(value: Any, what: str) -> tuple[Varying, ...]:
        given = np.array(value, dtype=object)
        if given.shape not in ((), (count,)):
            raise ModelError(f"{what} must be one number or {count}, not {value!r}")
        return tuple(constant(entry, what) for entry in np.broadcast_to(given, count))

    return check


def constant_matrix(size: int) -> Check:
    """A square matrix of constants, or its diagonal."""

    def check(value: Any, what: str) -> tuple[tuple[Varying, ...], ...]:
        given = np.array(value, dtype=object)
        if given.shape == (size, size):
            return tuple(tuple(constant(entry, what) for entry in row) for row in given)
        if given.shape not in ((), (size,)):
            raise ModelError(f"{what} must be a {size}x{size} matrix or its diagonal")
        diagonal = constants(size)(value, what)
        return tuple(
            tuple(diagonal[i] if i == j else 0.0 for j in range(size)) for i in range(size)
        )

    return check


def constant_array(value: Any, what: str) -> tuple[Any, ...]:
    """A vector or a matrix of constants, of any size."""
    given = np.atleast_1d(np.array(value, dtype=object))
    is_varying = (isinstance(x, Formula) or hasattr(x, "free_symbols") for x in given.flat)
    if given.ndim > 2 or not (any(is_varying) or any(within(given))):
        return values.numbers(value, what)
    rows = tuple(tuple(constant(entry, what) for entry in row) for row in np.atleast_2d(given))
    return rows if given.ndim > 1 else rows[0]


#: Given as a number, a parameter or a SymPy expression, of which an item keeps a `Formula`.
Varying: TypeAlias = Annotated[Any, constant]
VaryingAmount: TypeAlias = Annotated[Any, nominally(values.amount)]
VaryingLength: TypeAlias = Annotated[Any, nominally(values.positive)]


def nominal(constants: Varying) -> Any:
    """A constant, or nested tuples of them, at time zero and the parameters' defaults."""
    if isinstance(constants, tuple):
        return tuple(map(nominal, constants))
    if isinstance(constants, Formula):
        import sympy

        start = constants.of({TIME: sympy.S.Zero}, lambda parameter: sympy.Float(parameter.value))
        return float(start) if start.is_real else math.nan
    return constants.value if isinstance(constants, Parameter) else constants


def has_time(value: Any) -> bool:
    """Whether a constant varies in time, or any within nested tuples."""
    if isinstance(value, tuple):
        return any(map(has_time, value))
    return isinstance(value, Formula) and TIME in value.names


def within(value: Any) -> Iterator[Parameter]:
    """The parameters in nested sequences, in order."""
    if isinstance(value, Parameter):
        yield value
    elif isinstance(value, Formula):
        yield from value.parameters
    elif isinstance(value, tuple | list) or getattr(value, "dtype", None) == np.dtype(object):
        for entry in value:
            yield from within(entry)


def defaults(value: Any) -> Any:
    """The value with each parameter replaced by its default."""
    if isinstance(value, Parameter):
        return value.value
    return [defaults(entry) for entry in value] if any(within(value)) else value


def by_name(
    parameters: Iterable[Parameter], others: Mapping[str, float] | None = None
) -> dict[str, float]:
    """Their defaults, which must agree with one another and with any `others`."""
    known: dict[str, float] = {}
    for parameter in parameters:
        first = (others or {}).get(parameter.name, parameter.value)
        if known.setdefault(parameter.name, first) != parameter.value:
            raise ModelError(f'the parameter "{parameter.name}" is given two different values')
    return known


def link_variables(link: Link, mass: Any, com: Any, inertia: Any, *, is_turned: bool) -> Link:
    """The link with its `variables`, if any of the given numbers is a parameter."""
    if not any(within((mass, com, inertia))):
        return link
    tensor = np.array(link.inertia, dtype=object)
    if any(within(inertia)):
        if is_turned:
            raise ModelError("an inertia with parameters must be given in the link's own axes")
        given = np.array(inertia, dtype=object)
        places: dict[tuple[int, ...], Any] = {(3,): np.diag_indices(3), (6,): _UPPER}
        tensor[places.get(given.shape, np.s_[:])] = given
    return replace(link, variables=_plain((mass, *com, *tensor[_UPPER])))


def joint_variables(joint: Joint, xyz: Any, rpy: Any) -> Joint:
    if any(within(rpy)):
        return replace(joint, variables=(_plain(xyz), IDENTITY, _plain(rpy)))
    if any(within(xyz)):
        return replace(joint, variables=(_plain(xyz), joint.origin.rotation, ZERO))
    return joint


def variable_link(link: Link) -> Link:
    """The link with all ten of its numbers as parameters."""
    names = ["mass", *(f"com.{axis}" for axis in "xyz"), *(f"inertia.{pair}" for pair in _TENSOR)]
    numbers = link.mass, *link.com, *np.array(link.inertia)[_UPPER]
    return replace(link, variables=_named(link, names, numbers))


def variable_joint(joint: Joint) -> Joint:
    """The joint with its position, and a further roll, pitch and yaw, as parameters."""
    xyz = _named(joint, [f"xyz.{axis}" for axis in "xyz"], joint.origin.xyz)
    turn = _named(joint, [f"turn.{axis}" for axis in "xyz"], ZERO)
    return replace(joint, variables=(xyz, joint.origin.rotation, turn))


def _named(
    owner: Link | Joint, names: list[str], numbers: Iterable[float]
) -> tuple[Parameter, ...]:
    if owner.variables:
        raise ModelError(f'"{owner.name}" has parameters already')
    return tuple(map(Parameter, (f"{owner.name}.{name}" for name in names), numbers))


def _plain(constants: Iterable[Any]) -> tuple[Constant, ...]:
    return tuple(x if isinstance(x, Parameter) else float(x) for x in constants)
