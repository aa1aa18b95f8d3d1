"""The parameters that many routines have. Interfaces and the manifest follow from these."""

from __future__ import annotations

from typing import Annotated

from kinegen.program.arrays import Array, Loads, SphereTree, Targets
from kinegen.program.operands import Index
from kinegen.program.routine import Declaration, In, Out
from kinegen_runtime.package.signature import NumberType, Role

Positions = Annotated[Array, In("nq", role=Role.POSITION)]
Rates = Annotated[Array, In("nv", role=Role.TANGENT)]
Controls = Annotated[Array, In("controls")]
Duration = Annotated[Array, In(1, role=Role.DURATION)]
CallerLoads = Annotated[Loads, Declaration(Role.LOADS)]
CallerTargets = Annotated[Targets, Declaration(Role.TARGETS)]
CallerSpheres = Annotated[SphereTree, Declaration(Role.SPHERES)]
#: These two are, to a user, one `target`.
BodyIndex = Annotated[Index, Declaration(Role.BODY, number_type=NumberType.INTEGER)]
Offset = Annotated[Array, In(12, role=Role.OFFSET)]

PositionsOut = Annotated[Array, Out("nq", role=Role.POSITION)]
RatesOut = Annotated[Array, Out("nv", role=Role.TANGENT)]
SquareOut = Annotated[Array, Out("nv", "nv")]
JacobianOut = Annotated[Array, Out(6, "nv")]
PoseOut = Annotated[Array, Out(4, 4)]
SixOut = Annotated[Array, Out(6)]
NumberOut = Annotated[Array, Out()]
