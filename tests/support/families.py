"""Verifies only the kernels that a test is about. `make corpus` verifies the rest too."""

import kinegen as kg
from kinegen.verify.trial import verify_subject
from support.subjects import SomeKernels

FORCES = {"passive_forces", "potential_energy", "inverse_dynamics", "forward_dynamics"}
CONSTRAINTS = {"constraint_equations", "constraint_forces", "forward_dynamics", "step"}
DERIVATIVES = {"inverse_dynamics_derivatives", "forward_dynamics_derivatives", "step_derivatives"}


def verify_families(model, families, samples=2):
    report = verify_subject(SomeKernels(kg.build(model), families), model, samples)
    assert len(report.checks) > 1, report
    return report
