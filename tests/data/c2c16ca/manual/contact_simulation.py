import numpy as np

import kinegen as kg

model = kg.Model.from_urdf("examples/robots/hopper.urdf", floating_base=True)
model.add(kg.Shape(kg.GROUND, "plane"))
model.add(kg.Shape("foot", "sphere", 0.03, friction=kg.Parameter("grip", 1.0)))
for joint in model.joints:
    if joint.type != "fixed":
        model.add(kg.Servo(joint.name, kp=2000, kv=50))
model.add(kg.StepOptions(timestep=0.002, method="implicitfast"))
robot = kg.build(model, features=["derivatives"])

q, qd = robot.neutral(), np.zeros(robot.generalized_count)
q[2] += 0.03 - robot.forward_kinematics(q, "foot").translation[2]  # The foot is on the ground.
q, qd = robot.step(q, qd, None, robot.timestep, controls=np.zeros(robot.control_count))

plans = np.random.default_rng(0).normal(0, 0.02, (64, 10, robot.control_count))
run = robot.simulate(
    q,
    qd,
    duration=0.2,
    controls=plans,
    hold=10,  # Each row of a plan lasts 10 steps.
    record_every=10,
    sensors=[kg.SensorMarker("foot", "ContactForce")],
    on_divergence="mark",
)
assert run.q.shape[:2] == (64, 11) and not run.diverged.any()
assert run.sensors["foot.ContactForce"][..., 2].mean() > 0

robot.set_parameters({"grip": np.linspace(1.0, 1.5, 64)})
run = robot.simulate(q, qd, duration=0.2, controls=plans, hold=10)

robot.set_parameters({"grip": 1.0})
A, B = robot.step_derivatives(q, qd, None, robot.timestep, controls=plans[0, 0], by="controls")
