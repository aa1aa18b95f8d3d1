"""The cases in which kernels are compared: ordinary ones, and one for each branch of the code."""

from __future__ import annotations

import enum
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kinegen.derive.soft.contact_pairs import DEFAULT_CONTACTS
from kinegen.model.items.connectors import SpringDamper
from kinegen.model.items.laws import ForceLaw
from kinegen.model.records import Matrix
from kinegen.model.soft.scene import Scene
from kinegen.reference.connectors import law_symbols
from kinegen.reference.flexible import FlexibleReference
from kinegen.reference.frames import MovingFrame
from kinegen.reference.material_points import deformation
from kinegen.reference.soft.rows import all_limits, distances
from kinegen.verify import branches, shape_states, states, ties, touching
from kinegen.verify.actuator_branches import of_actuators
from kinegen.verify.goals import untangled
from kinegen.verify.states import State
from kinegen.verify.subject import Subject
from kinegen.verify.tendon_branches import of_tendons
from kinegen_runtime import CoordinateForce, Force, Load, MassLoad, Torque
from kinegen_runtime.native.loads import AnyLoad
from kinegen_runtime.package.manifest import Target

#: In radians: zero, both sides of each threshold of a series, and both sides of half a turn.
_TURNS = (0.0, 1e-8, 9e-4, 1.1e-3, 1.9e-3, 2.1e-3, 0.03, 0.035, 3.1, 3.2)
#: How far one time step turns a quaternion, in radians: either side of the series' threshold.
_STEP_TURNS = (7e-4, 1.5e-3)
#: What accelerations may add to a coordinate in the step of a special case, in radians or metres.
_DRIFT = 1e-4
#: Whole turns that come to 1.26e5 rad. Past 1e5 rad, kernels take their sines in another way.
_WINDING = 20_000 * 2 * np.pi
#: Such an angle is rounded to 1.5e-11 rad, so errors may be this many times the tolerance.
_WOUND_ALLOWANCE = 100.0
#: The same where an effort presses a soft constraint: the two cancel to 1 - d, about a twentieth.
_PRESSED = 20.0
#: In seconds: steps for which some of the damping is stiff, and all of it.
_LONG_STEPS = 0.1, 1000.0
_MOST_DRAWS = 8


class Topic(enum.Flag):
    """What a case is about. A kernel is compared in the cases whose topics it depends on."""

    ORDINARY = enum.auto()
    #: The frames of links and markers.
    GEOMETRY = enum.auto()
    #: Frames in states that connectors and constraints would not allow.
    FREE_GEOMETRY = enum.auto()
    #: The pieces of laws, and contact.
    FORCES = enum.auto()
    #: Connectors whose ends coincide.
    ZERO_LENGTH = enum.auto()
    #: A given displacement of a quaternion.
    TURN = enum.auto()
    #: The displacement of a quaternion in a time step.
    STEP_TURN = enum.auto()
    #: Soft constraints that have just begun to act.
    TOUCH = enum.auto()
    #: The branches of the collision routines and of the softness, which all steps share.
    SOFT_ROWS = enum.auto()
    #: Those of them in which the contacts have no derivative.
    SINGULAR_CONTACT = enum.auto()
    #: The features by which shapes meet, and contacts that couple several bodies.
    FEATURES = enum.auto()
    #: A step so long that it adds inertia for stiff damping.
    STIFF = enum.auto()


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    topic: Topic
    state: State
    #: A second position, and the tangent vectors that follow the state's velocity.
    other_position: Matrix
    tangents: Matrix
    duration: float
    has_loads: bool
    #: A zero or a one for each rigid contact.
    active: Matrix
    controls: Matrix
    #: How many times the tolerance its errors may be.
    allowance: float = 1.0
    #: What errors are measured against, if large forces cancel in this state.
    least_size: float = 0.0


