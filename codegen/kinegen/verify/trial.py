"""Compares every kernel of a subject with the reference."""

from __future__ import annotations

import math

import numpy as np

from kinegen.model import fingerprint
from kinegen.model.builder import BaseModel
from kinegen.model.items.connectors import Pair
from kinegen.model.items.contacts import RigidContact
from kinegen.model.soft.actuators import Driving
from kinegen.reference.flexible import FlexibleReference
from kinegen.verify import inverse_kinematics, optimize, planning, poses
from kinegen.verify.cases import Cases
from kinegen.verify.kernel_trial import KernelTrial
from kinegen.verify.report import Check, Report
from kinegen.verify.rules import rule_for
from kinegen.verify.subject import RobotSubject, Subject
from kinegen_runtime import Robot
from kinegen_runtime.package.catalog import (
    EXPORTED_CLEAR_IK,
    EXPORTED_POSES,
    FAMILIES,
    PLANNING,
    KernelSpec,
)
from kinegen_runtime.package.inverse_kinematics import KERNEL as IK_KERNEL
from kinegen_runtime.package.manifest import Kernel, Manifest
from kinegen_runtime.package.optimize import RICCATI, Formulation, formulation_of


def verify(robot: Robot, model: BaseModel, samples: int, seed: int) -> Report:
    if not isinstance(robot, Robot):
        raise TypeError(f"expected a Robot, not {type(robot).__name__}")
    return verify_subject(RobotSubject(robot), model, samples, seed)


def verify_subject(subject: Subject, model: BaseModel, samples: int = 4, seed: int = 0) -> Report:
    if samples < 2:
        raise ValueError(f"samples must be at least 2, to make a batch, not {samples}")
    manifest, reference = subject.manifest, FlexibleReference(model)
    is_same = manifest.fingerprint == model.fingerprint
    if not fingerprint.is_current(manifest.fingerprint):  # Its equalities act in steps alone.
        reference = reference.stepped
    is_comparable = is_same or _has_same_structure(manifest, reference)
    checks = [Check("model", 0.0, 0.0) if is_same else _other_fingerprint(manifest, is_comparable)]
    if is_comparable:
        with np.errstate(all="ignore"):  # What is not finite is reported where it is compared.
            cases = Cases(reference, subject, np.random.default_rng(seed), samples)
            for kernel in manifest.kernels:
                # The five kernels of an optimisation problem have one check.
                if kernel.family == RICCATI or not formulation_of(kernel.name):
                    checks.append(_check(subject, kernel, cases))
    return Report(model.name, tuple(checks))


def _other_fingerprint(manifest: Manifest, has_same_structure: bool) -> Check:
    if has_same_structure and not fingerprint.is_current(manifest.fingerprint):
        remark = "another release of kinegen made the robot: if a function fails, generate it again"
        unchecked = "the model's fingerprint, which that release computed in another way"
        return Check("model", math.nan, 0.0, remark, (unchecked,), compared=False)
    remark = "the robot was made from another model, or with other options"
    return Check("model", math.inf, 0.0, remark)


def _check(subject: Subject, kernel: Kernel, cases: Cases) -> Check:
    if kernel.family in (IK_KERNEL, inverse_kinematics.NAME):  # In a package, and in an export.
        return inverse_kinematics.check(subject, cases)
    if kernel.family in EXPORTED_POSES:
        return poses.check(subject, kernel)
    if kernel.family == RICCATI:
        return optimize.check(subject, Formulation.of(kernel.variant), cases)
    family, own = FAMILIES.get(kernel.family), cases.ordinary[0].reference.model._functions
    if kernel.family == EXPORTED_CLEAR_IK.name or (family and family.feature == PLANNING):
        return planning.check(subject, kernel, cases)
    traces = [own[i] for i in KernelSpec(family, kernel.variant).functions] if family else []
    if (rule := rule_for(kernel.family, subject.manifest, traces)) is None:
        return Check(kernel.name, math.inf, 0.0, "no check is declared for this kernel")
    return KernelTrial(subject, kernel, rule, cases).run()


def _has_same_structure(manifest: Manifest, reference: FlexibleReference) -> bool:
    """Whether a robot and a model have the same parts, so that they take the same arguments."""
    layout, assembly = reference.layout, reference.model._assembly
    joints = [(j.name, j.type, j.velocity_count) for j in layout.independent]
    targets = [(name, assembly.provides(name)) for name in (*layout.links, *assembly.markers)]
    items = [(item.name, type(item).__name__, item.ends) for item in assembly.of_type(Pair)]
    rows = [x.row_count(assembly.sizes(x, reference.scope)) for x in reference.constraints]
    contacts = [contact.name for contact in assembly.of_type(RigidContact)]
    controls = [item.name for item in assembly.of_type(Driving)]
    functions = [trace.arguments for trace in reference.model._functions]
    return (
        [(j.name, j.type, j.velocity_count) for j in manifest.joints] == joints
        and [(target.name, target.provides) for target in manifest.targets] == targets
        and [(item.name, item.type, item.ends) for item in manifest.items] == items
        and [constraint.rows for constraint in manifest.constraints] == rows
        and list(manifest.contacts) == contacts
        and list(manifest.parameters) == list(reference.parameters)
        and [x.arguments for x in manifest.functions] == functions
        and len(manifest.aux) == len(reference.aux)
        and bool(manifest.scene) == bool(reference.soft)
        and (not manifest.scene or [c.name for c in manifest.scene.controls] == controls)
    )
