"""States that take the branches of the collision routines, and that couple several bodies."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from kinegen.model.soft.scene import ContactPair, Geom
from kinegen.verify import goals
from kinegen.verify.features import (
    Feature,
    Meeting,
    ball_radius,
    feature,
    meeting_at,
    meetings,
    outermost,
    thickness,
)
from kinegen.verify.goals import approach, stepped, untangled, width
from kinegen.verify.shape_branches import branches
from kinegen.verify.states import State
from kinegen.verify.touching import DEPTHS, REACHES, Found, Reached, StateFinder, links_of, title_of

#: The depth at which features meet, and that of a centre inside a shape, in half sizes.
_MEETING_DEPTH, _INSIDE_DEPTH = 0.06, 0.25
#: The most pairs of moving bodies that are brought to touch at once.
_CROWD = 8
#: With this many coordinates between them, two links can take any relative pose.
_FREE = 6


def shape_branches(finder: StateFinder) -> Found:
    """For each listed branch of a collision routine. Those not found share one name."""
    for title, pairs in finder.pairs_by(title_of).items():
        missed, by_pair = [], [(pair, branches(pair)) for pair in pairs]
        for n, (name, branch) in enumerate(by_pair[0][1].items()):
            own = [partial(goals.of_branch, pair, x[name]) for pair, x in by_pair]
            if found := finder.reach(own, n):
                pressed = finder.pressed(*found, sliding=2)
                yield f"{title} ({name})", pressed._replace(is_singular=branch.is_singular)
            else:
                missed.append(name)
        if missed:
            yield f"{title} ({'; '.join(missed)})", None


def shape_features(finder: StateFinder) -> Found:
    """For each two features of the kinds of shape that have no listed branches."""
    for title, pairs in finder.pairs_by(title_of).items():
        if branches(pairs[0]):
            continue
        wanted = meetings(pairs[0].first, pairs[0].second)
        found = _meetings(finder, pairs, wanted)
        for meeting, reached in found.items():
            yield f"{title} ({meeting})", finder.pressed(*reached, sliding=2)
        missed = [meeting for meeting in wanted if meeting not in found]
        if missed:
            yield f"{title} ({'; '.join(map(str, missed))})", None


def far_ends(finder: StateFinder) -> Found:
    """Two links that touch at their outermost points, where bounding spheres barely overlap.

    It is no branch of the code, so it is not missed if the joints do not allow it.
    """
    solids = [x for x in finder.soft.pairs if x.first.kind not in ("plane", "height_field")]
    if not solids:
        return
    counts = Counter(map(links_of, solids))
    links = links_of(
        max(solids, key=lambda x: (min(finder.freedom(x), _FREE), counts[links_of(x)]))
    )
    pairs = [pair for pair in solids if links_of(pair) == links]
    ends: dict[Geom, tuple[float, Feature]] = {}
    for side in {pair.first for pair in pairs}, {pair.second for pair in pairs}:
        centre = np.mean(sorted(geom.placement.xyz for geom in side), axis=0)
        ends |= {geom: outermost(geom, centre) for geom in side}
    pair = max(pairs, key=lambda pair: ends[pair.first][0] + ends[pair.second][0])
    features = ends[pair.first][1], ends[pair.second][1]
    tries = (_meet(pair, features, finder.start(0, reach)) for reach in REACHES[1:4])
    if found := next((met for met in tries if met and finder.is_usable(met[0])), None):
        yield "two links that touch at their far ends", finder.pressed(*found)


def crowd(finder: StateFinder) -> Found:
    """Contacts that couple several moving bodies, as far as they can touch at once."""
    frames = finder.neutral.scene.links
    by_links: dict[object, ContactPair] = {}
    for pair in sorted(finder.ranked, key=lambda pair: finder.freedom(pair) < _FREE):
        links = frozenset((pair.first.link, pair.second.link))
        if all(frames[link].J.any() for link in links):
            by_links.setdefault(links, pair)
    name, pairs = "several pairs of moving bodies in contact", list(by_links.values())[:_CROWD]
    for count in range(len(pairs), 1, -1):
        goal = partial(goals.of_pairs, pairs[:count], (DEPTHS[0][0], 3.0))
        state = approach(goal, finder.start(count, REACHES[0]))
        bounds = goal(state)
        if np.sum(bounds.rows[1:, 0] > 0) > 1 and finder.is_usable(state):
            yield name, finder.pressed(state, bounds, sliding=1)
            return
    if len(pairs) > 1:
        yield name, None


def in_gap(finder: StateFinder) -> Found:
    """A contact that is detected, and has no rows."""
    if pairs := [pair for pair in finder.ranked if pair.gap][: len(REACHES)]:
        gaps = [(x, -x.gap / width(x.softness)) for x in pairs]
        found = finder.reach([partial(goals.of_pair, x, (0.8 * g, 0.2 * g)) for x, g in gaps], 0)
        yield "a contact in its gap", found and finder.pressed(*found)


def _meetings(
    finder: StateFinder, pairs: list[ContactPair], wanted: list[Meeting]
) -> dict[Meeting, Reached]:
    """States without doubts are preferred. The search ends if two rounds find nothing new."""
    found: dict[Meeting, Reached] = {}
    pending, counts = list(wanted), [-1, 0]
    for turn, reach in enumerate(REACHES):
        pair = pairs[turn % len(pairs)]
        for n, aim in enumerate(list(pending)):
            if aim not in pending or not (met := _aim(finder, pair, aim, finder.start(n, reach))):
                continue
            reached = meeting_at(*goals.shapes(pair, met[0]), goals.closest(pair, met[0]))
            if reached in pending and not finder.judge.overflows(met[0]):
                if reached in found or not finder.judge.doubt(met[0]):
                    pending.remove(reached)
                found[reached] = met
        counts.append(len(found))
        if counts[-1] == counts[-3]:
            break
    return found


def _aim(finder: StateFinder, pair: ContactPair, aim: Meeting, state: State) -> Reached | None:
    a, b = goals.shapes(pair, state)
    features = feature(a, aim.first, b, finder.rng), feature(b, aim.second, a, finder.rng)
    return _meet(pair, features, state, is_inside=aim.is_inside)


def _meet(
    pair: ContactPair, features: Sequence[Feature], state: State, *, is_inside: bool = False
) -> Reached | None:
    """Brings two features together, and then sets the depth of whatever touches."""
    depth = _MEETING_DEPTH * thickness(pair.first, pair.second)
    slack = depth / 2
    if is_inside:
        slack = _INSIDE_DEPTH * thickness(pair.second) / 2
        depth = pair.margin + ball_radius(pair.first, pair.second) + 2 * slack
    meeting = partial(goals.of_features, pair, features, depth)
    if meeting(state := approach(meeting, state)).are_met:
        state = untangled(state, meeting)
    unit = width(pair.softness)
    goal = partial(goals.of_pair, pair, ((depth - slack) / unit, (depth + slack) / unit))
    bounds = goal(state := approach(goal, state))
    return (state, bounds) if bounds.are_met and stepped(state).is_assembled else None
