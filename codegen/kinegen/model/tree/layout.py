"""Checks that links and joints form a tree, and gives each joint its coordinates."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NoReturn

from kinegen.model.flexible.cables import Cable
from kinegen.model.flexible.modal_links import ModalLink
from kinegen.model.options import Options
from kinegen.model.parameters import Parameter, variable_joint, variable_link, within
from kinegen.model.records import GROUND, Deformation, Ground, Joint, Link, MocapJoint
from kinegen.model.values import about, chosen
from kinegen_runtime import ModelError
from kinegen_runtime.errors import listing, suggestion

MAX_MOVING_JOINTS = 500
MAX_LINKS = 10_000

Flexible = Cable | ModalLink


@dataclass(frozen=True)
class Drive:
    """A moving joint's k-th position is multiplier * q[position + k] + offset."""

    position: int
    velocity: int
    multiplier: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True)
class Layout:
    """A checked tree. Mappings are keyed by the name of a joint's child link.

    A floating base is a floating joint from the ground, named "" and listed first.
    """

    links: Mapping[str, Link]
    fixed_root: str | None
    #: Every joint, depth first.
    joints: tuple[Joint, ...]
    #: The joints that own coordinates, in the order of `q`.
    independent: tuple[Joint, ...]
    drives: Mapping[str, Drive] = field(repr=False)
    #: The position of each joint that does not move: fixed, locked, or following such a one.
    held: Mapping[str, tuple[float, ...]] = field(repr=False)
    #: Each has a `Deformation` at the end of `independent`.
    flexible: Mapping[str, Flexible] = field(repr=False)

    @property
    def cables(self) -> dict[str, Cable]:
        return {name: body for name, body in self.flexible.items() if isinstance(body, Cable)}

    @property
    def modal_links(self) -> dict[str, ModalLink]:
        return {name: body for name, body in self.flexible.items() if isinstance(body, ModalLink)}

    @property
    def position_count(self) -> int:
        return sum(joint.position_count for joint in self.independent)

    @property
    def velocity_count(self) -> int:
        return sum(joint.velocity_count for joint in self.independent)

    @property
    def moving_links(self) -> list[str]:
        """The children of the joints that move: in the order of q, then those of mimic joints."""
        return [name for name in self.drives if name in self.links]

    @property
    def parameters(self) -> list[Parameter]:
        parts: list[Link | Joint] = [*self.links.values(), *self.joints]
        return list(within([part.variables for part in parts]))

    @property
    def mocap(self) -> dict[str, tuple[float, ...]]:
        """The default pose of each mocap body, in MuJoCo's order."""
        return {joint.child: joint.pose for joint in self.joints if isinstance(joint, MocapJoint)}

    @property
    def neutral(self) -> list[float]:
        return [value for joint in self.independent for value in joint.neutral]


def lay_out(
    links: Mapping[str, Link],
    joints: Mapping[str, Joint],
    options: Options,
    flexible: Mapping[str, Flexible],
) -> Layout:
    links, joints = dict(links), dict(joints)
    for name in chosen(options.variable_inertia, links, "variable_inertia", "link"):
        links[name] = variable_link(links[name])
    for name in chosen(options.variable_placement, joints, "variable_placement", "joint"):
        joints[name] = variable_joint(joints[name])
    armatures, locks = dict(options.armature), dict(options.lock)
    for name in chosen(armatures, joints, "armature", "joint"):
        if (joint := joints[name]).velocity_count != 1:
            _refuse(joint, f"armature needs a joint with one axis, and this one is {joint.type}")
        joints[name] = replace(joint, armature=armatures[name])

    if not links and not flexible:
        raise ModelError("the model has no links")
    root, ordered = _tree_order(links, list(joints.values()))
    held = {joint.child: joint.neutral for joint in ordered if joint.type == "fixed"}
    for name in chosen(locks, joints, "lock", "joint"):
        held[joints[name].child] = _locked_at(joints[name], locks[name])

    moving = [joint for joint in joints.values() if joint.child not in held]
    if len(moving) > MAX_MOVING_JOINTS:
        raise ModelError(
            f"the model has {len(moving)} moving joints and the limit is {MAX_MOVING_JOINTS}; "
            "lock some with lock="
        )
    followers = {joint.name: joint for joint in moving if options.mimic and joint.mimic}
    independent = _coordinate_order(
        [joint for joint in moving if joint.name not in followers], ordered, options
    )
    if options.floating_base:
        if root is None:
            raise ModelError("floating_base needs a root link, but every link hangs on GROUND")
        base = Joint("", "floating", GROUND, root)
        root, ordered, independent = None, [base, *ordered], [base, *independent]

    for body in flexible.values():
        if (name := body.coordinates_name) in links or name in joints:
            raise ModelError(f'{body.title}: a link or joint is also named "{name}"')
    independent += deformations(flexible)

    drives, position, velocity = {}, 0, 0
    for joint in independent:
        drives[joint.child] = Drive(position, velocity)
        position, velocity = position + joint.position_count, velocity + joint.velocity_count
    for joint in followers.values():
        with about(f'joint "{joint.name}"', joint.where):
            leader, multiplier, offset = _first_leader(joint, followers, joints)
        if leader.child in held:
            held[joint.child] = (multiplier * sum(held[leader.child]) + offset,)
        else:
            drives[joint.child] = replace(
                drives[leader.child], multiplier=multiplier, offset=offset
            )
    return Layout(links, root, tuple(ordered), tuple(independent), drives, held, dict(flexible))


