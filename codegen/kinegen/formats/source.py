"""Gets a model from whatever stands for one."""

from __future__ import annotations

import os
import runpy
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias, Unpack

from kinegen.model.builder import Model
from kinegen.model.options import ModelOptions
from kinegen_runtime import ModelError

Source: TypeAlias = Model | str | os.PathLike[str]


def as_model(
    source: Source, xacro_args: Mapping[str, object] | None = None, **options: Unpack[ModelOptions]
) -> Model:
    """A checked model. The options apply to a file."""
    if not isinstance(source, Model | str | os.PathLike):
        raise TypeError(f"expected a Model or the path of one, not {type(source).__name__}")
    if isinstance(source, Model):
        model = source
    elif os.fspath(source).lower().endswith(".py") and not xacro_args:
        model = _run(Path(source))
        model._configure(options)
    else:
        return Model.from_urdf(source, xacro_args=xacro_args, **options)
    model._layout()
    return model


def _run(path: Path) -> Model:
    folder = str(path.parent.absolute())
    sys.path.insert(0, folder)  # As when Python runs the file.
    try:
        model = runpy.run_path(str(path)).get("model")
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = "".join([f":{frame.lineno}" for frame in frames if frame.filename == str(path)][-1:])
        raise ModelError(f"{path}{line}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)
    if not isinstance(model, Model):
        raise ModelError(f"{path} must set a variable `model` to a kinegen.Model")
    return model
