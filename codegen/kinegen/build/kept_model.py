"""Keeps a model beside its robot in the cache, so that further kernels can be built on demand."""

from __future__ import annotations

import contextlib
import pickle
from pathlib import Path
from typing import Any

from kinegen_runtime import BuildError

_FILE = "model.pickle"


def keep_model(model: object, package: Path) -> None:
    """One that pickle refuses, as for a class from within a function, is built without."""
    with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError, RecursionError):
        (package / _FILE).write_bytes(pickle.dumps(model))


def has_model(package: Path) -> bool:
    return (package / _FILE).exists()


def kept_model(package: Path) -> Any:
    try:
        return pickle.loads((package / _FILE).read_bytes())
    except (pickle.UnpicklingError, EOFError, AttributeError, ImportError) as error:
        raise BuildError(
            f"the model at {package} cannot be read ({error}). Remove that folder, and build again"
        ) from None
