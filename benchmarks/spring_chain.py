"""Steps of a six-link tree with a spring, in kinegen and in Exudyn: RK4 at 1 ms in both."""

from __future__ import annotations

import contextlib
import sys
import timeit
from collections.abc import Callable, Iterator
from time import process_time

import numpy as np

import kinegen as kg
from timing import Result, interleaved

#: The motion is chaotic: over a longer run, round-off alone parts two trajectories.
STEPS, DT = 1000, 1e-3
AXES = "ZYYXYX"
OFFSET, COM, MASS, INERTIA = (0.3, 0, 0.05), (0.15, 0.01, 0), 1.2, np.diag([0.01, 0.02, 0.025])
ANCHOR, TIP = (0.9, 0.3, 1.0), (0.2, 0, 0)
STIFFNESS, DAMPING, LENGTH = 120.0, 3.0, 0.5
START = np.linspace(0.1, 0.6, 6)


def ours() -> kg.Robot:
    model, parent = kg.Model("spring_chain"), kg.GROUND
    for i, axis in enumerate(AXES):
        link = model.add_link(f"link{i}", mass=MASS, com=COM, inertia=INERTIA)
        direction = np.eye(3)["XYZ".index(axis)]
        model.add_joint(f"joint{i}", "revolute", parent, link, xyz=OFFSET, axis=direction)
        parent = link
    ends = kg.MarkerBodyPosition(kg.GROUND, ANCHOR), kg.MarkerBodyPosition(parent, TIP)
    model.add(kg.SpringDamper(*ends, stiffness=STIFFNESS, damping=DAMPING, reference_length=LENGTH))
    return kg.build(model)


def theirs() -> tuple[Callable[[int], np.ndarray], str]:
    """A function that takes so many steps from the start and returns q, and the build in use.

    Exudyn is at its fastest: minimal coordinates, its AVX2 build without range checks, a solver
    made once, and no files, sensors, step control or accelerations at the end of a step.
    """
    with contextlib.redirect_stdout(None):
        import exudyn as exu
        import exudyn.itemInterface as items

    container = exu.SystemContainer()
    mbs = container.AddSystem()
    node = mbs.AddNode(items.NodeGenericODE2("", [0] * 6, START, [0] * 6, 6))
    tree = items.ObjectKinematicTree(
        nodeNumber=node,
        gravity=[0, 0, -9.80665],
        jointTypes=[getattr(exu.JointType, f"Revolute{axis}") for axis in AXES],
        linkParents=list(range(-1, 5)),
        jointHTs=[kg.Pose(OFFSET).matrix] * 6,
        linkInertiasCOM=exu.Matrix3DList([INERTIA] * 6),
        linkCOMs=exu.Vector3DList([np.array(COM)] * 6),
        linkMasses=[MASS] * 6,
    )
    ends = [
        mbs.AddMarker(items.MarkerBodyPosition("", mbs.AddObject(items.ObjectGround()), ANCHOR)),
        mbs.AddMarker(items.MarkerKinematicTreeRigid("", mbs.AddObject(tree), 5, TIP)),
    ]
    mbs.AddObject(items.ObjectConnectorSpringDamper("", ends, LENGTH, STIFFNESS, DAMPING))
    mbs.Assemble()
    settings, solver = exu.SimulationSettings(), exu.MainSolverExplicit()
    settings.solution.file.write = settings.solution.sensors.active = False
    time = settings.timeIntegration
    time.solverType, time.automaticStepSize = exu.DynamicSolverType.RK44, False
    time.explicit.computeEndOfStepAccelerations = time.explicit.useLieGroupIntegration = False

    def solve(steps: int, _keep_alive: object = container) -> np.ndarray:
        time.numberOfSteps, time.endTime = steps, steps * DT
        solver.SolveSystem(mbs, settings)
        return mbs.systemData.GetODE2Coordinates()

    return solve, "fast" if "exudyn.exudynCPPfast" in sys.modules else "default"


def difference(robot: kg.Robot, solve: Callable[[int], np.ndarray]) -> float:
    """The largest between the two trajectories, in radians, at ten times."""
    run = robot.simulate(START, None, STEPS * DT, DT, method="rk4")
    steps = range(STEPS // 10, STEPS + 1, STEPS // 10)
    return max(np.abs(solve(step) - run.q[step]).max() for step in steps)


def results() -> Iterator[Result]:
    robot, (solve, build) = ours(), theirs()
    if not (error := difference(robot, solve)) < 1e-9:
        raise RuntimeError(f"the trajectories differ by {error:.1e} rad")
    runs = {
        "kinegen": lambda: robot.simulate(START, None, STEPS * DT, DT, method="rk4"),
        "Exudyn": lambda: solve(STEPS),
    }
    # Both use one thread. A run outlasts a time slice, so a clock on the wall would count waiting.
    timers = {name: timeit.Timer(run, timer=process_time).timeit for name, run in runs.items()}
    times = {name: time / STEPS for name, time in interleaved(timers, seconds=0.03).items()}
    remark = f"Exudyn's {build} build; trajectories agree to {error:.0e} rad"
    yield Result("6-link chain", "RK4 step with a spring", times, 20, remark)
