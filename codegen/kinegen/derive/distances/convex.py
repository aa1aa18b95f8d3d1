"""The signed distance of two convex cores, by the searches of `geometry`."""

from __future__ import annotations

from typing import Annotated

from kinegen.derive.distances.placed import FAR
from kinegen.derive.distances.solids import SolidPairs
from kinegen.derive.geometry.epa import epa
from kinegen.derive.geometry.gjk import gjk
from kinegen.derive.geometry.minkowski import SIMPLEX_SIZE, Pair, PairArray, Simplex
from kinegen.derive.geometry.witnesses import WITNESS_SIZE, Witness, find_witness
from kinegen.program.arrays import Array, scratch, stored
from kinegen.program.primitives import Select
from kinegen.program.recorder import branch, let
from kinegen.program.routine import Out, Routine, piecewise_constant

Gap = Annotated[Array, Out(1)]


@piecewise_constant
@Routine
def exact_gap(pairs: SolidPairs, pair: PairArray, gap: Gap) -> None:
    """The signed distance of two shapes if it is below their margin, and else `FAR`."""
    cores, found = Pair(pairs, pair), scratch("simplex", SIMPLEX_SIZE)
    reach, distance = cores.reach, Simplex.of(found).distance
    gjk(pairs, pair, stored("limit", [reach]), found)
    with branch(distance[0] <= cores.resolution):
        epa(pairs, pair, found)
    with branch(let(distance[0] < reach + cores.tolerance) & (cores.curved_size > 0)):
        find_witness(pairs, pair, found, witness := scratch("witness", WITNESS_SIZE))
        distance[0] = Witness.of(witness).distance
    radii = cores.first.radius + cores.second.radius
    gap[0] = Select(distance[0] < reach, distance[0] - radii, FAR)


@piecewise_constant
@Routine
def rough_gap(pairs: SolidPairs, pair: PairArray, gap: Gap) -> None:
    """A number that is below the margin of two shapes if their signed distance is.

    Only a negative margin needs the depth of an overlap.
    """
    cores, found = Pair(pairs, pair), scratch("simplex", SIMPLEX_SIZE)
    reach, distance = cores.reach, Simplex.of(found).distance
    gjk(pairs, pair, stored("limit", [reach]), found)
    with branch(let(distance[0] <= cores.resolution) & (reach < 0)):
        epa(pairs, pair, found)
    gap[0] = Select(distance[0] < reach, -FAR, FAR)
