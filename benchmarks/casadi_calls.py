"""One call from C, against the C that CasADi generates for adam's forward dynamics."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator
from xml.etree import ElementTree

import casadi
import numpy as np
from adam.casadi import KinDynComputations

import kinegen as kg
from c_calls import kinegen_timer
from native import BUILD, library, repeated
from subjects import Subject
from support.peers import assert_close
from timing import Result, interleaved

_DRIVER = """
void repeat(int unused, long count, const double *x, double *out)
{
    static double work[%d];
    const double *inputs[8] = {x};
    double *outputs[8] = {out};
    int (*volatile call)(const double **, double **, casadi_int *, double *, int) = dynamics;
    for (long i = 0; i < count; ++i) call(inputs, outputs, 0, work, 0);
}
"""
_LINEAR_FIRST = [3, 4, 5, 0, 1, 2]


def adam_model(subject: Subject) -> KinDynComputations:
    """adam needs every joint to state its origin, and talks of each tag that it does not know."""
    urdf = ElementTree.parse(subject.path)
    for joint in urdf.findall("joint"):
        if joint.find("origin") is None:
            ElementTree.SubElement(joint, "origin", xyz="0 0 0", rpy="0 0 0")
    BUILD.mkdir(parents=True, exist_ok=True)
    urdf.write(path := BUILD / f"{subject.name}.urdf")
    with contextlib.redirect_stderr(io.StringIO()):
        return KinDynComputations(str(path), subject.robot.joint_names)


def results(subject: Subject) -> Iterator[Result]:
    robot, (q, qd, forces) = subject.robot, subject.state
    adam, n = adam_model(subject), robot.joint_count
    H, base, s, s_dot, tau = (
        casadi.SX.sym(name, *shape)
        for name, shape in zip("Hvsdt", [(4, 4), (6,), (n,), (n,), (n,)], strict=True)
    )
    values = [q[-n:], qd[-n:], forces[-n:]]
    if subject.floating:  # adam takes no wrench on the base.
        result, inputs = (
            adam.aba_fun()(H, s, base, s_dot, tau),
            [s, s_dot, tau, casadi.vec(H), base],
        )
        values += [kg.Pose(q[:3], q[3:7]).matrix.T.ravel(), qd[_LINEAR_FIRST]]
        expected = robot.forward_dynamics(q, qd, np.append(np.zeros(6), forces[6:]))
        expected[:6] = expected[_LINEAR_FIRST]
    else:  # adam's base always floats, so take the joints' block of its equations.
        M, bias = (
            adam.mass_matrix_fun()(np.eye(4), s),
            adam.bias_force_fun()(np.eye(4), s, np.zeros(6), s_dot),
        )
        result, inputs = casadi.ldl_solve(tau - bias[6:], *casadi.ldl(M[6:, 6:])), [s, s_dot, tau]
        expected = robot.forward_dynamics(q, qd, forces)
    function = casadi.Function(
        "dynamics", [casadi.vertcat(*inputs)], [casadi.densify(result)], {"cse": True}
    )
    generator = casadi.CodeGenerator("dynamics")
    generator.add(function)
    source = BUILD / f"casadi_{subject.name}.c"
    source.write_text(generator.dump() + _DRIVER % (function.sz_w() + 1))
    theirs, out = library(["cc", "-O3", "-march=native"], source), np.zeros(len(forces))
    timers = {
        "kinegen": kinegen_timer(subject, forward=True),
        "CasADi": repeated(theirs.repeat, 0, np.concatenate(values), out),
    }
    timers["CasADi"](1)
    assert_close(out, expected, 1e-8)
    yield Result(subject.name, "forward dynamics", interleaved(timers))
