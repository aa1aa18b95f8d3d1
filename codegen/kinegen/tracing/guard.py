"""Catches the mistakes in a user's function, and says on which of their lines each is."""

from __future__ import annotations

import inspect
import linecache
import sys
import sysconfig
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import numpy as np
import sympy as sp

import kinegen_runtime
from kinegen_runtime import ModelError

#: The Python calls that a function and SymPy may make: a few seconds' worth.
_MOST_CALLS = 5_000_000
_FOLDERS = tuple(
    f"{Path(file).parent}/"
    for file in (sp.__file__, np.__file__, kinegen_runtime.__file__, str(Path(__file__).parent))
)
_PATCHING = threading.RLock()
_TESTS = {"__eq__", "__ne__", "__bool__"}
_BRANCH = (
    "Python's if, and, or, min and max need a value, and a symbol has none yet. Use SymPy's "
    "Piecewise, &, |, Min and Max"
)
_NUMERIC = (
    "NumPy and math compute with numbers, not symbols. Use SymPy's functions, such as sympy.sin"
)
#: The advice for an error whose message holds some text.
_ADVICE = {
    "truth value of Relational": _BRANCH,
    "Cannot convert expression to float": _NUMERIC,
    "Cannot convert symbols to int": _NUMERIC,
    "ufunc": _NUMERIC,
    "FlatSlice": "in SymPy x[a:b] is a list. For those rows as a matrix, write x[a:b, :]",
    "must hold real numbers, not object": _NUMERIC,
}


class _Refusal(BaseException):
    """SymPy catches many an `Exception` and goes on."""


class Guard:
    """A profile function. SymPy answers x == 0 with False for any symbol, so no error would tell of
    that branch, and some of its operations take time that grows exponentially.
    """

    def __init__(self, name: str) -> None:
        self._name, self._calls = name, 0
        #: The file and line at which the user's code last returned, for a mistake in its results.
        self._returned: tuple[str, int] | None = None

    def call(self, function: Callable[..., Any], /, *given: Any, **named: Any) -> Any:
        is_free = sys.getprofile() is None  # A profiler that is running keeps its place.
        with _visible_truth_tests():
            try:
                if is_free:
                    sys.setprofile(self._notice)
                return function(*given, **named)
            finally:
                if is_free:
                    sys.setprofile(None)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except (Exception, _Refusal) as error:
            frames = traceback.walk_tb(error.__traceback__)
            lines = [(x.f_code.co_filename, line) for x, line in frames if _is_users(x.f_code)]
            message = f'Function "{self._name}": {_explanation(error)}'
            if place := (lines[-1] if lines else self._returned):
                source = linecache.getline(*place).strip()
                message = f"{place[0]}:{place[1]}: {message}" + f"\n    {source}" * bool(source)
            raise ModelError(message) from (error if isinstance(error, Exception) else None)

    def _notice(self, frame: FrameType, event: str, _: object) -> None:
        if event == "call":
            self._calls += 1
            if frame.f_code.co_name in _TESTS and frame.f_back and _is_users(frame.f_back.f_code):
                _refuse_test(frame)
            # Python ignores an exception in a generator that it is closing.
            if self._calls > _MOST_CALLS and not frame.f_code.co_flags & inspect.CO_GENERATOR:
                raise _Refusal(
                    f"the expression is too large: SymPy took more than {_MOST_CALLS:,} steps. "
                    "Leave out simplify and expand, and take inverses of the "
                    "matrices that the robot gives, not of a sympy.Matrix made from them"
                )
        elif event == "return" and frame.f_back and frame.f_back.f_code is Guard.call.__code__:
            self._returned = frame.f_code.co_filename, frame.f_lineno


@contextmanager
def _visible_truth_tests() -> Iterator[None]:
    """Python takes an expression to be true without a call, so `if x - y:` would pass unseen."""

    def __bool__(self: object) -> bool:
        return True

    with _PATCHING:
        classes = sp.Symbol, sp.Add, sp.Mul, sp.Pow, sp.Function, sp.Min, sp.Max
        patched = [kind for kind in classes if "__bool__" not in vars(kind)]
        for kind in patched:
            kind.__bool__ = __bool__
        try:
            yield
        finally:
            for kind in patched:
                del kind.__bool__


def _refuse_test(frame: FrameType) -> None:
    code = frame.f_code
    for name in code.co_varnames[: code.co_argcount]:
        value = frame.f_locals[name]
        entries = value if isinstance(value, sp.MatrixBase) else [value]
        if any(isinstance(x, sp.Expr) and not x.is_number for x in entries):
            raise _Refusal(_BRANCH + ", and Eq for ==")


def _explanation(error: BaseException) -> str:
    text = str(error).splitlines()[0] if str(error) else ""
    if isinstance(error, RecursionError):
        return "the expression is nested too deeply for SymPy"
    for part, advice in _ADVICE.items():
        if part in text:
            return advice
    is_ours = isinstance(error, ModelError | _Refusal)
    return text if is_ours else f"{type(error).__name__}: {text}"


@cache
def _is_library(file: str) -> bool:
    in_python = (
        file.startswith((sysconfig.get_path("stdlib"), "<frozen")) and "-packages" not in file
    )
    return in_python or file.startswith(_FOLDERS) or "mpmath" in file or file.endswith(".pyx")


def _is_users(code: CodeType) -> bool:
    return not _is_library(code.co_filename)
