"""Every call that a loop might make, and how much of its time is spent outside generated code.

The manual shows the worst few. `OVERHEADS=all make bench ONLY=overheads` prints every one.
"""

from __future__ import annotations

import ctypes
import inspect
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pinocchio as pin

import kinegen as kg
import native
import timing
from kinegen.build.cache import Cache
from subjects import SUBJECTS, Subject
from timing import interleaved, row, statement

ROWS, SHOWN, SAMPLED_SECONDS = 256, 10, 0.05
#: What a method's required arguments are given, where that is not the variable of their name.
ARGUMENTS = {
    "q0": "q", "q1": "near", "qd0": "qd", "dq": "qd", "qdd": "x", "forces": "x", "target": "tip",
    "targets": "tips", "desired": "goal", "goals": "{tip: goal}", "duration": "dt, dt",
}  # fmt: skip
#: The calls that take more than such arguments, or none that is a batch.
OF_ROWS = [
    "robot.step(q, qd, x, dt, method='semi_implicit_euler')",
    "scene.advance(q, qd, forces=x)",
    "scene.collides(q)",
    "scene.distance(q)",
    "scene.distances(q)",
    "scene.shape_contacts(q, qd)",
    "robot.inverse_dynamics(q, qd, x, [push])",
    "robot.inverse_dynamics(q, qd, x, parameters=masses)",
    "robot.forward_kinematics(q, tips)",
    "robot.forward_kinematics(q, tip, tool=tool)",
    "robot.solve_ik(q, {tip: goal}, limits=limits)",
    "robot.optimize(q, qd, guess, dt, running=effort, max_iterations=1)",
    "effort(x)",
    "effort.derivatives(x)",
    "converter.to_library(q, qd)",
    "converter.from_library(their_q, qd)",
    "kg.Pose(point, turn)",
    "kg.Force(tip, point)",
    "kg.Load(tip, point, point)",
    "goal @ goal",
    "goal.inverse()",
    "goal.error(tool)",
    "goal.error_jacobian(tool)",
    "goal.translation",
    "goal.rotation_xyzw",
]
OF_ONE = [
    "other.set_gravity(point)",
    "other.set_base_frame(tool)",
    "other.set_parameters(masses)",
    "other.set_payload(tip, 0.5, point)",
    "effort.bind(forces=x)",
    "buffer.set(tip, point, point)",
    "buffer.clear()",
    "kg.IkOptions(restarts=0)",
    "robot.link_id(tip)",
    "robot.position_slice(joint)",
    "robot.velocity_slice(joint)",
    "robot.neutral()",
    "robot.fork()",
    "robot.load_buffer()",
    "robot.random_configuration(rng)",
]
#: These are listed above, or called once outside a loop, or need items that the robots lack.
LEFT_OUT = """
    animate draw converter function base_parameters identify right_hand_side keyframe marker_id
    static_equilibrium eigenfrequencies mode_shapes actuator_efforts assemble constraints
    constraint_forces aux_rates shape_contacts advance optimize collides distance distances
"""


class Timing(NamedTuple):
    robot: str
    code: str
    #: For one row.
    seconds: float
    overhead: float
    forward_dynamics: float

    @property
    def line(self) -> str:
        times = (f"{x * 1e9:,.0f}" for x in (self.seconds, self.overhead))
        relative = f"{self.seconds / self.forward_dynamics:.1f}"
        return row(self.robot, f"`{self.code.removeprefix('robot.')}`", *times, relative)


def lines() -> Iterator[str]:
    kg.set_num_threads(1)
    subjects = [(subject, _robot(subject)) for subject in (SUBJECTS[0], SUBJECTS[-1])]
    for lead, title in ((), "one call"), ((ROWS,), f"a row of {ROWS}"):
        found = [x for subject, robot in subjects for x in _timings(subject, robot, lead)]
        found.sort(key=lambda x: -x.overhead / x.forward_dynamics)
        yield row("robot", title, "ns", "overhead, ns", "calls of `forward_dynamics`")
        yield "|---|---|--:|--:|--:|"
        yield from (x.line for x in found[: None if os.environ.get("OVERHEADS") else SHOWN])
        median = np.median([x.overhead for x in found]) * 1e9
        yield f"\nOf {len(found)} cases, the median overhead is {median:,.0f} ns.\n"


