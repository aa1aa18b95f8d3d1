"""Ways to put a fault into a kernel."""

import inspect
import re
import textwrap
from dataclasses import replace
from types import CodeType, SimpleNamespace

import numpy as np

from kinegen.verify.subject import RobotSubject


def failures(report):
    return {check.name for check in report.checks if not check.passed}


def corrupt(package, kernel, fault):
    """Add C at the end of a kernel."""
    function = re.compile(rf"(?s)(int KERNEL\({kernel}\)\(.*?)(return KINEGEN_OK;)")
    (source,) = (path for path in package.glob("src/*.c") if function.search(path.read_text()))
    source.write_text(function.sub(lambda m: f"{m[1]}{fault} {m[2]}", source.read_text(), count=1))


def in_single_calls(fault):
    return f"\n#ifndef KG_LANES\n{fault}\n#endif\n"


def on_lanes(fault):
    return f"\n#ifdef KG_LANES\n{fault}\n#endif\n"


class Faulty(RobotSubject):
    """One kernel of a robot, wrong by a thousandth in the rows that `where` picks.

    It is given a row's arguments and settings by name.
    """

    def __init__(self, robot, name, where):
        super().__init__(robot)
        (kernel,) = (kernel for kernel in self.manifest.kernels if kernel.name == name)
        self.manifest, self.where = replace(self.manifest, kernels=(kernel,)), where

    def call(self, kernel, arguments, settings, target, loads):
        outputs = [np.array(x) for x in super().call(kernel, arguments, settings, target, loads)]
        given = dict(zip((a.name for a in kernel.arguments), arguments, strict=True)) | settings
        for row in np.ndindex(arguments[0].shape[:-1]):
            if self.where(SimpleNamespace(**{k: x[row] for k, x in given.items()}, row=row)):
                outputs[0][row] *= 1.001
        return outputs


def plant(monkeypatch, function, old, new):
    """Replace a function's code, so that every table that holds the function has the fault too."""
    function = inspect.unwrap(getattr(function, "derivation", function))
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(old) == 1
    module = compile(source.replace(old, new), "mutant", "exec")
    (code,) = (constant for constant in module.co_consts if isinstance(constant, CodeType))
    monkeypatch.setattr(function, "__code__", code)
