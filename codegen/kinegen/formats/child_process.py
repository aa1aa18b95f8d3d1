"""Calls a function in a Python process of its own, where a user's code can disturb nothing."""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, TypeVar

from kinegen_runtime import ModelError

T = TypeVar("T")

#: It takes the parent's import path before it imports kinegen. Ctrl-C ends it without a traceback.
_CHILD = f"""import pickle, signal, sys
signal.signal(signal.SIGINT, signal.SIG_DFL)
with open(sys.argv.pop(), "r+b") as file:
    sys.path[:] = pickle.load(file)
    from {__name__} import answer
    answer(file)
"""


def call(source: Path, function: Callable[[], T], **environment: str) -> T:
    """The function's result, or its `ModelError`. `source` is the user's file that it runs."""
    with tempfile.NamedTemporaryFile() as file:
        pickle.dump(sys.path, file)
        pickle.dump(function, file)
        file.flush()
        command = [sys.executable, "-P", "-c", _CHILD, file.name]
        status = subprocess.run(command, env=os.environ | environment).returncode
        answer = file.read()
    if not answer:
        end = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        raise ModelError(f"{source}: the process that ran it ended early ({end})")
    result: T | ModelError = pickle.loads(answer)
    if isinstance(result, ModelError):
        raise result
    return result


def answer(file: IO[bytes]) -> None:
    """In the child: read the function, and write its outcome after it."""
    function: Callable[[], Any] = pickle.load(file)
    try:
        result = function()
    except ModelError as error:
        result = error
    file.write(pickle.dumps(result))
