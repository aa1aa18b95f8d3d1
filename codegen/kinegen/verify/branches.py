"""The branches that a model's items bring to its kernels, and a few states that take them all."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from kinegen.model.formulas import Formula
from kinegen.model.items.cable_items import ContactCircleCable2D
from kinegen.model.items.laws import ForceLaw, StateEquation
from kinegen.model.material_points import MeshPoint
from kinegen.model.records import Matrix
from kinegen.model.soft.joint_items import JointSpringDamper
from kinegen.model.soft.lengths import axis_lengths
from kinegen.reference.connectors import contacts, joint_length, law_symbols
from kinegen.reference.markers import Scene
from kinegen.reference.mechanics import Reference
from kinegen.verify.states import State, spread

#: In radians. Below the first, every series for a rotation is used, and above the second none.
SERIES_BELOW, SERIES_ABOVE = 9e-4, 0.035
#: How far past a branch's edge each step aims, in ordinary changes of a coordinate. The first
#: leaves room for finite differences, and later ones fit into narrow branches.
_CLEARANCES = 0.1 * 0.4 ** np.arange(14)
#: The step of a forward difference, in the same measure.
_NUDGE = 1e-7


class Branch(NamedTuple):
    name: str
    #: Positive in the states that take the branch.
    margin: Callable[[Scene], float]

    def is_taken(self, state: State) -> bool:
        return self.margin(state.scene) > 0


def of_forces(reference: Reference) -> Iterator[Branch]:
    assembly = reference.model._assembly
    for law in assembly.of_type(ForceLaw):
        formulas = [law.tension, law.energy] if law.energy else [law.tension]
        yield from _of_law(law.title, formulas, partial(law_symbols, law))
    for equation in assembly.of_type(StateEquation):
        symbols = partial(Scene.symbols, inputs=equation.inputs)
        yield from _of_law(equation.title, [equation.rate], symbols)
    for contact in assembly.of_type(ContactCircleCable2D):
        yield from _of_contact(contact)
    for spring in assembly.of_type(JointSpringDamper):
        yield from _of_slack(spring, reference)


def _of_slack(spring: JointSpringDamper, reference: Reference) -> Iterator[Branch]:
    """Of a spring whose rest is a range: below it, within it and above it."""
    ends = np.array(spring.rest_in(reference.scope))
    if len(ends) != 2 or ends[0] == ends[1] or not axis_lengths(reference.scope, spring.joint):
        return

    def margin(lower: float, upper: float, scene: Scene) -> float:
        length = joint_length(spring.joint, scene)[0].item()
        return float(min(length - lower, upper - length))

    pieces = pairwise([0 if spring.cord_length else -np.inf, *ends, np.inf])
    for name, (lower, upper) in zip(("short", "slack", "long"), pieces, strict=True):
        if lower < upper:
            yield Branch(f"{spring.title} {name}", partial(margin, lower, upper))


def of_geometry(reference: Reference) -> Iterator[Branch]:
    """Both ways to compute the rotation of a frame on a mesh."""
    markers = reference.model._assembly.markers.items()
    places = {
        f'marker "{name}"': (m.attachment(reference.scope) or [None])[0] for name, m in markers
    }
    places |= {f'joint "{joint.name}"': joint.site for joint in reference.layout.joints}
    for name, site in places.items():
        if isinstance(site, MeshPoint) and site.turns:
            yield from _of_mesh_frame(name, site)


def _of_mesh_frame(name: str, site: MeshPoint) -> Iterator[Branch]:
    def angle(scene: Scene) -> float:
        """To first order."""
        return float(np.linalg.norm(scene.place(site).R - scene.links[site.link].R) / np.sqrt(2))

    yield Branch(f"{name} turned by little", lambda scene: SERIES_BELOW - angle(scene))
    yield Branch(f"{name} turned by much", lambda scene: angle(scene) - SERIES_ABOVE)


def _of_contact(item: ContactCircleCable2D) -> Iterator[Branch]:
    def depth(scene: Scene) -> float:
        return max(contact.depth for contact in contacts(item, scene))

    def touching(scene: Scene, sign: int) -> float:
        """With a penalty force of this sign. It is measured as a depth."""
        k = scene.value(item.stiffness) or 1.0
        return max(min(c.depth, sign * c.penalty / k) for c in contacts(item, scene))

    yield Branch(f"{item.title} apart", lambda scene: -depth(scene))
    yield Branch(f"{item.title} pressing", partial(touching, sign=1))
    if item.damping:
        yield Branch(f"{item.title} letting go", partial(touching, sign=-1))


def _of_law(
    title: str, formulas: list[Formula], symbols: Callable[[Scene], dict[str, float]]
) -> Iterator[Branch]:
    import sympy as sp

    def margin(condition: Any, scene: Scene) -> float:
        return _margin(condition, scene, symbols(scene))

    pieces = (c for formula in formulas for c in _pieces(formula.expression, sp.true))
    for condition in dict.fromkeys(pieces):
        if condition not in (sp.true, sp.false):
            yield Branch(f"{title} where {condition}", partial(margin, condition))


def _pieces(expression: Any, given: Any) -> Iterator[Any]:
    """The condition of each piece, for an expression that is used where `given` holds."""
    import sympy as sp

    parts = expression.args
    choices: list[tuple[Any, Any]] = [(part, sp.true) for part in parts]
    if isinstance(expression, sp.Piecewise):
        choices, earlier = [], sp.false
        for part, condition in parts:
            choices += [(condition, ~earlier), (part, condition & ~earlier)]
            earlier |= condition
    elif isinstance(expression, sp.Max | sp.Min):
        beats = sp.Gt if isinstance(expression, sp.Max) else sp.Lt
        choices = [(a, sp.And(*(beats(a, b) for b in parts if b != a))) for a in parts]
    elif isinstance(expression, sp.Abs | sp.sign | sp.Heaviside):
        yield from (given & (parts[0] > 0), given & (parts[0] < 0))
    if not parts:
        yield given
    for part, condition in choices:
        yield from _pieces(part, given & sp.to_nnf(condition, simplify=False))


def _margin(condition: Any, scene: Scene, known: dict[str, float]) -> float:
    if condition.is_Relational:
        return scene.evaluate(Formula(condition.gts - condition.lts), known)
    import sympy as sp

    margins = [_margin(part, scene, known) for part in condition.args]
    return float(np.min(margins) if isinstance(condition, sp.And) else np.max(margins))


def cover(
    branches: Iterable[Branch], taken: Sequence[State], starts: Sequence[State]
) -> tuple[list[State], list[Branch]]:
    """States for the branches that none of `taken` is in, and the branches not reached."""
    found: dict[State, list[Branch]] = {}
    missed = []
    for branch in branches:
        if any(map(branch.is_taken, taken)):
            continue
        # Each state costs a comparison of every kernel, so the last ones are asked to take it too.
        nearest = sorted([*list(found)[-2:], *starts], key=lambda s: not branch.is_taken(s))
        for start in nearest:
            if (state := _reach(branch, start)) is not None:
                keeps = start in found and all(other.is_taken(state) for other in found[start])
                found[state] = [*(found.pop(start) if keeps else found.get(state, [])), branch]
                break
        else:
            missed.append(branch)
    return list(found), missed


def _reach(branch: Branch, state: State) -> State | None:
    """Newton's method on the margin, along the motions that the constraints allow."""
    for clearance in _CLEARANCES:
        if (margin := branch.margin(state.scene)) > 0:
            return state
        motions = _motions(state)
        nudged = [branch.margin(state.moved(_NUDGE * motion).scene) for motion in motions]
        gradient = (np.array(nudged) - margin) / _NUDGE
        if not 0 < (slope := np.linalg.norm(gradient)) < np.inf:
            return None
        distance = clearance - margin / slope
        state = state.moved(distance * gradient / slope @ motions).assembled()
        if not state.is_assembled:
            return None
    return None


def _motions(state: State) -> Matrix:
    """By rows, changes of ordinary size that keep the constraints to first order."""
    reference, scale = state.reference, spread(state.reference)
    free = np.linalg.qr(state.rows.motions / scale[:, None])[0].T
    count, dof, aux = len(free), reference.dof, len(reference.aux)
    motions = np.zeros((2 * count + aux, 2 * dof + aux))
    motions[:count, :dof] = free * scale
    motions[count : 2 * count, dof : 2 * dof] = free * scale
    motions[2 * count :, 2 * dof :] = np.eye(aux)
    return motions
