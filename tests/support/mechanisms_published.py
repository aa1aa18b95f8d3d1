"""Mechanisms whose motion is published."""

import numpy as np

import kinegen as kg

# Andrews' squeezer is the problem "andrews" of the Test Set for IVP Solvers, after Hairer and
# Wanner. These are its angles at the start, and its reference solution after 0.03 s.
SQUEEZER_START = np.array([
    -0.06171389001427645, 0, 0.4552798191630704, 0.2226683901658859,
    0.4873649795438426, -0.2226683901658859, 1.2305474445498212,
])  # fmt: skip
SQUEEZER_END = np.array([
    15.81077119629904, -15.75637105984298, 0.04082224013073101, -0.5347301163226948,
    0.5244099658805304, 0.5347301163226948, 1.048080741042263,
])  # fmt: skip
SQUEEZER_DURATION = 0.03
SQUEEZER_MOTOR = np.array([0.033, 0, 0, 0, 0, 0, 0])


def andrews_squeezer():
    """Seven bodies in a plane, with three loops and a spring."""
    A, B, C = (-0.06934, -0.00227, 0), (-0.03635, 0.03273, 0), (0.014, 0.072, 0)
    bodies = [  # The parent, the pivot's place on it, mass, centre of mass and inertia.
        (kg.GROUND, (0, 0, 0), 0.04325, (0.00092, 0, 0), 2.194e-6),
        ("body1", (0.007, 0, 0), 0.00365, (-0.0115, 0, 0), 4.41e-7),
        (kg.GROUND, B, 0.02373, (0.01043, -0.01874, 0), 5.255e-6),
        ("body5", (0.04, 0, 0), 0.00706, (0, -0.00579, 0), 5.667e-7),
        (kg.GROUND, A, 0.0705, (0.02308, 0.00916, 0), 1.169e-5),
        ("body7", (0, -0.04, 0), 0.00706, (0.00579, 0, 0), 5.667e-7),
        (kg.GROUND, A, 0.05498, (-0.00449, -0.01228, 0), 1.912e-5),
    ]
    model = kg.Model("squeezer")
    for i, (parent, place, mass, com, inertia) in enumerate(bodies, start=1):
        model.add_link(f"body{i}", mass=mass, com=com, inertia=[inertia] * 3)
        model.add_joint(f"pivot{i}", "continuous", parent, f"body{i}", xyz=place, axis=(0, 0, 1))
    hub = model.add(kg.MarkerBodyPosition("body2", xyz=(-0.028, 0, 0)))
    for body, end in ("body3", (0, -0.035, 0)), ("body4", (0, -0.02, 0)), ("body6", (0.02, 0, 0)):
        model.add(kg.JointSpherical(kg.MarkerBodyPosition(body, xyz=end), hub, axes=[1, 1, 0]))
    hook = kg.MarkerBodyPosition("body3", xyz=(0.02, -0.018, 0))
    anchor = kg.MarkerBodyPosition(kg.GROUND, xyz=C)
    model.add(kg.SpringDamper(hook, anchor, stiffness=4530, reference_length=0.07785))
    return model
