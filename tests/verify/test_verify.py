"""`verify` on trees: what it reports, and the faults that it finds."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import kinegen as kg
import kinegen_runtime
from kinegen.build.extension import compile_package
from kinegen.cli import main
from kinegen.verify.kernel_trial import MOST_LANES
from kinegen.verify.subject import RobotSubject
from kinegen.verify.trial import verify_subject
from kinegen_runtime.loader import load_robot
from kinegen_runtime.package.abi import Status
from support.faults import Faulty, corrupt, failures, in_single_calls, on_lanes
from support.project import ARM, HOPPER

HEAVY = kg.Model.from_urdf(ARM.read_text().replace('value="0.25"', 'value="0.250001"'))
FLOATING = kg.Model.from_urdf(HOPPER, floating_base=True)


def test_it_prints_the_worst_error_of_each_function(arm):
    arm.set_gravity((0, 0, 0))
    report = kg.verify(arm, ARM)
    assert report.passed and 0 < report.max_error < 1e-12 and not report.unchecked
    assert re.search(r"^forward_dynamics +\d\.\de-1\d .* ok", str(report), re.MULTILINE)
    assert str(report).endswith(f"passed all {len(report.checks)} checks")
    assert not arm.gravity(arm.neutral()).any()


def test_another_models_robot_fails(arm):
    assert {"model", "mass_matrix"} <= failures(kg.verify(arm, HEAVY))
    assert failures(kg.verify(arm, HOPPER)) == {"model"}


def test_each_corrupted_kernel_is_found(tmp_path, unoptimised, capsys):
    package = kg.generate(FLOATING, tmp_path)
    assert main(["verify", str(ARM), "--package", str(package)]) == 1
    assert "FAILED" in capsys.readouterr().out
    faults = {
        "mass_matrix": "out[0] *= 1.0000001;",
        "gravity": "if (load_count) out[1] = -out[1];",
        "inverse_dynamics": "if (!load_count) out[1] = -out[1];",
        "jacobian_derivative": "if (body == 2) out[0] += 1e-6;",
        "kinetic_energy": "out[0] *= NAN;",
        "center_of_mass": on_lanes("out[0][KG_WIDTH - 1] += 1e-6;"),
        "center_of_mass_jacobian": on_lanes("for (int i = 0; i < 9; ++i) out[i][1] = out[i][0];"),
        "position_rates": in_single_calls("if (q[6] < 0) out[3] = -out[3];"),
        "forward_kinematics_all": in_single_calls("if (q[7] > 1e5) out[3] += 1e-5;"),
    }
    for kernel, fault in faults.items():
        corrupt(package, kernel, fault)
    # The second terms of the series for sin(x / 2) / x and for asin(x) / x.
    series = {"integrate": r"0\.02083\d+", "difference": r"0\.16666\d+"}
    for kernel, coefficient in series.items():
        source = package / f"src/{kernel}.c"
        text, count = re.subn(coefficient, "100.0", source.read_text())
        assert count
        source.write_text(text)
    compile_package(package, native=False)
    failed = failures(kg.verify(load_robot(package), FLOATING))
    assert failed >= {*faults, *series}
    assert not failed & {"model", "jacobian", "coriolis_matrix"}
    assert main(["verify", str(HOPPER), "--floating-base", "--package", str(package)]) == 1


def turn(vector):
    return np.linalg.norm(vector[:3])


@pytest.mark.parametrize(
    ("kernel", "where"),
    [
        ("integrate", lambda at: turn(at.dq) == 0),
        ("integrate", lambda at: 0.5e-3 < turn(at.dq) < 1e-3),
        ("integrate", lambda at: 1e-3 < turn(at.dq) < 2e-3),
        ("difference", lambda at: 0.5e-3 < np.linalg.norm(at.q1[3:7] - at.q0[3:7]) < 1e-3),
        ("difference", lambda at: 0.5e-3 < np.linalg.norm(at.q1[3:7] + at.q0[3:7]) < 1e-3),
        ("step_semi_implicit_euler", lambda at: 0.5e-3 < turn(at.dt * at.qd) < 1e-3),
        ("step_semi_implicit_euler", lambda at: 1e-3 < turn(at.dt * at.qd) < 2e-3),
        ("step_rk4", lambda at: at.q[6] < 0),
        ("forward_dynamics", lambda at: at.q[7] > 1e5),
        ("forward_dynamics", lambda at: at.q[7] > 1e5 and at.row and at.row[0] % 16 == 11),
        *[("mass_matrix", lambda at, i=i: at.row and at.row[0] % 16 == i) for i in range(16)],
    ],
)
def test_a_fault_in_one_branch_or_lane_is_found(hopper, kernel, where):
    report = verify_subject(Faulty(hopper, kernel, where), FLOATING, samples=2)
    assert failures(report) == {kernel}


def test_batches_are_as_wide_as_any_package():
    header = Path(kinegen_runtime.__file__).with_name("c") / "kernel.h"
    assert f"KINEGEN_MOST_LANES = {MOST_LANES} " in header.read_text()


def test_a_kernel_without_a_rule_fails(arm):
    subject = RobotSubject(arm)
    new = replace(subject.manifest.kernels[0], family="new")
    subject.manifest = replace(subject.manifest, kernels=(new,))
    report = verify_subject(subject, kg.Model.from_urdf(ARM))
    assert failures(report) == {"new"} and "no check is declared" in str(report)


@pytest.mark.parametrize(
    "status", [Status.SINGULAR, Status.MASSLESS, Status.NOT_ASSEMBLED, Status.OVERFLOW]
)
def test_a_refusal_without_cause_fails(arm, status):
    def refuse(at):
        raise status.error("it")

    report = verify_subject(Faulty(arm, "forward_dynamics", refuse), kg.Model.from_urdf(ARM))
    assert failures(report) == {"forward_dynamics"} and "refused" in str(report)


def test_a_refusal_with_cause_is_not_counted_as_a_comparison(unoptimised):
    model = kg.Model("ghost")
    model.add_link("wheel")
    model.add_joint("axle", "continuous", kg.GROUND, "wheel")
    report = kg.verify(kg.build(model), model)
    checks = {check.name: check for check in report.checks}
    assert report.passed and report.max_error < 1e-12
    for name in "forward_dynamics", "center_of_mass":
        assert not checks[name].compared and math.isnan(checks[name].error)
        assert re.search(rf"^{name} +- .* not checked", str(report), re.MULTILINE)
    assert any("the mass matrix is singular" in line for line in report.unchecked)
    assert str(report).endswith("but some things were not checked")


def test_a_subject_may_have_single_precision_and_no_batches(hopper):
    class Rounded(RobotSubject):
        has_batches = False

        def call(self, kernel, arguments, *rest):
            assert all(argument.ndim == 1 for argument in arguments)
            outputs = super().call(kernel, [np.float32(x) for x in arguments], *rest)
            return [np.float32(output).ravel() for output in outputs]

    subject = Rounded(hopper)
    subject.round_off = float(np.finfo(np.float32).eps)
    report = verify_subject(subject, FLOATING, samples=2)
    assert report.passed and report.max_error > 1e-8, report
