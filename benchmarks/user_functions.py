"""A user's function and its Jacobians, against the C that CasADi generates for the same function.

CasADi gets the robot from `kg.for_casadi`, so it starts from our own operations. It gives the value
and the Jacobians in one call, and only the entries that are not structurally zero.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import casadi as ca
import numpy as np
import sympy as sp

import kinegen as kg
from kinegen.build import extension, toolchain
from kinegen_runtime.mechanism import calls
from native import BUILD, library, locked, repeated
from support.peers import G1, PANDA, assert_close
from timing import Result, Timer, interleaved, row, statement

ROWS = 4096
#: The path, whether the base floats, and three links.
ROBOTS = {
    "Panda": (PANDA, False, ["panda_link4", "panda_link6", "panda_hand"]),
    "G1": (G1, True, ["left_rubber_hand", "right_rubber_hand", "left_ankle_roll_link"]),
}

_OURS = """#include "robot.h"
__attribute__((visibility("default"))) void repeat(int jacobians, long count, double *x, double *y)
{
    static double scratch[ROBOT_SCRATCH_COUNT + 1];
    robot_context own = robot_default_context(), *context = ROBOT_SCRATCH_COUNT ? &own : NULL;
    own.scratch = scratch;
    for (long i = 0; i < count; ++i) {
        robot_%(name)s(context, %(inputs)s, y);
        if (jacobians) robot_%(name)s_derivatives(context, %(inputs)s, %(jacobians)s);
    }
}
"""
_THEIRS = """
void repeat(int jacobians, long count, const double *x, double *y)
{
    static double work[%d];
    const double *inputs[8] = {x};
    double *outputs[8] = {y};
    int (*volatile call)(const double **, double **, casadi_int *, double *, int);
    call = jacobians ? both : value;
    for (long i = 0; i < count; ++i) call(inputs, outputs, 0, work, 0);
}
"""


def positions(robot: Any, q: Any, goal: Any, *, links: Sequence[str], stack: Callable) -> Any:
    poses = (robot.forward_kinematics(q, link) for link in links)
    return stack(*(getattr(pose, "matrix", pose)[:3, 3] for pose in poses)) - goal


def torque(robot: Any, q: Any, qd: Any, goal: Any) -> Any:
    return robot.inverse_dynamics(q, qd, 100 * robot.difference(q, goal) - 20 * qd)


class Job:
    """One function of one robot, at one state."""

    def __init__(self, robot: str, name: str, link_count: int = 3) -> None:
        path, floating, links = ROBOTS[robot]
        self.model = kg.Model.from_urdf(path, floating_base=floating, friction=False)
        plain, rng, self.name = kg.build(self.model), np.random.default_rng(0), name
        q, qd = plain.random_configuration(rng), rng.normal(size=plain.generalized_count)
        if name == "torque":
            ours = self.in_casadi = torque
            self.arguments = [q, qd, plain.random_configuration(rng)]
        else:
            self.links = links[-link_count:]
            ours = partial(positions, links=self.links, stack=sp.Matrix.vstack)
            self.in_casadi = partial(positions, links=self.links, stack=ca.vertcat)
            self.arguments = [q, rng.normal(size=3 * link_count)]
        self.model.add(kg.Function(ours, name=name, goal=len(self.arguments[-1])))
        self.robot = kg.build(self.model)
        self.function = self.robot.function(name)
        self.results = [self.function(*self.arguments), *self.function.derivatives(*self.arguments)]
        self.folder = BUILD / calls.library(self.robot).source.identity

    def exported(self) -> list[Timer]:
        """Through the export's public functions, with their checks: the value, and both."""
        package, cc = self.folder / "export", toolchain.compiler()
        with locked(package):
            if not package.exists():
                functions = self.name, f"{self.name}_derivatives"
                kg.export(self.model, package, name="robot", functions=functions)
        inputs, outputs = _pointers("x", self.arguments), _pointers("y", self.results)
        parts = {"inputs": ", ".join(inputs), "jacobians": ", ".join(outputs[1:])}
        (driver := self.folder / "driver.c").write_text(_OURS % {"name": self.name, **parts})
        command = [*cc, *extension.kernel_flags(cc, native=True), f"-I{package / 'include'}"]
        ours = library(command, driver, *sorted(package.glob("src/*.c")))
        return self._timers(ours.repeat, _joined(self.results))

    def generated(self) -> list[Timer]:
        """CasADi's C for the same two."""
        robot = kg.for_casadi(self.model)
        q, *rest = inputs = [ca.SX.sym("x", len(x)) for x in self.arguments]
        value, dq = self.in_casadi(robot, *inputs), ca.SX.sym("dq", robot.generalized_count)
        tangent = ca.jacobian(robot.integrate(q, dq), dq)
        tangent = ca.sparsify(ca.substitute(tangent, dq, ca.DM.zeros(dq.shape)))
        jacobians = [ca.jtimes(value, q, tangent), *(ca.jacobian(value, x) for x in rest)]
        entries = ca.vertcat(value, *(J.T.nz[:] for J in jacobians))
        generator, work = ca.CodeGenerator("function"), 1
        for name, out in ("value", value), ("both", entries):
            generator.add(
                function := ca.Function(name, [ca.vertcat(*inputs)], [out], {"cse": True})
            )
            work += function.sz_w()
        (source := self.folder / "casadi.c").write_text(generator.dump() + _THEIRS % work)
        masks = (np.array(ca.DM(J.sparsity(), 1)) > 0 for J in jacobians)
        expected = [self.results[0], *map(np.extract, masks, self.results[1:])]
        return self._timers(
            library(["cc", "-O3", "-march=native"], source).repeat, _joined(expected)
        )

    def batched(self) -> list[Timer]:
        """From Python, for all rows."""
        rows = [np.tile(x, (ROWS, 1)) for x in self.arguments]
        value, by = self.function(*rows), self.function.derivatives(*rows)
        names = {"f": self.function, "rows": rows, "value": value, "by": by}
        first = "f(*rows, out=value)"
        return [statement(x, **names) for x in (first, f"{first}; f.derivatives(*rows, out=by)")]

    def _timers(self, repeat: Any, expected: np.ndarray) -> list[Timer]:
        x, y = _joined(self.arguments), np.zeros(len(expected))
        timers = [repeated(repeat, jacobians, x, y) for jacobians in (0, 1)]
        timers[1](1)
        assert_close(y, expected, 1e-8)
        return timers


