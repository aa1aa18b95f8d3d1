"""`optimize` against Crocoddyl's FDDP, on one thread: with the same guess and tolerance."""

from __future__ import annotations

from collections.abc import Iterator

from kinegen_runtime.package.optimize import TOLERANCE
from support.optimal_control import crocoddyl, go2_jump, panda_reach
from timing import Result, interleaved, statement

PROBLEMS = [("Panda", "reach, 100 knots", panda_reach, 5), ("Go2", "jump, 80 knots", go2_jump, 4)]


def results() -> Iterator[Result]:
    for robot, case, problem, target in PROBLEMS:
        solve, described = problem()
        plan = solve()
        threshold = TOLERANCE * plan.cost
        with crocoddyl(described) as peer:
            theirs = peer(threshold)
            assert plan.converged and theirs["converged"]
            assert abs(plan.cost / theirs["cost"] - 1) < 1e-3

            def by_peer(count: int, threshold: float = threshold) -> float:
                return sum(peer(threshold)["seconds"] for _ in range(count))

            times = interleaved({"kinegen": statement("f()", f=solve), "Crocoddyl": by_peer}, 15)
        counts = {"kinegen": plan.iterations, "Crocoddyl": theirs["iterations"]}
        remark = (
            f"{robot}: the cost {plan.cost:.6g} in {plan.iterations} iterations, and Crocoddyl's "
            f"{theirs['cost']:.6g} in {theirs['iterations']}"
        )
        each = {name: seconds / counts[name] for name, seconds in times.items()}
        yield Result(robot, f"{case}, an iteration", each, target, remark)
        yield Result(robot, f"{case}, the whole solve", times, target, remark)
