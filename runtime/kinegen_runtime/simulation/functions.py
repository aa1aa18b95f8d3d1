"""The user's compiled functions in a run: as inputs of its steps, and as its sensors."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.errors import listing
from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.functions import CompiledFunction
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.functions import Shape
from kinegen_runtime.package.manifest import kernel_name
from kinegen_runtime.package.settings import POSE_SIZE

#: What a run gives to a function that is an input. A sensor may take all of `_shapes`.
_STATE = "q", "qd", "aux", "time"


def _shapes(robot: Mechanics) -> dict[str, Shape]:
    G, contacts = robot.generalized_count, len(robot.contact_names)
    return {
        "q": (robot.position_count,),
        "qd": (G,),
        "aux": (robot.aux_count,),
        "time": (),
        "qdd": (G,),
        "forces": (G,),
        "controls": (robot.control_count,),
        "active": (contacts,),
        "wrenches": (contacts, 6),
    }


class RunFunction:
    """A compiled function whose free arguments a run can give.

    It keeps its own robot's parameters and gravity, so a controller may have a nominal model.
    """

    def __init__(
        self, robot: Mechanics, function: CompiledFunction, names: Collection[str]
    ) -> None:
        self.record, self.bound = function.record, function.bound
        self.robot, self.title = function.robot.fork(), f'the function "{function.name}"'
        self.kernel_name = kernel_name("function", [function.index])
        bodies = calls.manifest(robot).mocap_bodies
        #: Whether it sees the run's mocap poses.
        self.has_mocap = bool(bodies) and bodies == calls.manifest(self.robot).mocap_bodies
        if unbound := [x.name for x in function.free if x.name not in names]:
            raise ValueError(
                f"{self.title} takes {listing(unbound)}, but here the run gives only "
                f"{listing(names)}. Fix the others with bind({unbound[0]}=...)"
            )
        shapes = _shapes(robot)
        for argument in function.free:
            if argument.shape != shapes[argument.name]:
                raise ValueError(
                    f"{self.title} is of another robot: its {argument.name} has shape "
                    f"{argument.shape}, not {shapes[argument.name]}"
                )

    @property
    def leads(self) -> dict[str, Shape]:
        """The leading dimensions that it brings to the batch, by what has them."""
        by_row = {**calls.settings(self.robot).by_row, **self.bound}
        return {f"{name} of {self.title}": x.shape[:-1] for name, x in by_row.items() if x.ndim > 1}

    def follow(self, robot: Mechanics) -> None:
        """Take a robot's mocap poses."""
        if self.has_mocap:
            self.robot = calls.with_setting(
                self.robot, "mocap", calls.settings(robot).part("mocap")
            )

    def at_rows(
        self, robot: Mechanics, given: Callable[[str], Array], lead: Shape, rows: tuple[Any, ...]
    ) -> list[Array]:
        """The results at some states of these rollouts. `robot` has the settings of each."""
        own = calls.of_row(self.robot, lead, rows)
        if self.has_mocap:
            own = calls.with_setting(own, "mocap", calls.settings(robot).part("mocap"))
        bound = {
            name: np.broadcast_to(x, (*lead, x.shape[-1]))[rows] if x.ndim > 1 else x
            for name, x in self.bound.items()
        }
        arguments = (
            bound[x.name] if x.name in bound else given(x.name) for x in self.record.arguments
        )
        results = calls.call(own, self.kernel_name, *arguments)
        pairs = zip(
            results if len(self.record.results) > 1 else [results], self.record.results, strict=True
        )
        return [np.broadcast_to(result, (len(given("q")), *shape)) for result, shape in pairs]


class Feedback(RunFunction):
    """One that gives an input. Where no kernel can call it, it is a function of (t, q, qd)."""

    def __init__(self, robot: Mechanics, function: CompiledFunction, name: str) -> None:
        super().__init__(robot, function, _STATE)
        poses = len(calls.manifest(robot).mocap_bodies), POSE_SIZE
        wanted = poses if name == "mocap" else _shapes(robot)[name]
        results = tuple(shape or (1,) for shape in self.record.results)
        if self.record.returns_tuple or results != (wanted,):
            found = "a tuple" if self.record.returns_tuple else f"shape {self.record.results[0]}"
            raise ValueError(f"{self.title} returns {found}, but {name} must have shape {wanted}")
        self.size = self.record.result_size

    def __call__(self, t: float, q: Array, qd: Array) -> ArrayLike:
        known: Mapping[str, ArrayLike] = {"q": q, "qd": qd, "time": [t], **self.bound}
        if any(x.name not in known for x in self.record.arguments):
            raise ValueError(
                f"{self.title} takes aux, which it is given only in an explicit step of a robot "
                "with its precision, with no Python function for forces or loads"
            )
        arguments = (known[x.name] for x in self.record.arguments)
        result: Array = calls.call(self.robot, self.kernel_name, *arguments)
        return result.reshape(*result.shape[: result.ndim - len(self.record.results[0])], self.size)


def as_input(robot: Mechanics, name: str, given: Any) -> Any:
    """What was given for an input, with a `Feedback` in place of a compiled function."""
    if not isinstance(given, CompiledFunction):
        return given
    if name == "loads":
        raise TypeError(
            "a compiled function cannot give loads. Let one give their efforts as forces: "
            "gravity(q) - gravity(q, loads)"
        )
    return Feedback(robot, given, name)


def as_sensor(robot: Mechanics, function: CompiledFunction) -> RunFunction:
    return RunFunction(robot, function, _shapes(robot))