def deformations(flexible: Mapping[str, Flexible]) -> tuple[Joint, ...]:
    return tuple(Deformation.of(body.coordinates_name, body.neutral) for body in flexible.values())


def _tree_order(links: Mapping[str, Link], joints: list[Joint]) -> tuple[str | None, list[Joint]]:
    """The root link, and the joints depth first."""
    inboard: dict[str | Ground, Joint] = {}
    outboard: dict[str | Ground, list[Joint]] = defaultdict(list)
    for joint in joints:
        for role, name in ("parent", joint.parent), ("child", joint.child):
            if name is not GROUND and name not in links:
                _refuse(joint, f'its {role} link "{name}" does not exist.{suggestion(name, links)}')
        if joint.child in inboard:
            _refuse(
                joint,
                f'link "{joint.child}" is already the child of joint '
                f'"{inboard[joint.child].name}", which makes a loop. Remove one of the two '
                "and close the loop with a constraint",
            )
        inboard[joint.child] = joint
        outboard[joint.parent].append(joint)

    roots = [name for name in links if name not in inboard]
    if len(roots) > 1:
        with about(f'link "{roots[1]}"', links[roots[1]].where):
            raise ModelError(
                f"the links form separate trees, with the roots {listing(roots)}. "
                "Join them with a joint, or remove the links that are not used"
            )
    ordered: list[Joint] = []
    pending = [*(outboard[roots[0]] if roots else ()), *outboard[GROUND]][::-1]
    while pending:
        ordered.append(pending.pop())
        pending += outboard[ordered[-1].child][::-1]
    if len(ordered) < len(joints):
        reached = {joint.name for joint in ordered}
        cut_off = [joint for joint in joints if joint.name not in reached]
        names = listing([joint.name for joint in cut_off])
        _refuse(cut_off[0], f"a loop keeps the joints {names} from a root link. Remove one")
    return (roots[0] if roots else None), ordered


def _coordinate_order(joints: list[Joint], tree: list[Joint], options: Options) -> list[Joint]:
    order: Sequence[str] | None = options.joint_order
    if order is None:
        return joints
    by_name = {joint.name: joint for joint in joints}
    if order == "breadth_first":
        depth: dict[str | Ground, int] = defaultdict(int)
        for joint in tree:
            depth[joint.child] = depth[joint.parent] + 1
        # Within one level, depth-first order is breadth-first order.
        return [j for j in sorted(tree, key=lambda j: depth[j.child]) if j.name in by_name]
    for name in order:
        if name not in by_name:
            raise ModelError(
                f'joint_order names "{name}", which is not a joint with coordinates of its own '
                f"(fixed, locked and mimic joints have none).{suggestion(name, by_name)}"
            )
        if order.count(name) > 1:
            raise ModelError(f'joint_order names "{name}" twice')
    if missing := [name for name in by_name if name not in order]:
        raise ModelError(f"joint_order leaves out {listing(missing)}")
    return [by_name[name] for name in order]


def _first_leader(
    joint: Joint, followers: Mapping[str, Joint], joints: Mapping[str, Joint]
) -> tuple[Joint, float, float]:
    """Follow a chain of mimic joints to its start, composing the multipliers and offsets."""
    multiplier, offset, chain = 1.0, 0.0, {joint.name: None}
    while joint.name in followers and (mimic := joint.mimic):
        if mimic.leader not in joints:
            raise ModelError(
                f'"{joint.name}" mimics "{mimic.leader}", which does not exist.'
                f"{suggestion(mimic.leader, joints)} Pass mimic=False (--no-mimic) to give "
                "each follower a coordinate of its own"
            )
        if mimic.leader in chain:
            raise ModelError(
                f"the joints {listing(list(chain))} mimic one another in a cycle. "
                "Remove one mimic, or pass mimic=False (--no-mimic)"
            )
        if max(joint.velocity_count, joints[mimic.leader].velocity_count) > 1:
            raise ModelError("only joints with one axis can mimic or be mimicked")
        multiplier, offset = multiplier * mimic.multiplier, offset + multiplier * mimic.offset
        joint = joints[mimic.leader]
        chain[joint.name] = None
    return joint, multiplier, offset


def _locked_at(joint: Joint, value: tuple[float, ...] | None) -> tuple[float, ...]:
    if value is None:
        return joint.neutral
    if len(value) != joint.position_count:
        _refuse(joint, f"lock gives {len(value)} value(s) for {joint.position_count} coordinate(s)")
    if joint.has_quaternion and not any(value[-4:]):
        _refuse(joint, "lock gives a zero quaternion")
    return value


def _refuse(joint: Joint, problem: str) -> NoReturn:
    with about(f'joint "{joint.name}"', joint.where):
        raise ModelError(problem)