class Cases:
    def __init__(
        self, reference: FlexibleReference, subject: Subject, rng: np.random.Generator, samples: int
    ) -> None:
        self._nominal, self.rng, manifest = reference, rng, subject.manifest
        self.loads = [load for target in manifest.targets for load in _loads(target, rng)]
        self.all: list[Case] = []
        max_contacts = reference.soft.max_contacts if reference.soft else None
        self.judge = ties.Judge(subject.round_off, max_contacts or DEFAULT_CONTACTS)
        self._contact_count = len(manifest.contacts)
        #: The branches that no case takes.
        self.missed: list[tuple[Topic, str]] = []
        self._quaternions = [
            (slice(position.stop - 4, position.stop), slice(velocity.start, velocity.start + 3))
            for joint, position, velocity in reference.joint_slices()
            if joint.has_quaternion
        ]
        # Constraints may tie the robot to the ground, and then its base has to stay.
        moves_base = manifest.has_base_frame and not manifest.constraints
        for sample in range(samples):
            state = self._random_state(states.random_settings(reference, rng, moves_base))
            if sample % 2:
                state = replace(state, q=self._negated(state.q))
            self._add("an ordinary state", Topic.ORDINARY, state)
        self.ordinary = [case.state for case in self.all]
        self._add_turns()
        if subject.round_off <= np.finfo(float).eps:  # Single precision takes sines in one way.
            self._add_large_angles()
        self._add_branches()
        self._add_zero_lengths()
        if reference.soft and reference.soft.mujoco_methods:
            self._add_touches(reference.soft)
        for duration in _LONG_STEPS if reference.damping.coordinates else ():
            name = f"a step of {duration:g} s"
            self.all.append(replace(self.all[0], name=name, topic=Topic.STIFF, duration=duration))

    def _random_state(self, reference: FlexibleReference) -> State:
        """If one is found, a state in which the contacts are well defined and fit into the pool."""
        for _ in range(_MOST_DRAWS):
            if self.judge.is_clear(state := untangled(states.random_state(reference, self.rng))):
                break
        return state

    def _add(self, name: str, topic: Topic, state: State, **changes: Any) -> None:
        reference, duration = state.reference, states.time_step(state)
        if topic != Topic.ORDINARY:
            duration = min(duration, _calm_step(state))
        case = Case(
            name,
            topic,
            state,
            states.random_position(reference, self.rng),
            self.rng.normal(size=(2, reference.dof)),
            duration,
            has_loads=len(self.all) % 2 == 1,
            active=self._active(),
            controls=touching.controls(reference.soft, self.rng) if reference.soft else np.zeros(0),
        )
        self.all.append(replace(case, **changes))

    def _not_found(self, name: str, topic: Topic) -> None:
        self.missed.append((topic, f"{name}, as no such state was found"))

    def _active(self) -> Matrix:
        """All the contacts at first, and then each in two cases out of three."""
        turns = np.arange(self._contact_count) + len(self.all)
        return np.sign(turns % 3.0) if self.all else np.ones(len(turns))

    def _negated(self, q: Matrix) -> Matrix:
        """The same configuration, with the other sign of each quaternion."""
        q = q.copy()
        for quaternion, _ in self._quaternions:
            q[quaternion] *= -1
        return q

    def _spinning(self, state: State, speed: float) -> State:
        qd = state.qd.copy()
        for _, spin in self._quaternions:
            qd[spin] *= speed / (np.linalg.norm(qd[spin]) or 1.0)
        return replace(state, qd=qd)

    def _add_turns(self) -> None:
        if not self._quaternions:
            return
        for i, angle in enumerate(_TURNS):
            state = self._spinning(self.ordinary[i % 2], angle)
            end = state.reference.integrate(state.q, state.qd)
            case = replace(
                self.all[0], name=f"a turn of {angle:g} rad", topic=Topic.TURN, state=state
            )
            self.all += (replace(case, other_position=q) for q in (end, self._negated(end)))
        for angle, start in zip(_STEP_TURNS, self.ordinary, strict=False):
            duration = min(states.time_step(start), _calm_step(start))
            state = self._spinning(start, angle / duration).assembled()
            # Constraints share the speed out among the joints, so the step is fitted afterwards.
            speed = max(float(np.linalg.norm(state.qd[spin])) for _, spin in self._quaternions)
            name = f"a step that turns a quaternion by {angle:g} rad"
            if state.is_assembled and speed * duration > angle / 10:
                self._add(name, Topic.STEP_TURN, state, duration=angle / speed)
            else:
                self.missed.append((Topic.STEP_TURN, name))

    def _add_large_angles(self) -> None:
        """Forces are compared only where whole turns change nothing: no spring may be wound up."""
        name, start = "angles past 1e5 rad", self.ordinary[0]
        windings = [
            _WINDING * np.eye(len(start.q))[position.stop - 1]
            for joint, position, _ in self._nominal.joint_slices()
            if joint.type in ("revolute", "continuous", "planar")
        ]

        def wound(windings: list[Matrix]) -> State:
            return replace(start, q=start.q + sum(windings))

        if not windings:
            return
        topic = Topic.GEOMETRY
        if not _is_same_state(start, wound(windings)):
            self._add(name, Topic.FREE_GEOMETRY, wound(windings), allowance=_WOUND_ALLOWANCE)
            topic = Topic.FORCES
            windings = [w for w in windings if _is_same_state(start, wound([w]))]
        if windings:
            self._add(name, topic, wound(windings), allowance=_WOUND_ALLOWANCE)
        else:
            self.missed.append((topic, f"{name}, which would wind up a connector or a constraint"))

    def _add_branches(self) -> None:
        # The slowest kernels are compared in the first two ordinary states only.
        taken = self.ordinary[:2]
        starts = list(self.ordinary)
        if self._nominal.layout.modal_links:
            starts.append(_hardly_deformed(starts[0]))
        for topic, wanted in (
            (Topic.GEOMETRY, branches.of_geometry(self._nominal)),
            (Topic.FORCES, branches.of_forces(self._nominal)),
            (Topic.FORCES, of_tendons(self._nominal)),
            (Topic.FORCES, of_actuators(self._nominal)),
        ):
            found, missed = branches.cover(wanted, taken, starts)
            for state in found:
                self._add("a state that was found for a branch", topic, state)
            for branch in missed:
                self._not_found(branch.name, topic)

    def _add_touches(self, soft: Scene) -> None:
        """Steps are compared at the model's own time step, at which implicit damping matters."""
        finder = touching.StateFinder(soft, self.ordinary, self.rng, self.judge)
        for name, state in finder.just_active():
            if state is None:
                self._not_found(name, Topic.TOUCH)
            else:
                self._add(name, Topic.TOUCH, state, duration=soft.timestep)
        state = finder.at_rest()
        holding = state.reference.inverse_dynamics(state.q, state.qd, state.qd)
        controls = touching.idle_controls(soft, state, self.rng)
        inputs: dict[str, Any] = {
            "tangents": holding[None],
            "controls": controls,
            "has_loads": False,
        }
        for topic, duration in (Topic.TOUCH, soft.timestep), (Topic.SOFT_ROWS, finder.long_step):
            self._add("rest", topic, state, duration=duration, **inputs)
        self._add_pressed(Topic.SOFT_ROWS, shape_states.shape_branches(finder))
        self._add_pressed(Topic.SOFT_ROWS, finder.softness_branches())
        self._add_pressed(Topic.SOFT_ROWS, shape_states.in_gap(finder))
        self._add_pressed(Topic.SOFT_ROWS, shape_states.far_ends(finder))
        self._add_pressed(Topic.FEATURES, shape_states.shape_features(finder))
        self._add_pressed(Topic.FEATURES, shape_states.crowd(finder))

    def _add_pressed(self, topic: Topic, found: touching.Found) -> None:
        for name, pressed in found:
            if pressed is None:
                self._not_found(name, topic)
            else:
                state, efforts, duration, is_singular = pressed
                inputs: dict[str, Any] = {"tangents": efforts[None], "duration": duration}
                own = Topic.SINGULAR_CONTACT if is_singular else topic
                self._add(name, own, state, allowance=_PRESSED, **inputs)

    def _add_zero_lengths(self) -> None:
        """Only exact zeros take this branch, and so it is sought in the model's neutral state."""
        reference = self._nominal
        state = State(reference, np.array(reference.layout.neutral), np.zeros(reference.dof))
        assembly, names = reference.model._assembly, []
        for item in (x for x in assembly.items.values() if isinstance(x, SpringDamper | ForceLaw)):
            a, b = item.states(state.scene)
            if not isinstance(a, MovingFrame):
                continue
            # A tension at zero length has no direction, and so no right answer.
            if np.array_equal(a.p, b.p) and _is_slack(item, state):
                names.append(item.title)
            elif isinstance(item, SpringDamper) and _is_slack(item, state):
                self.missed.append((Topic.ZERO_LENGTH, f"{item.title} at zero length"))
        if names:
            name, usual = f"{', '.join(names)} at zero length", self.ordinary[0]
            forces = np.abs(usual.reference.passive_forces(usual.q, usual.qd))
            self._add(name, Topic.ZERO_LENGTH, state, least_size=1e-3 * np.nanmax([0, *forces]))


