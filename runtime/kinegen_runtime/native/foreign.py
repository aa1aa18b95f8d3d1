"""Recognises the symbolic and traced values of CasADi, JAX and PyTorch, which have no numbers."""

from __future__ import annotations

import sys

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
        # An untraced tensor on the CPU is as good as its numbers, and a `Robot` takes it too.
        if value.requires_grad or torch.func.debug_unwrap(value) is not value or not value.is_cpu:
            return True
        return torch.autograd.forward_ad.unpack_dual(value).tangent is not None
    classes = type(value).__mro__
    return any((kind.__module__.partition(".")[0], kind.__name__) in _CLASSES for kind in classes)
