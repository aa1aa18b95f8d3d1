"""A user's function and its Jacobians, against the C that CasADi generates for the same function.

CasADi gets the robot from `kg.for_casadi`, so it starts from our own operations. It gives only the
entries that are not structurally zero, of the Jacobians by q and qd. It can give the value too.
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

#: A case's number has a bit for the value, and one for the Jacobians.
PARTS = {1: "value", 2: "Jacobians", 3: "both"}

_OURS = """#include "robot.h"
__attribute__((visibility("default"))) void repeat(int parts, long count, double *x, double *y)
{
    static double scratch[ROBOT_SCRATCH_COUNT + 1];
    robot_context own = robot_default_context(), *context = ROBOT_SCRATCH_COUNT ? &own : NULL;
    own.scratch = scratch;
    for (long i = 0; i < count; ++i) {
        if (parts & 1) robot_%(name)s(context, %(inputs)s, y);
        if (parts & 2) robot_%(name)s_derivatives(context, %(inputs)s, %(jacobians)s);
    }
}
"""
_THEIRS = """
typedef int (*function)(const double **, double **, casadi_int *, double *, int);
static function volatile functions[] = {0, value, Jacobians, both};
static double work[%(work)d];

static inline void run(int parts, long count, long rows, const double *x, double *y)
{
    for (long i = 0; i < count; ++i) {
        for (long row = 0; row < rows; ++row) {
            const double *inputs[8] = {x + row * %(inputs)d};
            double *outputs[8] = {y + row * %(outputs)d};
            functions[parts](inputs, outputs, 0, work, 0);
        }
    }
}
void repeat(int parts, long count, const double *x, double *y) { run(parts, count, 1, x, y); }
void batch(int parts, long count, const double *x, double *y) { run(parts, count, %(rows)d, x, y); }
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

    def exported(self) -> dict[int, Timer]:
        """Through the export's public functions, with their checks and the Jacobian by the goal."""
        package, cc = self.folder / "export", toolchain.compiler()
        with locked(package):
            if not package.exists():
                kg.export(self.model, package, name="robot", functions=[self.name])
        inputs, outputs = _pointers("x", self.arguments), _pointers("y", self.results)
        parts = {"inputs": ", ".join(inputs), "jacobians": ", ".join(outputs[1:])}
        (driver := self.folder / "driver.c").write_text(_OURS % {"name": self.name, **parts})
        command = [*cc, *extension.kernel_flags(cc, native=True), f"-I{package / 'include'}"]
        ours = library(command, driver, *sorted(package.glob("src/*.c")))
        return _timers(ours.repeat, _joined(self.arguments), _joined(self.results))

    def generated(self) -> tuple[dict[int, Timer], dict[int, Timer]]:
        """CasADi's C, for one call and for all rows."""
        robot = kg.for_casadi(self.model)
        q, *rates, _ = inputs = [ca.SX.sym("x", len(x)) for x in self.arguments]
        value, dq = self.in_casadi(robot, *inputs), ca.SX.sym("dq", robot.generalized_count)
        tangent = ca.jacobian(robot.integrate(q, dq), dq)
        tangent = ca.sparsify(ca.substitute(tangent, dq, ca.DM.zeros(dq.shape)))
        jacobians = [ca.jtimes(value, q, tangent), *(ca.jacobian(value, x) for x in rates)]
        entries = ca.vertcat(*(J.T.nz[:] for J in jacobians))
        generator, work, x = ca.CodeGenerator("function"), 1, ca.vertcat(*inputs)
        for name, out in zip(
            PARTS.values(), (value, entries, ca.vertcat(value, entries)), strict=True
        ):
            function = ca.Function(name, [x], [out], {"cse": True})
            generator.add(function)
            work += function.sz_w()

        masks = (ca.DM(J.sparsity(), 1).full() for J in jacobians)
        given = _joined(self.arguments)
        expected = _joined([self.results[0], *map(np.extract, masks, self.results[1:])])
        sizes = {"work": work, "inputs": len(given), "outputs": len(expected), "rows": ROWS}
        (source := self.folder / "casadi.c").write_text(generator.dump() + _THEIRS % sizes)
        theirs = library(["cc", "-O3", "-march=native"], source)
        rows = np.tile(given, ROWS), np.tile(expected, ROWS)
        return _timers(theirs.repeat, given, expected), _timers(theirs.batch, *rows)

    def batched(self) -> dict[int, Timer]:
        """From Python, with a goal for each row."""
        *rows, goals = (np.tile(x, (ROWS, 1)) for x in self.arguments)
        codes = "f(*rows)", "f.derivatives(*rows)", "f(*rows); f.derivatives(*rows)"
        f = self.function.bind(goal=goals)
        return {n: statement(code, f=f, rows=rows) for n, code in zip(PARTS, codes, strict=True)}


def results() -> Iterator[Result]:
    kg.set_num_threads(1)
    titles = {"positions": "three positions", "torque": "computed torque"}
    for robot, name in itertools.product(ROBOTS, titles):
        job = Job(robot, name)
        ours, theirs = (job.exported(), job.batched()), job.generated()
        for n, part in PARTS.items():
            for k, (how, count, target) in enumerate([("from C", 1, 1.5), ("a row", ROWS, 5)]):
                times = interleaved({"kinegen": ours[k][n], "CasADi": theirs[k][n]}, rounds=15)
                times = {who: time / count for who, time in times.items()}
                yield Result(robot, f"{titles[name]}, {part}; {how}", times, target)


def table(results: list[Result]) -> Iterator[str]:
    columns = "CasADi, ns", "ratio"
    yield row("robot", "function", "from C, ns", *columns, "a row, ns", *columns)
    yield "|---|---|" + "--:|" * 6
    for pair in zip(results[::2], results[1::2], strict=True):
        cells = ((*(f"{t * 1e9:,.0f}" for t in x.times.values()), x.printed_ratio) for x in pair)
        yield row(pair[0].robot, pair[0].case.partition(";")[0], *itertools.chain(*cells))


def lines() -> Iterator[str]:
    """One link's position and its Jacobian from Python: by a function, and by two methods."""
    codes = "f(q); f.derivatives(q)", "robot.forward_kinematics(q, link); robot.jacobian(q, link)"
    yield row("robot", "function, ns", "methods, ns", "function's row, ns", "methods' row, ns")
    yield "|---|--:|--:|--:|--:|"
    for robot in ROBOTS:
        job, times = Job(robot, "positions", link_count=1), []
        q, goal = job.arguments
        names = {"f": job.function.bind(goal=goal), "robot": job.robot, "link": job.links[0]}
        for count, rows in (1, q), (ROWS, np.tile(q, (ROWS, 1))):
            timers = {code: statement(code, q=rows, **names) for code in codes}
            times += (time / count for time in interleaved(timers).values())
        yield row(robot, *(f"{time * 1e9:,.0f}" for time in times))


def _timers(repeat: Any, x: np.ndarray, expected: np.ndarray) -> dict[int, Timer]:
    y = np.zeros(len(expected))
    timers = {parts: repeated(repeat, parts, x, y) for parts in PARTS}
    timers[3](1)
    assert_close(y, expected, 1e-8)
    return timers


def _joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.ravel(array) for array in arrays])


def _pointers(name: str, arrays: Sequence[np.ndarray]) -> list[str]:
    starts = itertools.accumulate((array.size for array in arrays[:-1]), initial=0)
    return [f"{name} + {start}" for start in starts]
