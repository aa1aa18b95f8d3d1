"""An implicit step of a swinging cable, against Exudyn on the same mesh.

Both use the generalized-α method with a spectral radius of 0.9, a kept sparse factorisation and
their default tolerances. The time is that of a whole run, divided by its steps. Exudyn has no
batches, so it runs their rows one after another.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

import kinegen as kg
from support.exudyn_cables import ExudynCable
from support.flexible_rigs import hung
from support.peers import assert_close
from timing import THREADS, Result, interleaved, row, statement

GRAVITY = (0, -9.81, 0)
DURATION, STEPS, ROWS = 0.5, 500, 8
#: For 2 m at 3 kg/m. The clamped beam's tip drops 0.3 m, and the rope's 1.2 m.
SECTIONS = {
    "beam": {"bending_stiffness": 400, "axial_stiffness": 1e6},
    "rope": {"bending_stiffness": 1, "axial_stiffness": 1e5},
}
CASES = [(name, elements, False) for name in SECTIONS for elements in (10, 32, 100)]
CASES += [("rope", elements, True) for elements in (10, 32, 100)]
LENGTHS = (10, 100, 1000)


def cable(name: str, elements: int, is_pinned: bool) -> tuple[kg.Model, kg.Robot]:
    model = hung(elements, is_pinned=is_pinned, **SECTIONS[name])
    robot = kg.build(model)
    robot.set_gravity(GRAVITY)
    return model, robot


def per_step(name: str, elements: int, is_pinned: bool, rows: int = 1) -> dict[str, float]:
    model, robot = cable(name, elements, is_pinned)
    peer = ExudynCable(*model._flexible.values(), GRAVITY)
    peer.settings.linearSolver.reuseAnalyzedPattern = True
    ours = np.tile(robot.neutral(), (rows, 1)), None, DURATION, DURATION / STEPS
    expected = peer.simulate(DURATION, STEPS)
    for end in robot.simulate(*ours).q[:, -1]:
        assert_close(end, expected, 1e-7 if is_pinned else 1e-8)  # Exudyn's Newton leaves so much.
    timers = {
        "kinegen": statement("f(*x, progress=False)", f=robot.simulate, x=ours),
        "Exudyn": statement("f(*x)", f=peer.simulate, x=(DURATION, STEPS)),
    }
    times = interleaved(timers, rounds=7)
    return {"kinegen": times["kinegen"] / (rows * STEPS), "Exudyn": times["Exudyn"] / STEPS}


def results() -> Iterator[Result]:
    for name, elements, is_pinned in CASES:
        case = f"{'pinned ' * is_pinned}{name} of {elements} elements"
        yield Result("cable", case, per_step(name, elements, is_pinned), 4)
    for threads, label in THREADS.items():
        kg.set_num_threads(threads)
        yield Result("cable", f"{ROWS} beams of 32, {label}", per_step("beam", 32, False, ROWS), 4)


def lines() -> Iterator[str]:
    """The cost of forward dynamics, once it is seen to undo inverse dynamics."""
    yield "\n" + row("elements", "forward_dynamics, clamped, ns", "pinned, ns")
    yield "|--:|--:|--:|"
    for elements in LENGTHS:
        timers = {}
        for is_pinned in False, True:
            robot = cable("beam", elements, is_pinned)[1]
            q = robot.neutral()
            qd, qdd = np.random.default_rng(0).normal(size=(2, len(q)))
            qd[:2] = qdd[:2] = 0
            state = q, qd, robot.inverse_dynamics(q, qd, qdd)
            assert_close(robot.forward_dynamics(*state), qdd, 1e-9)
            timers[str(is_pinned)] = statement("f(*x)", f=robot.forward_dynamics, x=state)
        yield row(f"{elements:,}", *(f"{time * 1e9:,.0f}" for time in interleaved(timers).values()))
