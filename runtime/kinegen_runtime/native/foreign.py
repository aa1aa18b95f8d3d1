"""Tells the values of other libraries that a load keeps as they are, for want of their numbers."""

from __future__ import annotations

import numpy as np

#: By the package that defines a class, and the name of that class or of one of its bases.
_CLASSES = {("casadi", "SX"), ("casadi", "MX")}


def is_foreign(value: object) -> bool:
    """Whether it is such a value, or a vector with one among its entries."""
    if isinstance(value, np.ndarray):
        return value.dtype == object and any(map(_is_of_class, value.flat))
    if isinstance(value, list | tuple):
        return len(value) == 3 and any(map(_is_of_class, value))
    return _is_of_class(value)


def _is_of_class(value: object) -> bool:
    if isinstance(value, float | int):
        return False
    classes = type(value).__mro__
    return any((kind.__module__.partition(".")[0], kind.__name__) in _CLASSES for kind in classes)