def _loads(target: Target, rng: np.random.Generator) -> list[AnyLoad]:
    """One of each kind that the target can take."""
    name, (a, b, c) = target.name, rng.normal(size=(3, 3))
    loads: dict[str, list[AnyLoad]] = {
        "position": [Force(name, a)],
        "orientation": [
            Load(name, a, b),
            Force(name, c, body_fixed=True, point=a),
            Torque(name, b),
            Torque(name, c, body_fixed=True),
        ],
        "mass": [MassLoad(name, b)],
        "coordinate": [CoordinateForce(name, a[0])],
    }
    return [load for quantity in target.provides for load in loads.get(quantity, ())]


def _is_slack(item: SpringDamper | ForceLaw, state: State) -> bool:
    """Whether it has no tension at rest with zero length."""
    scene = state.scene
    if isinstance(item, ForceLaw):
        return scene.evaluate(item.tension, law_symbols(item, scene) | {"length": 0.0}) == 0
    return not scene.value((item.reference_length, item.velocity_offset, item.force)).any()


def _hardly_deformed(state: State) -> State:
    layout, change = state.reference.layout, np.zeros(state.reference.dof)
    for name in layout.modal_links:
        amplitudes, rates = deformation(layout, name, state.q)
        change -= 0.999 * amplitudes @ rates
    return replace(state, q=state.reference.integrate(state.q, change)).assembled()


def _calm_step(state: State) -> float:
    """A time step in which the forces move nothing by more than `_DRIFT`."""
    forces = state.reference.bias_forces(state.q, state.qd)
    if not np.isfinite(forces).all():
        return np.inf
    qdd = np.linalg.lstsq(state.mass_matrix, forces, rcond=None)[0]
    return float(np.sqrt(_DRIFT / np.abs(qdd).max(initial=1.0)))


def _is_same_state(a: State, b: State) -> bool:
    """Whether the links, the connectors, the constraints and the soft limits are as they were."""

    def effects(state: State) -> list[Matrix]:
        reference, q, qd = state.reference, state.q, state.qd
        limits = all_limits(reference.soft) if reference.soft else []
        return [
            np.array([min(gap, 0) for x in limits for gap, _ in distances(x, state.scene)]) - 1,
            reference.forward_kinematics_all(q),
            reference.passive_forces(q, qd),
            reference.aux_rates(q, qd),
            1 + reference.equations(q)[0],
        ]

    return all(
        np.abs(x - y).max(initial=0.0) <= 1e-8 * np.abs(x).max(initial=0.0)
        for x, y in zip(effects(a), effects(b), strict=True)
    )
