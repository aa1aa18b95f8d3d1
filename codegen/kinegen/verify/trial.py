"""Runs every kernel of a subject beside the reference."""

from __future__ import annotations

import copy
import math
from dataclasses import replace
from typing import cast

import numpy as np

from kinegen.model.builder import BaseModel
from kinegen.model.items.connectors import TorsionalSpringDamper
from kinegen.reference.flexible import FlexibleReference
from kinegen.verify import search_trial
from kinegen.verify.cases import Cases
from kinegen.verify.kernel_trial import KernelTrial
from kinegen.verify.report import Check, Report
from kinegen.verify.rules import rule_for
from kinegen.verify.subject import RobotSubject, SearchingSubject, Subject
from kinegen_runtime import Robot
from kinegen_runtime.package import search
from kinegen_runtime.package.manifest import Kernel, Manifest

#: The kernels that are checked through `Subject.solve_ik`: in a package, and in an export.
_SEARCHES = search.KERNEL, search_trial.NAME


def verify(robot: Robot, model: BaseModel, samples: int, seed: int) -> Report:
    if not isinstance(robot, Robot):
        raise TypeError(f"expected a Robot, not {type(robot).__name__}")
    return verify_subject(RobotSubject(robot), model, samples, seed)


def verify_subject(subject: Subject, model: BaseModel, samples: int = 4, seed: int = 0) -> Report:
    if samples < 2:
        raise ValueError(f"samples must be at least 2, to make a batch, not {samples}")
    manifest = subject.manifest
    reference = FlexibleReference(_with_wrapping_springs(model) if manifest.format == 1 else model)
    is_same = manifest.fingerprint == model.fingerprint
    remark = "" if is_same else "the robot was made from another model, or with other options"
    checks = [Check("model", 0.0 if is_same else math.inf, 0.0, remark)]
    if is_same or _is_alike(manifest, reference):
        with np.errstate(all="ignore"):  # What is not finite is reported where it is compared.
            cases = Cases(reference, subject, np.random.default_rng(seed), samples)
            checks += (_check(subject, kernel, cases) for kernel in manifest.kernels)
    return Report(model.name, tuple(checks))


def _with_wrapping_springs(model: BaseModel) -> BaseModel:
    """The model as packages of format 1 took it."""
    model = copy.deepcopy(model)
    for spring in model._assembly.of_type(TorsionalSpringDamper):
        model._assembly.items[str(spring.name)] = replace(spring, unwrap=False)
    return model


def _check(subject: Subject, kernel: Kernel, cases: Cases) -> Check:
    if kernel.family in _SEARCHES:
        return search_trial.check_search(cast(SearchingSubject, subject), cases)
    if (rule := rule_for(kernel.family, subject.manifest)) is None:
        return Check(kernel.name, math.inf, 0.0, "no check is declared for this kernel")
    return KernelTrial(subject, kernel, rule, cases).run()


def _is_alike(manifest: Manifest, reference: FlexibleReference) -> bool:
    """Whether two models are trees with the same links and coordinates, and can be compared."""
    layout, assembly = reference.layout, reference.model._assembly
    sizes = [(len(joint.neutral), joint.velocity_count) for joint in manifest.joints]
    return (
        not (manifest.items or manifest.aux or assembly.markers or assembly.items)
        and not (manifest.scene or reference.soft)
        and [target.name for target in manifest.targets] == list(layout.links)
        and sizes == [(j.position_count, j.velocity_count) for j in layout.independent]
        and list(manifest.parameters) == list(reference.parameters)
    )
