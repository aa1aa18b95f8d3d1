"""The choices that turn one description into different models."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict

from numpy.typing import ArrayLike

from kinegen.model import values
from kinegen.model.records import Triple
from kinegen_runtime import ModelError
from kinegen_runtime.errors import listing
from kinegen_runtime.package.redundancy import DEFAULT_ROUNDING
from kinegen_runtime.package.settings import MOST_GRAVITY, STANDARD_GRAVITY

#: The range of `rounding`. Round-off exceeds a finer one, and with a coarser one, independent
#: constraint equations would be taken for redundant.
_FINEST, _COARSEST = 1e-9, 5e-3


class ModelOptions(TypedDict, total=False):
    """The keywords of `Model`, which each of its readers takes too."""

    floating_base: bool
    mimic: bool
    friction: bool | None
    lock: Mapping[str, ArrayLike | None] | Iterable[str] | None
    joint_order: Sequence[str] | Literal["breadth_first"] | None
    armature: Mapping[str, float] | None
    variable_inertia: Iterable[str]
    variable_placement: Iterable[str]
    rounding: float
    gravity: ArrayLike


@dataclass(frozen=True)
class Options:
    """How to read the links and joints. `Model` documents each option."""

    floating_base: bool = False
    mimic: bool = True
    #: None: the joints' damping and friction act in steps, and not in the mechanism's dynamics.
    friction: bool | None = None
    lock: tuple[tuple[str, tuple[float, ...] | None], ...] = ()
    joint_order: tuple[str, ...] | Literal["breadth_first"] | None = None
    armature: tuple[tuple[str, float], ...] = ()
    variable_inertia: tuple[str, ...] = ()
    variable_placement: tuple[str, ...] = ()
    rounding: float = DEFAULT_ROUNDING
    gravity: Triple = STANDARD_GRAVITY


def updated(options: Options, given: ModelOptions) -> Options:
    """The options, with those given checked and replaced. Those that name links or joints merge."""
    if unknown := [key for key in given if key not in ModelOptions.__annotations__]:
        raise TypeError(
            f"unknown option {listing(unknown)}; use {listing(ModelOptions.__annotations__)}"
        )
    lock, order, armature = dict(options.lock), options.joint_order, dict(options.armature)
    if (locked := given.get("lock")) is not None:
        names = [locked] if isinstance(locked, str) else locked
        for name, at in (names if isinstance(names, Mapping) else dict.fromkeys(names)).items():
            position = None if at is None else values.array(at, f'the lock of "{name}"')
            lock[str(name)] = None if position is None else tuple(position.ravel().tolist())
    if (wanted := given.get("joint_order")) is not None:
        if isinstance(wanted, str) and wanted != "breadth_first":
            raise ModelError(f'joint_order is a list of names or "breadth_first", not "{wanted}"')
        order = "breadth_first" if isinstance(wanted, str) else tuple(map(str, wanted))
    if (rotors := given.get("armature")) is not None:
        if not isinstance(rotors, Mapping):
            raise ModelError('armature gives inertias by joint name, as in {"elbow": 0.01}')
        for name, value in rotors.items():
            armature[str(name)] = values.amount(value, f'the armature of "{name}"')
    rounding = values.number(given.get("rounding", options.rounding), "rounding")
    if not _FINEST <= rounding <= _COARSEST:
        raise ModelError(f"rounding must be from {_FINEST:g} to {_COARSEST:g}, not {rounding:g}")
    gravity = values.triple(given.get("gravity", options.gravity), "gravity")
    if max(map(abs, gravity)) > MOST_GRAVITY:
        raise ModelError(f"gravity is too large: {gravity}")
    friction = given.get("friction", options.friction)
    return Options(
        bool(given.get("floating_base", options.floating_base)),
        bool(given.get("mimic", options.mimic)),
        None if friction is None else bool(friction),
        tuple(sorted(lock.items())),
        order,
        tuple(sorted(armature.items())),
        _joined(options.variable_inertia, given.get("variable_inertia", ())),
        _joined(options.variable_placement, given.get("variable_placement", ())),
        rounding=rounding,
        gravity=gravity,
    )


def _joined(names: tuple[str, ...], more: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({*names, *map(str, [more] if isinstance(more, str) else more)}))
