"""An arm that hangs on springs: markers, connectors, a load, a sensor and a picture.

python examples/spring_arm.py [FOLDER] also saves the picture, a plot and a table there.
"""

import sys
from pathlib import Path

import kinegen as kg

model = kg.Model.from_urdf(Path(__file__).parent / "robots/arm.urdf")
mast = model.add(kg.MarkerBodyPosition("turret", xyz=(0, 0, 0.55), name="mast"))
lug = model.add(kg.MarkerBodyPosition("upper_arm", xyz=(0.28, 0, 0), name="lug"))
tip = model.add(kg.MarkerBodyRigid("tool", xyz=(0.05, 0, 0), name="tip"))
anchor = model.add(kg.MarkerBodyPosition(kg.GROUND, xyz=(0.7, 0, 0.75), name="anchor"))
model.add(kg.SpringDamper(mast, lug, stiffness=150, damping=25, reference_length=0.2))
model.add(kg.SpringDamper(anchor, tip, stiffness=60, damping=6, reference_length=0.35))

if __name__ == "__main__":
    robot = kg.build(model)
    run = robot.simulate(
        robot.neutral(),
        None,
        duration=4,
        dt=1e-3,
        loads=[kg.Force("tip", (0, 0, -5))],
        sensors=[kg.SensorMarker("tip", "Position", name="tip")],
    )
    print("after 4 s the tip is at", run.sensors["tip"][-1].round(3), "m")
    rest = robot.static_equilibrium(run.q[-1], [kg.Force("tip", (0, 0, -5))])
    assert abs(robot.marker("tip", rest).position - run.sensors["tip"][-1]).max() < 2e-3
    if len(sys.argv) > 1:
        folder = Path(sys.argv[1])
        robot.draw(run.q[-1], folder / "drawing.png", show_basis=True, show_names=True)
        run.plot(folder / "spring_arm.png")
        run.save(folder / "spring_arm.csv")
