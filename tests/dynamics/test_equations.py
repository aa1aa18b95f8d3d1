"""Readable equations, against the textbook, `sympy.physics.mechanics` and the reference."""

import numpy as np
import pytest
import sympy as sp
from sympy.physics import mechanics

import kinegen as kg
from kinegen.cli import main
from kinegen.reference.mechanics import Reference
from support import rigs
from support.peers import GO2, assert_close
from support.project import ARM

g = sp.Symbol("g")


@pytest.fixture(scope="module")
def pendulum():
    m1, m2, l1, l2 = (kg.Parameter(name, 1) for name in ("m1", "m2", "l1", "l2"))
    model = kg.Model("pendulum")
    model.add_link("upper", mass=m1, com=(l1, 0, 0))
    model.add_link("lower", mass=m2, com=(l2, 0, 0))
    model.add_joint("shoulder", "revolute", kg.GROUND, "upper", axis=rigs.Z)
    model.add_joint("elbow", "revolute", "upper", "lower", xyz=(l1, 0, 0), axis=rigs.Z)
    model.add(kg.MarkerBodyPosition("lower", (1, 0, 0), name="tip"))
    return kg.equations(model, gravity=(0, -g, 0))


def test_a_double_pendulum_reads_like_the_textbook(pendulum):
    lines = str(pendulum).splitlines()
    assert "M[1,1] = l1**2*m1 + l1**2*m2 + 2*l1*l2*m2*cos(q2) + l2**2*m2" in lines
    assert "c[2] = l1*l2*m2*qd1**2*sin(q2)" in lines
    assert "g[2] = g*l2*m2*cos(q1 + q2)" in lines
    assert "p(tip)[1] = l1*cos(q1) + cos(q1 + q2)" in lines
    assert r"l_{1} l_{2} m_{2} \dot{q}_{1}^{2} \sin{\left(q_{2} \right)}" in pendulum._repr_latex_()


def test_a_double_pendulum_matches_lagrange(pendulum):
    m1, m2, l1, l2 = map(pendulum.parameters.get, ("m1", "m2", "l1", "l2"))
    q, t = mechanics.dynamicsymbols("a b"), mechanics.dynamicsymbols._t
    world, point = mechanics.ReferenceFrame("N"), mechanics.Point("O")
    point.set_vel(world, 0)
    lagrangian, origin = 0, point
    for mass, length, angle in (m1, l1, q[0]), (m2, l2, q[0] + q[1]):
        point = point.locatenew("P", length * (sp.cos(angle) * world.x + sp.sin(angle) * world.y))
        lagrangian += mechanics.Particle("p", point, mass).kinetic_energy(world)
        lagrangian -= mass * g * point.pos_from(origin).dot(world.y)
    method = mechanics.LagrangesMethod(lagrangian, q)
    method.form_lagranges_equations()
    ours = dict(zip([*(x.diff(t) for x in q), *q], [*pendulum.qd, *pendulum.q], strict=True))
    theirs = method.mass_matrix.row_join(-method.forcing).xreplace(ours)
    assert sp.simplify(theirs - pendulum.mass_matrix.row_join(pendulum.bias)).is_zero_matrix


def evaluated(equations, matrices, q, qd, parameters):
    values = dict(zip([*equations.q, *equations.qd], map(sp.Float, [*q, *qd]), strict=True))
    values |= {equations.parameters[name]: sp.Float(x) for name, x in parameters.items()}
    values |= dict(zip(equations.aux, map(sp.Float, (0.5, 1.0)), strict=False))
    for symbol, value in equations.assignments:
        values[symbol] = sp.Float(value.xreplace(values))
    return [np.array(matrix.xreplace(values), dtype=float) for matrix in matrices]


@pytest.mark.parametrize(
    "make, is_staged",
    [
        (lambda: kg.Model.from_urdf(ARM), False),
        (rigs.four_bar, False),
        (lambda: rigs.everything(friction=True), True),
        (lambda: kg.Model.from_urdf(GO2, floating_base=True), True),
    ],
)
def test_equations_evaluate_to_the_reference(make, is_staged, rng):
    equations, reference = kg.equations(make()), Reference(make())
    assert bool(equations.assignments) == is_staged
    dq, qd = rng.normal(size=(2, reference.dof))
    q = reference.integrate(np.array(reference.layout.neutral), dq)
    name = next(name for name, J in equations.jacobians.items() if J.rows == 6)
    matrices = (
        equations.mass_matrix,
        equations.bias,
        equations.positions[name],
        equations.jacobians[name],
    )
    M, bias, position, J = evaluated(equations, matrices, q, qd, reference.parameters)
    assert_close(M, reference.mass_matrix(q))
    assert_close(bias[:, 0], reference.inverse_dynamics(q, qd, 0 * qd))
    assert_close(position[:, 0], reference.forward_kinematics(q, name)[:3, 3])
    assert_close(J, reference.jacobian(q, name))


def test_a_model_past_the_limit_is_refused():
    with pytest.raises(kg.ModelError, match="limited to 6000"):
        kg.equations(kg.Model.from_dh([kg.DHRow(a=1, mass=1)] * 120))


def test_names_stay_text_in_latex():
    model = kg.Model()
    model.add_link(r"\input{x}$%", mass=kg.Parameter(r"\end{aligned}", 1))
    model.add_joint("a_b\n", "prismatic", kg.GROUND, r"\input{x}$%")
    latex = kg.equations(model).latex()
    assert r"\input" not in latex and latex.count(r"\end") == 1
    assert r"{\backslash}\text{input}{\{}\text{x}{\}}{\$}{\%}" in latex


def test_the_command_prints_text_or_latex(capsys):
    assert main(["equations", str(ARM)]) == 0
    assert "p(tool)[3] = -0.4*sin(q2) - 0.3*sin(q2 + q3) + 0.3" in capsys.readouterr().out
    assert main(["equations", str(ARM), "--latex"]) == 0
    assert capsys.readouterr().out.startswith(r"\begin{aligned}")
