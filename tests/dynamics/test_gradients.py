"""The feature "gradients". tests/bindings covers contacts, and `make corpus` more models."""

import numpy as np
import pytest

import kinegen as kg
from kinegen.pipeline import Derivation
from kinegen.verify import subject
from kinegen_runtime.package import catalog
from support import rigs
from support.families import verify_families
from support.project import ARM


def closed_pendulum():
    """A quaternion, a constraint with a parameter, and friction."""
    model = kg.Model("closed_pendulum", friction=True)
    model.add_joint("ball", "spherical", kg.GROUND, rigs.body(model, "bob"), damping=0.1)
    anchor, tip = kg.MarkerBodyPosition(kg.GROUND, rigs.X), kg.MarkerBodyPosition("bob", rigs.Y)
    model.add(kg.ConnectorDistance(anchor, tip, kg.Parameter("length", 1.4)))
    return model


def test_verify_covers_them_and_finds_a_wrong_one(unoptimised, monkeypatch):
    real = subject.run_gradient
    wrong = {"inverse_dynamics_vjp": -1, "step_vjp_rk4": 0}  # By the loads, and by the parameter.

    def spoiled(robot, kernel, *arguments):
        results = real(robot, kernel, *arguments)
        if kernel.name in wrong:
            results[wrong[kernel.name]] *= 1.001
        return results

    monkeypatch.setattr(subject, "run_gradient", spoiled)
    families = [name for name in catalog.FAMILIES if "_vjp" in name]
    report = verify_families(closed_pendulum(), families)
    checks = [check for check in report.checks if "_vjp" in check.name]
    assert len(checks) > 20 and all(np.isfinite(check.error) for check in checks)
    assert {check.name for check in checks if check.error > check.tolerance} == set(wrong)


def test_each_takes_at_most_five_times_the_operations():
    derivation = Derivation(closed_pendulum(), float32=False)
    kernels = catalog.kernels(derivation.manifest, ["gradients"])
    described, _ = derivation.library(kernels)
    counts = {kernel.name: kernel.operations for kernel in described}
    assert len(counts) > 40
    for name in (name for name in counts if "_vjp" in name):
        assert counts[name] <= 5 * counts[name.replace("_vjp", "")], name


def test_an_export_refuses_them(tmp_path):
    with pytest.raises(ValueError, match='"gradients" serves JAX and PyTorch'):
        kg.export(ARM, tmp_path, features=["gradients"])
