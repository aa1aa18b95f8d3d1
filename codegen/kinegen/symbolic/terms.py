"""The terms of a model's equations of motion."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from kinegen.program.operands import Scalar, Symbol


@dataclass(frozen=True, repr=False)
class Terms:
    q: Any
    qd: Any
    aux: Any
    #: The symbol of each run-time parameter.
    parameters: dict[str, Symbol]
    #: By marker, or if there are none by the link at each end of the tree: the world position or
    #: the coordinates, and the Jacobian. That of a frame has six rows, angular first.
    positions: dict[str, Any]
    jacobians: dict[str, Any]
    mass_matrix: Any
    velocity_product_forces: Any
    gravity: Any
    passive_forces: Any
    assignments: list[tuple[Symbol, Scalar]]
    #: What each entry of q stands for.
    labels: list[str]

    @property
    def bias(self) -> Any:
        return self.velocity_product_forces + self.gravity - self.passive_forces
