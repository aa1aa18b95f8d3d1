"""Marks a model's numbers as parameters, and checks that this changes none of its results."""

import copy
import itertools
from dataclasses import replace

import numpy as np
import sympy as sp

import kinegen as kg
from kinegen.model.formulas import Formula
from kinegen.model.item import field_checks
from kinegen.model.items.assembly import SceneItem
from kinegen.verify.trial import verify_subject
from support.subjects import SomeKernels


class Marker:
    """Turns a seeded share of the numbers that it is given into parameters with those defaults."""

    def __init__(self, seed, share=1.0):
        self.rng, self.share, self.numbers = np.random.default_rng(seed), share, itertools.count()

    def __call__(self, value):
        if isinstance(value, tuple):
            return tuple(map(self, value))
        if isinstance(value, Formula):
            numbers = sorted(value.expression.atoms(sp.Number))
            return value.expression.xreplace({x: sp.sympify(self(float(x))) for x in numbers})
        if isinstance(value, float) and np.isfinite(value) and self.rng.random() < self.share:
            return kg.Parameter(f"number{next(self.numbers)}", value)
        return value

    def some(self, names):
        return [name for name in names if self.rng.random() < self.share]

    def options(self, model):
        """`variable_inertia` and `variable_placement`, for links and joints without parameters."""
        return {
            "variable_inertia": self.some(x.name for x in model.links if not x.variables),
            "variable_placement": self.some(x.name for x in model.joints if not x.variables),
        }

    def model(self, plain):
        """A copy with those options, and with parameters in every field that accepts one."""
        model = copy.deepcopy(plain)
        items = model._assembly.items
        items.update({key: self._item(item, model._scope()) for key, item in items.items()})
        model._configure(self.options(model))
        return model

    def _item(self, item, scope):
        for field in field_checks(type(item)):
            try:
                marked = replace(item, **{field: self(getattr(item, field))})
                item = marked.resolved(scope) if isinstance(item, SceneItem) else marked
            except kg.ModelError:
                continue
        return item


class _AtDefaults(SomeKernels):
    """Passes for a robot of the plain model: its further parameters keep their defaults."""

    def __init__(self, robot, plain, families):
        super().__init__(robot, families)
        self.defaults, self.own = dict(robot.parameters), plain._assembly.parameters(plain._scope())
        self.manifest = replace(self.manifest, fingerprint=plain.fingerprint)

    def call(self, kernel, arguments, settings, *rest):
        given = settings["parameters"]
        values = np.tile(list(self.defaults.values()), (*given.shape[:-1], 1))
        values[..., [list(self.defaults).index(name) for name in self.own]] = given
        return super().call(kernel, arguments, settings | {"parameters": values}, *rest)


def assert_same_results(plain, marked, families):
    """The marked model's kernels against the plain one's reference, in the states of `verify`."""
    subject = _AtDefaults(kg.build(marked), plain, families)
    assert len(subject.defaults) > len(subject.own)
    report = verify_subject(subject, plain, samples=2)
    assert report.passed and len(report.checks) > 1, report
