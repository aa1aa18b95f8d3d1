"""Force laws and springs where their ends coincide, and their energy, against closed forms."""

import os
import subprocess
import sys

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from scipy import special

import kinegen as kg
from kinegen.reference.mechanics import Reference

pytestmark = pytest.mark.usefixtures("unoptimised")
LENGTH, RATE = sp.symbols("length rate")
MASS, K, B = 2.0, 50.0, 3.0
STIFFNESS = kg.Parameter("stiffness", K)
#: Each has the stiffness K and the damping B at zero length.
TETHERS = [
    lambda *ends: kg.SpringDamper(*ends, stiffness=K, damping=B),
    lambda *ends: kg.SpringDamper(*ends, stiffness=K, damping=B, reference_length=0.2, force=1),
    lambda *ends: kg.ForceLaw(*ends, STIFFNESS * LENGTH + 300 * LENGTH**3 + B * RATE),
    lambda *ends: kg.ForceLaw(*ends, K * sp.tanh(LENGTH) + 7 * LENGTH**1.5 + B * sp.sin(RATE)),
    lambda *ends: kg.ForceLaw(*ends, sp.Piecewise((K * LENGTH + B * RATE, LENGTH > 0), (0, True))),
    lambda *ends: kg.ForceLaw(*ends, sp.Max(0, 4 + K * LENGTH + B * RATE + RATE * sp.Abs(RATE))),
]


def beads():
    model = kg.Model("beads", gravity=(0, 0, 0))
    anchor = model.add(kg.MarkerBodyPosition(kg.GROUND))
    for n, tether in enumerate(TETHERS):
        model.add(kg.PointMass(f"bead{n}", MASS))
        model.add(tether(anchor, kg.MarkerNodePosition(f"bead{n}")))
    return model


def test_tethers_have_their_stiffness_and_damping_at_zero_length():
    robot, rest = kg.build(beads()), np.zeros(3 * len(TETHERS))
    by_q, by_qd, _ = robot.forward_dynamics_derivatives(rest, rest, rest)
    assert_allclose(robot.forward_dynamics(rest, rest, rest), 0)
    assert_allclose(by_q, -K / MASS * np.eye(len(rest)), atol=1e-12)
    assert_allclose(by_qd, -B / MASS * np.eye(len(rest)), atol=1e-12)


def test_the_force_at_zero_length_is_the_mean_of_those_before_and_after(rng):
    robot = kg.build(beads())
    qd = rng.normal(size=robot.generalized_count)
    before, at, after = (robot.passive_forces(time * qd, qd) for time in (-1e-12, 0, 1e-12))
    assert_allclose(at, (before + after) / 2, atol=1e-9)
    assert_allclose(at, Reference(beads()).passive_forces(0 * qd, qd))


def test_gradients_at_zero_length():
    jax = pytest.importorskip("jax")
    robot, rest = (
        kg.for_jax(kg.build(beads())),
        np.zeros(3 * len(TETHERS)),
    )
    with jax.enable_x64():
        total = jax.grad(lambda q, qd: robot.forward_dynamics(q, qd, rest).sum(), (0, 1))
        by_q, by_qd = total(rest, rest)
    assert_allclose(by_q, -K / MASS)
    assert_allclose(by_qd, -B / MASS)


def test_a_tether_on_a_slide_whose_ends_meet_up_to_round_off():
    model = kg.Model("slide", gravity=(0, 0, 0))
    model.add_link("ram", mass=MASS)
    model.add_joint("slide", "prismatic", kg.GROUND, "ram", xyz=(0.1, 0.2, 0.7))
    anchor = kg.MarkerBodyPosition(kg.GROUND, (0.1, 0.3, 0.7))
    model.add(kg.ForceLaw(anchor, kg.MarkerBodyPosition("ram", (0, 0.1, 0)), K * LENGTH + B * RATE))
    robot = kg.build(model)
    assert_allclose(robot.passive_forces([0], [0.5]), -0.5 * B)
    assert_allclose(robot.eigenfrequencies([0]), np.sqrt(K / MASS) / (2 * np.pi))
    run = robot.simulate([0], [0.5], 1, dt=1e-3, method="implicit")
    decay = B / MASS / 2
    omega = np.sqrt(K / MASS - decay**2)
    expected = 0.5 / omega * np.exp(-decay * run.t) * np.sin(omega * run.t)
    assert_allclose(run.q[:, 0], expected, atol=2e-6)


def positive(x):
    return np.maximum(x, 0)


def staircase(x):
    return np.floor(x) * (x - (np.floor(x) + 1) / 2)


