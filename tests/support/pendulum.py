"""A pendulum whose mass, centre of mass and length are parameters."""

import kinegen as kg


def pendulum(name="pendulum", height=0.0):
    model = kg.Model(name)
    model.add_link("base")
    model.add_link("rod", mass=kg.Parameter("mass", 1.0), com=(0, 0, kg.Parameter("centre", 1.0)))
    model.add_joint("hinge", "revolute", "base", "rod", xyz=(0, 0, height), axis=(0, 1, 0))
    model.add_link("tip")
    model.add_joint("end", "fixed", "rod", "tip", xyz=(0, 0, kg.Parameter("length", 1.0)))
    return model
