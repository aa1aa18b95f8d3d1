"""Tells the values of other libraries that a load keeps as they are, for want of their numbers."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

#: By the package that defines a class, and the name of that class or of one of its bases.
_CLASSES = {("casadi", "SX"), ("casadi", "MX"), ("jax", "Tracer")}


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
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return _is_traced(torch, value)
    classes = type(value).__mro__
    return any((kind.__module__.partition(".")[0], kind.__name__) in _CLASSES for kind in classes)


def _is_traced(torch: Any, tensor: Any) -> bool:
    """Any other tensor is as good as its numbers, and a `Robot` takes it too."""
    is_mapped = torch.func.debug_unwrap(tensor) is not tensor
    if tensor.requires_grad or is_mapped or not tensor.is_cpu:
        return True
    return torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None
