"""Checks a whole straight motion, by conservative advancement (Mirtich, 1996).

Two shapes that are d apart at the time t, and whose relative speed is at most v, keep a margin m
from t - s to t + s, for the step s = (d - m) / v. Each bundle of pairs has the time up to which it
is known to keep the margin, and an interval extends that if it reaches back to there. So nothing is
stepped over, and a pair that is far or slow is seldom measured.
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

#: A pair whose step is shorter than this fraction of the motion counts as colliding.
_LEAST_STEP = 1e-4
#: A bundle is measured only if its bounding volumes give a shorter step than this.
_SHORT_STEP = 0.03
#: A bundle is due this fraction of its last step after the time up to which it is free.
_LEAD = 0.7
#: Steps shrink as they near an obstacle, so these times are tried first. The ends must come first.
_PROBES = 1, 0, 2 / 3, 1 / 3


def sweep(
    space: Proximity, q: Array, to: Array, margin: Array, out: Array, spheres: SphereTree | None
) -> None:
    """Write 1 if the motion collides, and otherwise 0. It is for one lane."""
    search = _Sweep(space, q, to, margin, out, spheres)
    levers = search.probe()
    with branch(out[0] <= 0):
        search.advance(_speeds(space, levers, has_spheres=bool(spheres)))


def _speeds(space: Proximity, levers: Array, *, has_spheres: bool) -> Array:
    """That of each bundle's two sides against each other, and then of each shape in the world."""
    bound_speeds(space, levers, relative := scratch("relative", len(levers), len(levers)))
    bodies = []
    for bundle in space.bundles:
        a, b = (space.body[space.shapes_of[2 * bundle.pairs[0] + n]] for n in (0, 1))
        bodies += [(a, b, max({*space.tree.path(a)} & {*space.tree.path(b)}, default=0))]
    count = len(bodies) + has_spheres * len(moving_ids(space))
    bodies += [(space.body[shape], 0, 0) for shape in moving_ids(space)]
    summary = "Two bodies and their nearest common ancestor, for each bundle and moving shape."
    table = Table("swept_bodies", summary, [i for row in bodies for i in row], noun="body")
    speeds = scratch("speeds", count)
    with loop(0, count) as i:
        speeds[i] = sum(relative[table[3 * i + n]][table[3 * i + 2]] for n in (0, 1))
    return speeds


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
        space, is_hit, self._speeds = self._space, self._is_hit, speeds
        #: Both are FAR for what is free to the end.
        self._free_until, self._due = zeros("free_until", len(speeds)), zeros("due", len(speeds))
        self._next = stored("next", [0.5])
        with iterate(round(10 / _LEAST_STEP), Status.OK):
            self._time, self._next[0] = self._next[0], FAR
            world, shapes = self._place(self._time)
            if space.pairs:
                self._renew_bundles(shapes)
            if self._spheres:
                cloud, margin = Cloud(space, world, shapes, self._spheres), self._margin[0]
                for moving in moving_shapes(space):
                    measure = partial(cloud.lower_bound, moving, margin)
                    self._renew(len(space.bundles) + moving.place, margin, measure)
            until((is_hit[0] > 0) | (self._next[0] >= FAR))
        note("Only what is shown to be free counts as free, also where a number has overflowed.")
        with loop(0, len(speeds)) as i:
            is_hit[0] = Select((self._free_until[i] > 1) & (speeds[i] < FAR), is_hit[0], 1)

    def _renew_bundles(self, shapes: Array) -> None:
        bounds = bundle_bounds(self._space, shapes)

        def measure(bundle: Index, limit: Scalar) -> Scalar:
            best = stored("best", [limit, 0])
            visit_bundle(self._space, "exact", bundle, shapes, bounds, best)
            return best[0]

        with loop(0, len(bounds)) as bundle:
            self._renew(bundle, bounds[bundle], partial(measure, bundle))

    def _renew(self, i: Index, bound: Scalar, measure: Callable[[Scalar], Scalar]) -> None:
        """Extend the time up to which a bundle or a shape is free, if the search is past that.

        `measure` gives its distance, or the limit that it is given if that is less. `bound` is a
        lower bound of that, or else the margin.
        """
        margin, time, start = self._margin[0], self._time, self._free_until[i]
        with branch((start <= time) & (self._is_hit[0] <= 0)):
            speed, back = greatest((self._speeds[i], 1 / FAR)), let(time - start)
            step, enough = stored("step", [(bound - margin) / speed]), greatest((back, 1 - time))
            with branch((step[0] < _SHORT_STEP) & (step[0] < enough)):
                distance = measure(limit := let(margin + self._speeds[i] * enough))
                step[0] = Select(distance < limit, (distance - margin) / speed, enough)
                self._is_hit[0] = Select((distance < limit) & (step[0] < _LEAST_STEP), 1, 0)
            is_done, end = step[0] >= enough, let(Select(step[0] >= back, time + step[0], start))
            due = sp.Min(let(end + _LEAD * step[0]), let((end + 1) / 2), evaluate=False)
            self._free_until[i], self._due[i] = Select(is_done, FAR, end), Select(is_done, FAR, due)
        self._next[0] = sp.Min(self._next[0], self._due[i], evaluate=False)
