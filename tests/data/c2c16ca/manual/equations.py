import sympy as sp

import kinegen as kg

m1, m2, l1, l2 = (kg.Parameter(name, 1.0) for name in ("m1", "m2", "l1", "l2"))
model = kg.Model("double_pendulum")
model.add_link("upper", mass=m1, com=(l1, 0, 0))
model.add_link("lower", mass=m2, com=(l2, 0, 0))
model.add_joint("shoulder", "revolute", kg.GROUND, "upper", axis=(0, 0, 1))
model.add_joint("elbow", "revolute", "upper", "lower", xyz=(l1, 0, 0), axis=(0, 0, 1))

equations = kg.equations(model, gravity=(0, -sp.Symbol("g"), 0))
equations.mass_matrix[0, 1]  # l1*l2*m2*cos(q2) + l2**2*m2
equations.gravity[1]  # g*l2*m2*cos(q1 + q2)
