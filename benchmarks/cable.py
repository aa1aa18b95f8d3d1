"""An implicit step of a swinging cable, against Exudyn on the same mesh.

Both use the generalized-α method with a spectral radius of 0.9, a kept sparse factorisation and
their default tolerances. The time is that of a whole run, divided by its steps.
"""

from __future__ import annotations

from collections.abc import Iterator

import kinegen as kg
from support.exudyn_cables import ExudynCable
from support.peers import assert_close
from timing import Result, interleaved, statement

GRAVITY = (0, -9.81, 0)
DURATION, STEPS = 0.5, 500
#: Bending and axial stiffness, for 2 m at 3 kg/m. The beam's tip drops 0.3 m, and the rope's 1.2 m.
CABLES = {"beam": (400, 1e6), "rope": (1, 1e5)}
CASES = (("beam", 10), ("beam", 32), ("beam", 100), ("rope", 32))


def results() -> Iterator[Result]:
    for name, elements in CASES:
        cable = kg.Cable2D(
            name,
            start=(0, 0),
            end=(2, 0),
            elements=elements,
            mass_per_length=3,
            bending_stiffness=CABLES[name][0],
            axial_stiffness=CABLES[name][1],
            clamp_start=True,
        )
        model = kg.Model(name)
        model.add(cable)
        robot, peer = kg.build(model), ExudynCable(cable, GRAVITY)
        robot.set_gravity(GRAVITY)
        peer.settings.linearSolver.reuseAnalyzedPattern = True
        ours = robot.neutral(), None, DURATION, DURATION / STEPS
        assert_close(robot.simulate(*ours).q[-1], peer.simulate(DURATION, STEPS), 1e-8)
        timers = {
            "kinegen": statement("f(*x, progress=False)", f=robot.simulate, x=ours),
            "Exudyn": statement("f(*x)", f=peer.simulate, x=(DURATION, STEPS)),
        }
        times = {who: time / STEPS for who, time in interleaved(timers, rounds=7).items()}
        target = 1 if elements == 32 else None
        yield Result("cable", f"{name} of {elements} elements", times, target)
