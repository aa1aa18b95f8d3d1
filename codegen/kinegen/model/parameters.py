"""Numbers of a model that stay symbolic, to be set at run time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from kinegen.model import values
from kinegen.model.formulas import Formula, Symbolic
from kinegen.model.records import IDENTITY, ZERO, Joint, Link
from kinegen_runtime import ModelError

_TENSOR = ("xx", "xy", "xz", "yy", "yz", "zz")
#: The indices of those entries: the upper triangle.
_UPPER = ([0, 0, 0, 1, 1, 2], [0, 1, 2, 1, 2, 2])


@dataclass(frozen=True)
class Parameter(Symbolic):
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


Constant: TypeAlias = float | Parameter
Constants: TypeAlias = ArrayLike | Sequence[Constant] | Sequence[Sequence[Constant]]
#: Given as a number, a parameter or a SymPy expression, of which an item keeps a `Formula`.
Varying: TypeAlias = Any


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
