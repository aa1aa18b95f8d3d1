import kinegen as kg

robot = kg.build("examples/spring_arm.py")
run = robot.simulate(
    robot.neutral(),
    None,  # at rest
    duration=2,
    dt=1e-3,
    loads=[kg.Force("tip", (0, 0, -5))],
    sensors=[kg.SensorMarker("tip", "Position", name="tip")],
)
run.t, run.q, run.qd, run.sensors["tip"]

from scipy.integrate import solve_ivp

solution = solve_ivp(robot.right_hand_side(), (0, 2), [*run.q[0], *run.qd[0]], rtol=1e-9)

robot.draw(run.q[-1], "arm.png", show_basis=True, show_names=True)
robot.animate(run, "arm.gif", fps=25, speed=0.5)
run.plot("run.png")  # a panel for q, for qd and for each sensor
