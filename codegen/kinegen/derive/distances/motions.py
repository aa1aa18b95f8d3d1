"""Checks a whole straight motion, by conservative advancement (Mirtich, 1996).

Two shapes at the distance d, whose relative speed is at most v, keep a margin m for the time
(d - m) / v. Each bundle of pairs has the time up to which it is known to keep the margin, and is
measured again when the search gets there. So far pairs cost little, and nothing is stepped over.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import sympy as sp

from kinegen.derive.distances.bounds import greatest
from kinegen.derive.distances.moving import moving_ids, moving_shapes
from kinegen.derive.distances.placed import FAR
from kinegen.derive.distances.proximity import Proximity
from kinegen.derive.distances.queries import any_within, bundle_bounds, visit_bundle
from kinegen.derive.distances.speeds import LEVER_SIZE, bound_speeds, measure_levers
from kinegen.derive.distances.spheres import Cloud
from kinegen.derive.tree import manifold
from kinegen.derive.tree.world import World
from kinegen.program.arrays import Array, SphereTree, Table, scratch, stored, zeros
from kinegen.program.iteration import iterate, until
from kinegen.program.operands import Index, Scalar
from kinegen.program.primitives import Select
from kinegen.program.recorder import branch, let, loop, note, when
from kinegen_runtime.package.abi import Status

#: A pair that cannot be shown to keep the margin for this fraction of the motion collides.
LEAST_STEP = 1e-4
#: Steps shrink as they near an obstacle, so these times are tried first. The ends must come first.
_PROBES = 1, 0, 1 / 2, 3 / 4, 1 / 4
#: At the start, a bundle is measured unless its bounding volumes keep the margin for this time.
_LEAD,_H,_K = 0.7,1,0
_MOST_STEPS=100000


def sweep(
    space: Proximity, q: Array, to: Array, margin: Array, out: Array, spheres: SphereTree | None
) -> None:
    """Write 1 if the motion collides, and otherwise 0. It is for one lane."""
    search = _Sweep(space, q, to, margin, out, spheres)
    levers = search.probe()
    with branch(out[0] <= 0):
        bound_speeds(space, levers, speeds := scratch("speeds", len(levers), len(levers)))
        search.advance(speeds)


class _Sweep:
    def __init__(
        self,
        space: Proximity,
        q: Array,
        to: Array,
        margin: Array,
        is_hit: Array,
        spheres: SphereTree | None,
    ) -> None:
        self._space, self._start, self._spheres = space, q, spheres
        self._margin, self._is_hit, self._dq = margin, is_hit, scratch("dq", space.tree.nv)
        manifold.difference(space.tree, q, to, self._dq)
        is_hit[0] = 0

    def _place(self, time: Scalar) -> tuple[World, Array]:
        tree = self._space.tree
        part, q = scratch("part", tree.nv), scratch("q_now", len(self._start))
        with loop(0, tree.nv) as k:
            part[k] = time * self._dq[k]
        manifold.integrate(tree, self._start, part, q)
        return (world := World(tree, q)), self._space.place(world.poses)

    def probe(self) -> Array:
        """Check a few configurations. The ends give the levers."""
        space, times = self._space, Table("probe_times", "Fractions of a motion.", _PROBES)
        levers = zeros("levers", space.sizes["bodies"], LEVER_SIZE)
        with loop(0, len(_PROBES)) as n, branch(self._is_hit[0] <= 0):
            world, shapes = self._place(times[n])
            if space.pairs:
                any_within(space, shapes, self._margin, self._is_hit)
            if self._spheres:
                Cloud(space, world, shapes, self._spheres).any_within(self._margin[0], self._is_hit)
            with when(n, "<", 2), branch(self._is_hit[0] <= 0):
                measure_levers(space, world.poses, world.axes, shapes, self._dq, levers)
        return levers

    def advance(self, speeds: Array) -> None:
        space, count = self._space, len(self._space.bundles)
        speed = scratch("speed", count + (len(moving_ids(space)) if self._spheres else 0))
        if count:
            ends = Table("bundle_bodies", _BODIES, _bodies(space), noun="body")
            with loop(0, count) as i:
                speed[i] = sum(speeds[ends[3 * i + n]][ends[3 * i + 2]] for n in (0, 1))
        for moving in moving_shapes(space) if self._spheres else ():
            speed[count + moving.place] = speeds[space.body[moving.shape]][0]
        self._speed, self._free_until = speed, zeros("free_until", len(speed))
        self._due, self._next = zeros("due", len(speed)), scratch("next", 1)
        clock = stored("clock", [0.5, 0.5])
        with iterate(_MOST_STEPS, Status.OVERFLOW):
            self._time, self._horizon = time, _ = clock
            world, shapes = self._place(time)
            self._next[0] = FAR
            if count:
                self._renew_bundles(shapes)
            if self._spheres:
                cloud = Cloud(space, world, shapes, self._spheres)
                for moving in moving_shapes(space):
                    measure = partial(cloud.lower_bound, moving, self._margin[0])
                    self._renew(count + moving.place, -FAR, measure)
            until((self._is_hit[0] > 0) | (self._next[0] >= FAR))
            note("What would be due within another such step is measured at the next.")
            later = self._next[0]
            clock.write([later, later + _H * greatest((later - time, 0))])

    def _renew_bundles(self, shapes: Array) -> None:
        bounds = bundle_bounds(self._space, shapes)

        def measure(bundle: Index, limit: Scalar) -> Scalar:
            best = stored("best", [limit, 0])
            visit_bundle(self._space, "exact", bundle, shapes, bounds, best)
            return best[0]

        with loop(0, len(bounds)) as bundle:
            self._renew(bundle, bounds[bundle], partial(measure, bundle))

    def _renew(self, i: Index, bound: Scalar, measure: Callable[[Scalar], Scalar]) -> None:
        """Extend the time up to which something is free, by a bound of its distance if that does.

        `measure` gives the distance, or the limit that it is given if that is less.
        """
        margin, time = self._margin[0], self._time
        with branch((self._due[i] <= self._horizon) & (self._is_hit[0] <= 0)):
            speed, start = self._speed[i], self._free_until[i]
            needed = greatest((time - start, 1 - time))
            limit = let(sp.Min(let(margin + speed * needed), FAR, evaluate=False))

            def extend(distance: Scalar) -> Scalar:
                """Write the time up to which it is free, and when to measure it again."""
                step = let((distance - margin) / greatest((speed, 1 / FAR)))
                end = let(Select(time - step <= start, greatest((start, time + step)), start))
                due = sp.Min(let(end + _LEAD * step), let((1 + end) / 2), evaluate=False)
                self._free_until[i] = end
                self._due[i] = Select((distance >= limit) | (end >= 1), FAR, due)

            extend(bound)
            with branch((self._due[i] <= self._horizon + _K * (self._horizon - time))):
                extend(distance := measure(limit))
                is_near = (distance < limit) & (distance - margin < LEAST_STEP * speed)
                self._is_hit[0] = Select(is_near, 1, 0)
        self._next[0] = sp.Min(self._next[0], self._due[i], evaluate=False)


_BODIES = "Of each bundle: its two bodies, and their nearest common ancestor."


def _bodies(space: Proximity) -> list[int]:
    listed: list[int] = []
    for bundle in space.bundles:
        a, b = (space.body[space.shapes_of[2 * bundle.pairs[0] + n]] for n in (0, 1))
        listed += a, b, max({*space.tree.path(a)} & {*space.tree.path(b)}, default=0)
    return listed