GAP, WIDTH, POWER = kg.Parameter("gap", 0.3), kg.Parameter("width", 0.02), kg.Parameter("n", 1.5)
TABLE = [(n, (n / 4 < LENGTH) & ((n + 1) / 4 >= LENGTH)) for n in range(6)]
#: A tension, and its integral from zero or, for the last two, from ±1.
LAWS = [
    (2 * LENGTH + RATE / sp.Abs(RATE), lambda x: x**2),
    (
        sp.Piecewise((2e3 * (LENGTH - 0.6) + 5 * RATE, LENGTH > 0.6), (0, True)),
        lambda x: 1e3 * positive(x - 0.6) ** 2,
    ),
    (sp.Max(LENGTH - GAP, 0) ** 1.5 * (1 + RATE), lambda x: positive(x - 0.3) ** 2.5 / 2.5),
    (sp.Max(LENGTH - GAP, 0) ** POWER, lambda x: positive(x - 0.3) ** 2.5 / 2.5),
    (sp.sign(LENGTH) * sp.sqrt(sp.Abs(LENGTH)) + 1, lambda x: abs(x) ** 1.5 / 1.5 + x),
    (sp.Heaviside(LENGTH - GAP), lambda x: positive(x - 0.3)),
    (LENGTH ** kg.Parameter("odd", 3), lambda x: x**4 / 4),
    (sp.tanh(LENGTH / WIDTH), lambda x: 0.02 * (np.logaddexp(50 * x, -50 * x) - np.log(2))),
    (sp.sin(50 * LENGTH + 1), lambda x: (np.cos(1) - np.cos(50 * x + 1)) / 50),
    (
        sp.Piecewise(*TABLE, (0, True)),
        lambda x: staircase(4 * np.clip(x, 0, 1.5)) / 4,
    ),
    (
        sp.exp(-(((LENGTH - GAP) / 1e-3) ** 2)),
        lambda x: np.sqrt(np.pi) / 2e3 * (special.erf((x - 0.3) / 1e-3) + 1),
    ),
    (
        sp.Min(LENGTH**3, 8),
        lambda x: np.minimum(x, 2) ** 4 / 4 + 8 * positive(x - 2),
    ),
    (sp.floor(LENGTH), staircase),
    (LENGTH * (1 - 1 / sp.sqrt(1 + LENGTH**2)), lambda x: x**2 / 2 - np.sqrt(1 + x**2) + 1),
    (sp.sin(LENGTH) / LENGTH, lambda x: special.sici(x)[0] - special.sici(np.sign(x))[0]),
    (1 / LENGTH**2, lambda x: np.sign(x) - 1 / x),
]


def sliders():
    model = kg.Model("sliders", gravity=(0, 0, 0))
    ground = model.add(kg.MarkerNodeCoordinate(kg.GROUND))
    for n, (tension, _) in enumerate(LAWS):
        model.add_joint(f"slide{n}", "prismatic", kg.GROUND, model.add_link(f"ram{n}", mass=1))
        model.add(kg.ForceLaw(ground, kg.MarkerNodeCoordinate(f"slide{n}"), tension))
    return model


def energy(q):
    return sum(integral(x) for (_, integral), x in zip(LAWS, q.T, strict=True))


def test_the_energy_is_the_integral_of_the_tension_at_rest(rng):
    q = rng.uniform(-4, 4, (40, len(LAWS))) * 10.0 ** rng.integers(-2, 1, (40, 1))
    q[0, :-2], q[1:8, -3] = 0, 10.0 ** -np.arange(3, 10)
    robot, reference = kg.build(sliders()), Reference(sliders())
    assert_allclose(robot.potential_energy(q), energy(q), rtol=1e-12, atol=1e-11)
    for x in q[-2:]:
        assert reference.potential_energy(x) == pytest.approx(energy(x), rel=1e-12)


def test_the_energy_in_float32(rng):
    q = rng.uniform(0.5, 2, (8, len(LAWS))).astype(np.float32)
    robot = kg.build(sliders(), float32=True)
    assert_allclose(robot.potential_energy(q), energy(q.astype(float)), rtol=1e-5)


def test_the_gradient_of_the_energy(rng):
    jax = pytest.importorskip("jax")
    robot, q = kg.build(sliders()), rng.uniform(0.4, 2, len(LAWS))
    with jax.enable_x64():
        by_q, by_name = jax.grad(
            lambda q, p: kg.for_jax(robot).potential_energy(q, parameters=p), (0, 1)
        )(q, {"gap": 0.3, "n": 1.5})
    assert_allclose(by_q, -robot.passive_forces(q, 1e-30 + 0 * q) - np.eye(len(q))[0], atol=1e-12)
    depth = q - 0.3
    assert by_name["gap"] == pytest.approx(-(depth[2] ** 1.5) - depth[3] ** 1.5 - 1, rel=1e-7)
    assert by_name["n"] == pytest.approx(depth[3] ** 2.5 * (np.log(depth[3]) - 0.4) / 2.5)


def test_the_energys_program_does_not_follow_pythons_hashes(tmp_path):
    script = """
import sys, sympy as sp, kinegen as kg
x, model = sp.Symbol("length"), kg.Model("steps")
model.add(kg.PointMass("bob", 1))
law = sp.Piecewise(*((n, (n / 4 < x) & (x <= (n + 1) / 4)) for n in range(6)), (0, True))
model.add(kg.ForceLaw(kg.MarkerNodeCoordinate(kg.GROUND), kg.MarkerNodeCoordinate("bob"), law))
kg.export(model, sys.argv[1], functions=["potential_energy"])
"""
    sources = set()
    for seed in "01":
        variables = os.environ | {"PYTHONHASHSEED": seed}
        subprocess.run([sys.executable, "-c", script, tmp_path / seed], env=variables, check=True)
        sources.add((tmp_path / seed / "src/potential_energy.c").read_text())
    assert len(sources) == 1
