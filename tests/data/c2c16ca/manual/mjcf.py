import kinegen as kg

text = """
<mujoco model="pogo">
  <option timestep="0.004" integrator="implicitfast"/>
  <worldbody>
    <geom name="floor" type="plane" size="5 5 0.1"/>
    <body name="trunk" pos="0 0 0.5">
      <freejoint name="root"/>
      <geom type="box" size="0.1 0.1 0.05"/>
      <body name="leg">
        <joint name="slide" type="slide" range="-0.1 0.1" damping="5"/>
        <geom type="capsule" fromto="0 0 0 0 0 -0.3" size="0.03"/>
        <site name="foot" pos="0 0 -0.33"/>
      </body>
    </body>
  </worldbody>
  <actuator><position name="push" joint="slide" kp="2000" ctrlrange="-0.1 0.1"/></actuator>
  <keyframe><key name="home" qpos="0 0 0.33 1 0 0 0 0"/></keyframe>
</mujoco>"""
robot = kg.build(kg.Model.from_mjcf(text))  # or a path, or a mujoco.MjModel
q = robot.keyframe("home")
assert abs(robot.forward_kinematics(q, "foot").translation[2]) < 1e-12
assert (robot.timestep, robot.control_names) == (0.004, ["push"])

model = kg.Model.from_urdf("examples/robots/hopper.urdf", floating_base=True, friction=True)
model.add(kg.Shape(kg.GROUND, "plane"))
model.add(kg.Shape("foot", "sphere", 0.03))
for joint in model.joints:
    if joint.type != "fixed":
        model.add(kg.JointLimit(joint.name))
        model.add(kg.Servo(joint.name, kp=80, kv=2))
model.add(kg.StepOptions(timestep=0.004, method="implicitfast"))

model = kg.Model.from_mjcf(
    text, variable_friction=True, variable_gains=["push"], variable_inertia=["trunk"]
)
