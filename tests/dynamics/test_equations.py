"""Readable equations, against the textbook, `sympy.physics.mechanics` and the reference."""

import pickle

import numpy as np
import pytest
import sympy as sp
from sympy.physics import mechanics

import kinegen as kg
from kinegen.cli import main
from kinegen.reference.mechanics import Reference
from kinegen.symbolic import closed_form, terms
from support import rigs
from support.peers import PANDA, assert_close
from support.project import ARM, HOPPER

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
    """By substituting the assignments in order."""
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
        (lambda: kg.Model.from_urdf(HOPPER, floating_base=True), True),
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


def lambdified(equations, matrix, *more):
    symbols = [[*equations.q], [*equations.qd], [*equations.parameters.values(), *more]]
    return sp.lambdify(symbols, matrix, cse=lambda matrix: (equations.assignments, matrix))


def slopes(function, x):
    """By central differences, with a column for each entry of x."""
    steps = 1e-5 * np.eye(len(x))
    return np.column_stack([np.ravel(function(x + h) - function(x - h)) / 2e-5 for h in steps])


@pytest.fixture(scope="module")
def panda():
    """With the mass of a link as a parameter that is named like an intermediate."""
    model = kg.Model.from_urdf(PANDA, lock={"panda_finger_joint1": 0.02})
    model.add_link("load", mass=kg.Parameter("t1", 2), com=(0.1, 0, 0))
    model.add_joint("grip", "fixed", "panda_hand", "load")
    model.add(kg.MarkerBodyPosition("panda_hand_tcp", name="tip"))
    return kg.equations(model), Reference(model)


def test_a_tool_has_a_closed_form_though_the_dynamics_have_none(panda, rng):
    (equations, reference), q = panda, rng.normal(size=7)
    J = sp.lambdify([[*equations.q]], equations.positions["tip"].jacobian(equations.q))
    assert equations.assignments
    assert_close(J(q), reference.jacobian(q, "tip")[3:])


def test_derivatives_go_through_the_intermediates(panda, rng):
    (equations, reference), (q, qd) = panda, rng.normal(size=(2, 7))
    effort, mass = equations.bias[5:6, :], equations.parameters["t1"]
    by_qd = effort.jacobian(equations.qd)
    derivatives = (
        effort.jacobian(equations.q),
        by_qd,
        by_qd.diff(equations.qd[0]),
        effort.diff(mass),
    )
    assert all(isinstance(symbol, sp.Symbol) for symbol, _ in equations.assignments)

    def bias(q=q, qd=qd, mass=(2,)):
        return reference.with_parameters(np.array(mass)).inverse_dynamics(q, qd, 0 * q)[5]

    first = np.eye(7)[0]  # The bias is quadratic in qd, so a long step is exact.
    expected = (
        slopes(bias, q),
        slopes(lambda qd: bias(qd=qd), qd),
        slopes(lambda qd: (bias(qd=qd + first) - bias(qd=qd - first)) / 2, qd),
        slopes(lambda mass: bias(mass=mass), np.array([2.0])),
    )
    assert_close(lambdified(equations, derivatives)(q, qd, [2])[0], expected[0], 1e-7)
    for ours, theirs in zip(
        evaluated(equations, derivatives, q, qd, {"t1": 2}), expected, strict=True
    ):
        assert_close(ours, theirs, 1e-7)


def test_the_intermediates_of_two_models_stay_apart_and_survive_a_pickle(monkeypatch):
    monkeypatch.setattr(closed_form, "_MOST_TERMS", 0)
    for length in 1, 3:
        model = kg.Model.from_dh([kg.DHRow(a=length, mass=1)] * 2)
        equations = pickle.loads(pickle.dumps(kg.equations(model)))
        (position,) = equations.positions.values()
        # Each derivative appends assignments, which a loop that is under way does not visit.
        count = len(equations.assignments)
        assert len([x.diff(equations.q[0]) for _, x in equations.assignments]) == count
        J = lambdified(equations, position.jacobian(equations.q))([0.3, 0.4], [0, 0], [])
        assert_close(J, Reference(model).jacobian(np.array([0.3, 0.4]), *equations.positions)[3:])


@pytest.mark.parametrize("has_intermediates", [False, True])
@pytest.mark.parametrize("name", ["q1", "qd1", "q_1", "qdot1", "t0", "t_1", "time", "lambda"])
def test_a_users_symbol_never_merges_with_ours(name, has_intermediates, monkeypatch):
    if has_intermediates:
        monkeypatch.setattr(closed_form, "_MOST_TERMS", 0)
    time, own = sp.Symbol("time"), sp.Symbol("g" if name == "time" else name)
    for parameter, weight in (name, g), ("k", own):
        model = kg.Model("lever", friction=True)
        model.add_link("lever", mass=1, com=(0.2, 0, 0))
        model.add_joint("pivot", "revolute", kg.GROUND, "lever", axis=(0, 1, 0), damping=3)
        tip = model.add(kg.MarkerBodyPosition("lever", (0.4, 0, 0)))
        model.add(kg.Force(tip, (0, 0, kg.Parameter(parameter, 1) * time)))
        equations = kg.equations(model, gravity=(0, 0, -weight))
        bias = lambdified(equations, equations.bias, weight, time)([1], [2], [5, 7, 11])
        assert bias.item() == pytest.approx((0.4 * 5 * 11 - 0.2 * 7) * np.cos(1) + 3 * 2)
        symbols = [*equations.q, *equations.qd, *equations.parameters.values(), weight, time]
        symbols += dict(equations.assignments)
        looks = terms.latex_names(equations)
        assert len({looks.get(x, sp.latex(x)) for x in symbols}) == len(symbols)
        assert len(set(map(str, symbols))) == len(symbols)


def test_a_parameter_in_gravity_is_the_models_own():
    model, k = kg.Model("slider"), kg.Parameter("k", 2)
    model.add_link("block", mass=k)
    model.add_joint("rail", "prismatic", kg.GROUND, "block", axis=rigs.Z)
    equations = kg.equations(model, gravity=(0, 0, -k))
    assert equations.gravity[0] == equations.parameters["k"] ** 2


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
