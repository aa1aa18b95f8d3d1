"""Chains given as Denavit-Hartenberg tables."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from numpy.typing import ArrayLike

from kinegen.model import values
from kinegen.model.builder import BaseModel
from kinegen.model.records import ZERO
from kinegen_runtime import ModelError


@dataclass(frozen=True, kw_only=True)
class DHRow:
    """One joint and the link after it. The joint's position adds to `theta`, or to `d` if it is
    prismatic. `com` and `inertia` are in the link's frame, as in `Model.add_link`.
    """

    a: float = 0.0
    alpha: float = 0.0
    d: float = 0.0
    theta: float = 0.0
    type: Literal["revolute", "continuous", "prismatic", "fixed"] = "revolute"
    limits: tuple[float, float] = (-math.inf, math.inf)
    mass: float = 0.0
    com: ArrayLike = ZERO
    inertia: ArrayLike = ZERO


def add_chain(model: BaseModel, table: Iterable[DHRow], modified: bool) -> None:
    parent = model.add_link("base")
    for number, row in enumerate(table, start=1):
        with values.about(f"row {number}"):
            if not isinstance(row, DHRow):
                raise ModelError("write each row as DHRow(a=, alpha=, d=, theta=)")
            a, alpha, d, theta = values.array((row.a, row.alpha, row.d, row.theta), "the row")
        link = model.add_link(f"link{number}", mass=row.mass, com=row.com, inertia=row.inertia)
        add_joint = partial(
            model.add_joint, f"joint{number}", row.type, parent, axis=(0, 0, 1), limits=row.limits
        )
        if modified:
            ca, sa, ct, st = (f(x / 2) for x in (alpha, theta) for f in (math.cos, math.sin))
            xyz = (a, -d * math.sin(alpha), d * math.cos(alpha))
            add_joint(link, xyz=xyz, quat_xyzw=(sa * ct, -sa * st, ca * st, ca * ct))
        else:
            # The link's frame is off the joint's axis, so a massless link carries it.
            hub = model.add_link(f"{link}_hub")
            add_joint(hub, xyz=(0, 0, d), rpy=(0, 0, theta))
            model.add_joint(f"{link}_frame", "fixed", hub, link, xyz=(a, 0, 0), rpy=(alpha, 0, 0))
        parent = link
