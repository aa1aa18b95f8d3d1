"""Optional libraries in tests."""

import importlib
import os
import re

import pytest


def optional(module):
    """The module. Without it the test or its file is skipped, except in CI, which installs it."""
    if os.environ.get("CI"):
        return importlib.import_module(module)
    return pytest.importorskip(module, reason=f"{module} is not installed; .ci/run installs it")


def need_imports(program):
    """As `optional`, for each optional library that a program's text imports."""
    for module in re.findall(r"^import (casadi|jax|torch)\b", program, re.MULTILINE):
        optional(module)
