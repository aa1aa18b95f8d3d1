"""Searches all pairs of shapes: for any that is near, for the nearest, or for each that is near."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Annotated

import sympy as sp

from kinegen.derive.algebra.spatial import Force, Motion
from kinegen.derive.distances.bounds import bound_bundles
from kinegen.derive.distances.placed import FAR, Kind, Kinds, routine_kinds
from kinegen.derive.distances.proximity import Proximity, Shapes
from kinegen.derive.distances.separations import SEPARATION_SIZE, Separation, gap, separation
from kinegen.derive.geometry.points import select
from kinegen.program import statements as st
from kinegen.program.arrays import Array, Table, chain, scratch, stored
from kinegen.program.operands import Condition, Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import as_index, branch, broadcast, let, loop, note
from kinegen.program.routine import INDEX, In, Out, Routine, piecewise_constant, switch

Number = Annotated[Array, In(1)]
#: The least distance so far, and its pair.
Best = Annotated[Array, Out(2)]


@piecewise_constant
@Routine
def any_within(
    space: Proximity, shapes: Shapes, margin: Number, is_hit: Annotated[Array, Out(1)]
) -> None:
    """Set the flag where a pair is nearer than the margin. Lanes that have it set are skipped."""
    bounds = bundle_bounds(space, shapes)
    best = stored("best", [Select(is_hit[0] > 0, -FAR, margin[0]), Select(is_hit[0] > 0, 0, -1)])
    with loop(0, len(bounds)) as bundle:
        visit_bundle(space, "rough", bundle, shapes, bounds, best)
    is_hit[0] = Select(best[1] >= 0, 1, 0)


@piecewise_constant
@Routine
def nearest_pair(space: Proximity, shapes: Shapes, best: Best) -> None:
    """Replace the distance and the pair if one is nearer, for one lane."""
    bounds = bundle_bounds(space, shapes)
    note("The bundle with the least bound goes first, so that its distance culls most others.")
    least = stored("least", [FAR, 0])
    with loop(0, len(bounds)) as i:
        least.write(select(bounds[i] < least[0], (bounds[i], broadcast(i)), least))
    first = as_index(least[1], len(bounds) - 1)
    visit_bundle(space, "exact", first, shapes, bounds, best)
    bounds[first] = FAR
    with loop(0, len(bounds)) as bundle:
        visit_bundle(space, "exact", bundle, shapes, bounds, best)


def bundle_bounds(space: Proximity, shapes: Array) -> Array:
    bound_bundles(space, shapes, bounds := scratch("bounds", len(space.bundles)))
    return bounds


def visit_bundle(
    space: Proximity, precision: str, bundle: Index, shapes: Array, bounds: Array, best: Array
) -> None:
    with branch((bound := bounds[bundle]) < best[0]):
        given = precision, bundle, shapes, stored("bound", [bound]), best
        kinds = [x.kinds for x in space.bundles]
        _by_kinds("bundle", kinds, bundle, lambda own: search_bundle.call(space, *own, *given))


def _by_kinds(
    noun: str, kinds: Sequence[Kinds], index: Index, call: Callable[[Kinds], st.Call]
) -> None:
    """Record the call for the kinds of shape that a pair or a bundle has."""
    numbers = {own: n for n, own in enumerate(dict.fromkeys(kinds))}
    table = Table(f"{noun}_kinds", f"Of each {noun}.", [numbers[x] for x in kinds], noun="kinds")
    switch(table[index], ((n, call(own)) for own, n in numbers.items()))


@Routine
def search_bundle(
    space: Proximity,
    first: Kind,
    second: Kind,
    precision: str,
    bundle: Annotated[Index, INDEX],
    shapes: Shapes,
    bound: Number,
    best: Best,
) -> None:
    """Take each of its pairs that is nearer than the best. A rough search ends at the first."""
    starts = [0, *accumulate(len(x.pairs) for x in space.bundles)]
    start = Table("first_in_bundle", "Where each bundle's pairs start.", starts, noun="first")
    listed = [pair for x in space.bundles for pair in x.pairs]
    pairs = Table("bundle_pairs", "The pairs of each bundle.", listed, noun="pair")
    is_exact = precision == "exact"
    with loop(start[bundle], start[bundle + 1]) as k:
        (a, b), limit = space.pair((first, second), pairs[k], shapes), best[0]
        distance = gap(space, a, b, limit, let(bound[0] < limit), is_exact=is_exact)
        with branch(is_nearer := let(distance < sp.Min(limit, FAR, evaluate=False))):
            best.write(
                select(is_nearer, (distance if is_exact else -FAR, broadcast(pairs[k])), best)
            )


@Routine
def separate(
    space: Proximity,
    first: Kind,
    second: Kind,
    pair: Annotated[Index, INDEX],
    shapes: Shapes,
    limit: Number,
    found: Annotated[Array, Out(SEPARATION_SIZE)],
) -> None:
    """The signed distance of a pair, its midpoint and its normal, if it is within the limit."""
    a, b = space.pair((first, second), pair, shapes)
    found.write(separation(space, a, b, limit[0]).numbers)


def separation_of(space: Proximity, pair: Index, shapes: Array, limit: Scalar) -> Separation:
    """As `separation`, for a pair of any kinds. A limit of -FAR skips a lane."""
    given = pair, shapes, stored("limit", [limit]), (found := scratch("found", SEPARATION_SIZE))
    kinds = [routine_kinds(x.first.kind, x.second.kind) for x in space.pairs]
    _by_kinds("pair", kinds, pair, lambda own: separate.call(space, *own, *given))
    return Separation.of(found)


def pairs_within(
    space: Proximity, shapes: Array, within: Scalar, where: Condition = sp.true
) -> Iterator[tuple[Index, Separation, Condition]]:
    """Each pair that is nearer than a distance in any lane, and those lanes.

    It yields once, within a loop and a branch of the program.
    """
    bounds, within = bundle_bounds(space, shapes), let(sp.Min(within, FAR, evaluate=False))
    numbers = {pair: n for n, bundle in enumerate(space.bundles) for pair in bundle.pairs}
    in_order = [numbers[pair] for pair in range(len(numbers))]
    bundle = Table("pair_bundle", "Of each pair.", in_order, noun="bundle")
    with loop(0, len(numbers)) as pair, branch(may := let(where & (bounds[bundle[pair]] < within))):
        found = separation_of(space, pair, shapes, Select(may, within, -FAR))
        with branch(is_near := let(found.distance < within)):
            yield pair, found, is_near


def add_gradient(
    space: Proximity, axes: Array, pair: Index, found: Separation, row: Array, scale: Scalar = 1
) -> None:
    """Add the scaled gradient n·(J_b - J_a) of a pair's distance to a row of nv numbers.

    Both points are on one line along n, so the Jacobians may be taken at any point of that.
    """
    for end, sign in enumerate((-1, 1)):
        add_shape_gradient(space, axes, space.shapes_of[2 * pair + end], found, row, sign * scale)


def add_shape_gradient(
    space: Proximity, axes: Array, shape: Index, found: Separation, row: Array, scale: Scalar = 1
) -> None:
    """Add the scaled n·J of one shape's body, at the separation's point."""
    tables, n = space.tree.tables, (found.normal * scale).bound()
    force = Force(found.point.cross(n), n).bound()
    with chain(tables.last_column[space.body[shape]], tables.previous) as j:
        row.add_at(tables.coordinate[j], Motion.of(axes[j]).dot(force))