def _timings(subject: Subject, robot: kg.Robot, lead: tuple[int, ...]) -> Iterator[Timing]:
    names = _variables(subject, robot, lead)
    sampler = native.library(["cc", "-O2"], native.HERE / "sampler.c")
    sampler.stop.restype = ctypes.c_double
    yardstick = statement("robot.forward_dynamics(q, qd, x)", **names)
    for code in [*_methods(), *OF_ROWS, *([] if lead else OF_ONE)]:
        if robot.floating_base and "set_base_frame" in code:
            continue
        (timer := statement(code, **names))(1)
        if timing.is_rehearsal:
            yield Timing(subject.name, code, 1, 1, 1)
            continue
        times = interleaved({"own": timer, "yardstick": yardstick}, 7, 0.002)
        sampler.start()
        timer(max(1, round(SAMPLED_SECONDS / times["own"])))
        in_kernels = sampler.stop(os.fsencode(Cache.chosen().folder))
        seconds, unit = (time / np.prod(lead) for time in times.values())
        yield Timing(subject.name, code, seconds, seconds * (1 - in_kernels), unit)


def _methods() -> Iterator[str]:
    """Each public method of `Robot` that is not listed, so a new one is timed or raises."""
    listed = {code.partition("(")[0].partition(".")[2] for code in OF_ONE} | {*LEFT_OUT.split()}
    for name, method in inspect.getmembers(kg.Robot, inspect.isroutine):
        if not name.startswith("_") and name not in listed:
            _, *own = inspect.signature(method).parameters.values()
            given = (ARGUMENTS.get(x.name, x.name) for x in own if x.default is x.empty)
            yield f"robot.{name}({', '.join(given)})"


def _robot(subject: Subject) -> kg.Robot:
    """Its tip carries a payload, and may be held."""
    options = {"floating_base": subject.floating, "variable_inertia": [subject.tip]}
    model = kg.Model.from_urdf(subject.path, friction=False, **options)
    model.add(kg.RigidContact(subject.tip, "point"))
    model.add(kg.Function(lambda robot, forces: forces, name="effort"))
    return kg.build(model)


def _scene(subject: Subject) -> kg.Robot:
    """A sphere on its tip is near a floor."""
    model = kg.Model.from_urdf(subject.path, floating_base=subject.floating, friction=False)
    model.add(kg.Shape(subject.tip, "sphere", 0.05))
    model.add(kg.Shape(kg.GROUND, "box", (1, 1, 0.1), (0, 0, -2)))
    return kg.build(model)


def _variables(subject: Subject, robot: kg.Robot, lead: tuple[int, ...]) -> dict[str, Any]:
    rng, tip, nv = np.random.default_rng(0), subject.tip, robot.generalized_count
    qd, x = rng.normal(size=(2, *lead, nv))
    q = robot.integrate((middle := subject.state[0]), 0.01 * x)
    near = robot.integrate(middle, 0.01 * qd).clip(robot.lower_limits, robot.upper_limits)
    goal, free = robot.forward_kinematics(near, tip), [pin.JointModelFreeFlyer()] * subject.floating
    converter = robot.converter(pin.buildModelFromUrdf(str(subject.path), *free))
    return {
        "kg": kg, "rng": rng, "scene": _scene(subject),
        "robot": robot, "other": robot.fork(), "buffer": robot.load_buffer(),
        "q": q, "near": near, "qd": qd, "x": x, "dt": 1e-3, "active": np.ones(1, bool),
        "tip": tip, "tips": list(robot.link_names[-4:]), "joint": robot.joint_names[-1],
        "goal": goal, "tool": kg.Pose((0, 0, 0.1)), "push": kg.Force(tip, (0, 0, -20)),
        "point": goal.translation.copy(), "turn": goal.rotation_xyzw,
        "masses": {next(iter(robot.parameters)): 0.5}, "guess": np.zeros((1, nv)),
        "limits": (robot.lower_limits, robot.upper_limits), "effort": robot.function("effort"),
        "converter": converter, "their_q": converter.to_library(q).q,
    }  # fmt: skip
