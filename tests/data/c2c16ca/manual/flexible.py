import kinegen as kg

model = kg.Model("cantilever")
section = {"mass_per_length": 3, "bending_stiffness": 400, "axial_stiffness": 1e6}
beam = model.add(
    kg.Cable2D("beam", start=(0, 0), end=(2, 0), elements=8, clamp_start=True, **section)
)
model.add(kg.MarkerNodePosition(beam.node(8), name="tip"))

robot = kg.build(model)
q = robot.static_equilibrium(robot.neutral(), loads=[kg.Force("tip", (0, -300, 0))])
print(robot.marker("tip", q).position, robot.eigenfrequencies(robot.neutral(), count=3))

model = kg.Model("flexible_arm")
boom = kg.ModalLink.beam("boom", length=1.2, mass_per_length=0.8, bending_stiffness=60, modes=4)
model.add(boom)
model.add_joint("shoulder", "revolute", kg.GROUND, "boom", axis=(0, 0, 1))
flange = model.add(kg.MarkerSuperElementRigid("boom", boom.nodes_at(x=1.2), name="flange"))
model.add_link("hand", mass=0.5, com=(0.05, 0, 0), inertia=(1e-3, 1e-3, 1e-3))
model.add_joint("wrist", "revolute", flange, "hand", axis=(0, 1, 0))

robot = kg.build(model)
amplitudes = robot.neutral()[robot.position_slice("boom.modes")]