def results() -> Iterator[Result]:
    kg.set_num_threads(1)
    titles = {"positions": "three positions", "torque": "computed torque"}
    for robot, name in itertools.product(ROBOTS, titles):
        job = Job(robot, name)
        cases = titles[name], f"{titles[name]} with Jacobians"
        for case, *timers in zip(
            cases, job.exported(), job.batched(), job.generated(), strict=True
        ):
            single, batch, theirs = interleaved(dict(enumerate(timers))).values()
            yield Result(robot, f"{case}, from C", {"kinegen": single, "CasADi": theirs}, 1.5)
            yield Result(robot, f"{case}, a row", {"kinegen": batch / ROWS, "CasADi": theirs}, 5)


def lines() -> Iterator[str]:
    """One link's position and its Jacobian from Python, as a function and by the robot's methods."""
    yield row("robot", "function, ns", "methods, ns", "function's row, ns", "methods' row, ns")
    yield "|---|--:|--:|--:|--:|"
    for robot in ROBOTS:
        job, cells = Job(robot, "positions", link_count=1), []
        for count in 1, ROWS:
            q, goal = (x if count == 1 else np.tile(x, (count, 1)) for x in job.arguments)
            names = {"f": job.function, "robot": job.robot, "q": q, "goal": goal, "x": job.links[0]}
            codes = (
                "f(q, goal); f.derivatives(q, goal)",
                "robot.forward_kinematics(q, x); robot.jacobian(q, x)",
            )
            cells += (
                t / count for t in interleaved({x: statement(x, **names) for x in codes}).values()
            )
        yield row(robot, *(f"{time * 1e9:,.0f}" for time in cells))


def _joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.ravel(array) for array in arrays])


def _pointers(name: str, arrays: Sequence[np.ndarray]) -> list[str]:
    starts = itertools.accumulate((array.size for array in arrays[:-1]), initial=0)
    return [f"{name} + {start}" for start in starts]
