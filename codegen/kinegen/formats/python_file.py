"""Runs a Python file that defines a model, in a child process."""

from __future__ import annotations

import io
import os
import pickle
import runpy
import sys
import traceback
import warnings
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from kinegen.formats import child_process
from kinegen.formats.documents import MjcfDocument
from kinegen.model.builder import BaseModel
from kinegen_runtime import ModelError, ModelWarning

M = TypeVar("M", bound=BaseModel)

#: Lists the files that the processes above this one are running.
_RUNNING = "KINEGEN_RUNNING_MODELS"


def read(path: Path, kind: type[M]) -> M:
    """The variable `model` that the file sets, when it runs with its folder on the import path."""
    running = os.environ.get(_RUNNING, "").split("\n")
    if (own := str(path.resolve())) in running:
        raise ModelError(f"{path} loads itself as a model. Pass the variable `model` instead")
    environment = {_RUNNING: "\n".join([*running, own])}
    model: M = pickle.loads(child_process.call(path, partial(_run, path, kind), **environment))
    return model


def _run(path: Path, kind: type[BaseModel]) -> bytes:
    sys.path.insert(0, str(path.parent.absolute()))
    sys.dont_write_bytecode = True  # It would hide an edit made within the same second.
    warnings.simplefilter("ignore", ModelWarning)  # The parent gives them.
    try:
        given = runpy.run_path(str(path)).get("model")
    except (Exception, SystemExit) as error:
        frames = traceback.walk_tb(error.__traceback__)
        lines = [f":{line}" for frame, line in frames if frame.f_code.co_filename == str(path)]
        raise ModelError(f"{path}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from None
    if not isinstance(given, kind):
        raise ModelError(f"{path} must set a variable `model` to a kinegen.Model")
    # The file may have made a subclass, with attributes of its own.
    model = kind()
    vars(model).update(
        {name: x for name, x in given.__getstate__().items() if hasattr(model, name)}
    )
    model._warned = []
    _Pickler(stream := io.BytesIO()).dump(model)
    return stream.getvalue()


class _Pickler(pickle.Pickler):
    """Names none of the file's own classes, which no other process could import."""

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is MjcfDocument:  # With any MjModel, since the parent has the same MuJoCo.
            return kind, (value.source,)
        ours = [base for base in kind.__mro__ if base.__module__.startswith("kinegen")]
        if ours and ours[0] is not kind:
            return object.__new__, (ours[0],), vars(value)
        if isinstance(value, str) and not ours:  # Such as a member of a StrEnum
            return str, (str.__str__(value),)
        return NotImplemented
