"""Contacts that hold a target to the ground while the caller says so."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from kinegen.model import item as items
from kinegen.model import values
from kinegen.model.item import Item
from kinegen.model.items.connectors import MarkerLike
from kinegen.model.items.markers import FRAME, POINT
from kinegen.model.parameters import Varying
from kinegen_runtime import ModelError


def _kind(value: Any, what: str) -> str:
    if not isinstance(value, str) or value not in ("point", "surface"):
        raise ModelError(f'{what} must be "point" or "surface", not {value!r}')
    return value


def _damping(value: Any, what: str) -> Varying:
    values.amount(items.nominal(checked := items.constant(value, what)), what)
    return checked


@dataclass(frozen=True)
class RigidContact(Item):
    """While it is active, the target's acceleration is -damping times its velocity: the linear part
    for a point, and all six for a surface. It acts in `contact_dynamics` and `impact` alone.
    """

    target: MarkerLike
    kind: Literal["point", "surface"] = "point"
    damping: Varying = 0.0

    checks = {"kind": _kind, "damping": _damping}

    @property
    def needs(self) -> tuple[tuple[str, ...], ...]:
        return (POINT if self.kind == "point" else FRAME,)

    @property
    def axes(self) -> range:
        """The entries of a six-vector that it holds, each with an equation."""
        return range(3 if self.kind == "point" else 0, 6)
