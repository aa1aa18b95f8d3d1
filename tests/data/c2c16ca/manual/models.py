model = kg.Model.from_urdf("panda.urdf", lock={"panda_finger_joint1": 0.02})
model = kg.Model.from_urdf(text)  # a string that holds "<" is the URDF itself

model = kg.Model.from_urdf("arm.urdf.xacro", xacro_args={"hand": True})
model = kg.Model.from_urdf("burger.urdf", xacro=True, package_paths=["vendor"])

model = kg.Model("pendulum")
model.add_link("rod", mass=1, com=(0, 0, -0.5), inertia=(0.08, 0.08, 0.001))
model.add_joint("pivot", "spherical", kg.GROUND, "rod", xyz=(0, 0, 1))

rows = [kg.DHRow(a=0.35, d=0.4, mass=4), kg.DHRow(type="prismatic", limits=(0, 0.2), mass=1)]
model = kg.Model.from_dh(rows, name="lift", modified=False)
