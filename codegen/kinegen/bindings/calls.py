"""Checks the arguments of a call and runs its kernel, on the arrays of any library.

`torch.compile` reads this code, so whatever is not an operation on arrays is left to `sites`.
"""

from __future__ import annotations

import abc
import math
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, TypedDict, Unpack

from kinegen.bindings import sites
from kinegen.bindings.sites import Operand
from kinegen_runtime import Robot
from kinegen_runtime.mechanism import calls, plans
from kinegen_runtime.native.loads import AnyLoad
from kinegen_runtime.native.poses import one_pose

#: One of the library's, or anything that can be made one.
Array: TypeAlias = Any
Loads: TypeAlias = AnyLoad | Iterable[AnyLoad] | None


class Settings(TypedDict, total=False):
    """The keywords that every method takes."""

    parameters: Mapping[str, Array] | None
    aux: Array
    time: Array


class Calls(abc.ABC):
    def __init__(self, robot: Robot) -> None:
        if not isinstance(robot, Robot):
            raise TypeError(f"expected a Robot from kinegen.build, not {type(robot).__name__}")
        self._robot, self._key = robot.fork(), sites.enrolled(robot)
        self._has_time, self._has_aux = calls.manifest(robot).has_time, robot.aux_count > 0
        self._by_row = {n: x for n, x in robot.parameters.items() if not isinstance(x, float)}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._robot,)

    # What differs between the libraries

    @abc.abstractmethod
    def _is_own(self, value: object) -> bool:
        """Whether it is an array of the library."""

    @abc.abstractmethod
    def _floats(self, value: Array, name: str, *, takes_integers: bool = False) -> Array:
        """An array of float32 or float64 on the CPU."""

    @abc.abstractmethod
    def _typed(self, first: Array, deciding: list[Array]) -> Array:
        """The first operand in the type of the results: the widest of these, or the default."""

    @abc.abstractmethod
    def _where(self, condition: Array, first: float, second: float) -> Array: ...

    @abc.abstractmethod
    def _run(self, site: str, operands: list[Array]) -> list[Array]:
        """Each operand and result has a row last."""

    def _prepared(self, *fields: Any) -> Any:
        return sites.prepared(*fields)

    def _call(
        self,
        kernel: str,
        arguments: dict[str, Array],
        loads: Loads = None,
        place: tuple[Any, Any] | None = None,
        **settings: Unpack[Settings],
    ) -> Any:
        """`place` is a target and a tool."""
        parameters, given = self._settings(settings)
        patterns, vectors = ((), []) if loads is None else self._loads(loads)
        target, tool = (None, None) if place is None else _checked_place(*place)
        names = tuple(arguments), tuple(parameters), tuple(given)
        site, described, shapes = self._prepared(self._key, kernel, *names, patterns, target, tool)
        values = [*arguments.values(), *parameters.values(), *given.values(), *vectors]
        operands, deciding = [], []
        lead: tuple[int, ...] = ()
        for value, fields in zip(values, described, strict=True):
            operand = Operand(*fields)
            operands.append(rows := self._rows(value, operand))
            lead = _broadcast(lead, tuple(rows.shape[:-1]), operand.name)
            is_state = len(operands) <= len(arguments) and not (
                operand.is_number or operand.is_flags
            )
            if is_state and self._is_own(value):
                deciding.append(rows)
        operands[0] = self._typed(operands[0], deciding)
        results = [
            rows if len(shape) == 1 else rows.reshape((*lead, *shape))
            for rows, shape in zip(self._run(site, operands), shapes, strict=True)
        ]
        return results[0] if len(results) == 1 else tuple(results)

    def _settings(self, settings: Settings) -> tuple[dict[str, Array], dict[str, Array]]:
        for keyword in settings:
            if keyword not in ("parameters", "aux", "time"):
                advice = ": arrays are not written in place here" if keyword == "out" else ""
                raise TypeError(f"unexpected keyword argument {keyword!r}{advice}")
        parameters, given = settings.get("parameters"), {}
        if not (parameters is None or isinstance(parameters, Mapping)):
            raise TypeError(
                f"give the parameters as a dict by name, not {type(parameters).__name__}"
            )
        if settings.get("aux") is not None:
            given["aux"] = settings["aux"]
        if self._has_time and "time" in settings:
            given["time"] = settings["time"]
        return {**self._by_row, **(parameters or {})}, given

    def _loads(self, loads: Any) -> tuple[tuple[sites.LoadPattern, ...], list[Array]]:
        loads = [loads] if isinstance(loads, AnyLoad) else loads
        if isinstance(loads, str) or self._is_own(loads) or not isinstance(loads, Iterable):
            raise TypeError(f"loads must be a list of loads, not {type(loads).__name__}")
        loads = list(loads)
        for load in loads:
            if not isinstance(load, AnyLoad):
                kind = type(load).__name__
                raise TypeError(f"loads must be Load, Force, Torque and their like, not {kind}")
        vectors = [vector for load in loads for _, _, vector in plans.load_vectors(load)]
        return tuple(sites.load_pattern(self._key, load) for load in loads), vectors

    def _rows(self, value: Array, operand: Operand) -> Array:
        takes_integers = operand.is_number or operand.is_flags
        array = self._floats(value, operand.name, takes_integers=takes_integers)
        if operand.is_inertia:  # A sum, so that its gradient fails too.
            array = array + self._where(array < 0, math.nan, 0.0)
        if operand.is_number:
            return array[..., None]
        if array.ndim == 0 or array.shape[-1] != operand.size:
            raise ValueError(
                f"{operand.name} must have {operand.size} entries in its last dimension, "
                f"but its shape is {tuple(array.shape)}"
            )
        return array


def _checked_place(target: Any, tool: Any) -> tuple[Any, tuple[float, ...] | None]:
    if target is None:
        raise TypeError("a target is a name or an id, not NoneType")
    return target, None if tool is None else tuple(one_pose(tool, "tool").ravel().tolist())


def _broadcast(lead: tuple[int, ...], own: tuple[int, ...], name: str) -> tuple[int, ...]:
    longer, shorter = (lead, own) if len(lead) >= len(own) else (own, lead)
    joined = list(longer)
    for i in range(-len(shorter), 0):
        if joined[i] == 1:
            joined[i] = shorter[i]
        elif shorter[i] != 1 and shorter[i] != joined[i]:
            raise ValueError(
                f"the leading dimensions do not broadcast: {name} has {own}, and the arrays "
                f"before it {lead}"
            )
    return tuple(joined)
