"""Collects links, joints and items, however they were described."""

from __future__ import annotations

import math
import warnings
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Unpack, cast, overload

import numpy as np
from numpy.typing import ArrayLike

from kinegen.model import values
from kinegen.model.fingerprint import fingerprint
from kinegen.model.flexible.cables import Cable, CableName
from kinegen.model.flexible.modal_links import ModalLink
from kinegen.model.functions import Function, Trace
from kinegen.model.item import Item
from kinegen.model.items import closures
from kinegen.model.items.assembly import Assembly
from kinegen.model.items.flexible_markers import MarkerSuperElementRigid
from kinegen.model.items.nodes import FirstOrderNode, PointMass
from kinegen.model.model_warnings import model_warnings
from kinegen.model.options import ModelOptions, Options, updated
from kinegen.model.parameters import Constant, Constants, defaults, joint_variables, link_variables
from kinegen.model.records import GROUND, JOINT_SIZES, ZERO, Ground, Joint, JointType, Link, Mimic
from kinegen.model.soft.joint_items import DryFriction
from kinegen.model.soft.scene import Scene
from kinegen.model.tree.draft import Draft
from kinegen.model.tree.layout import MAX_LINKS, Flexible, Layout, lay_out
from kinegen.model.tree.scope import Scope
from kinegen.model.values import about
from kinegen_runtime import ModelError, ModelWarning
from kinegen_runtime.errors import listing
from kinegen_runtime.native.loads import AnyLoad


class BaseModel:
    """What the compiler reads and a file reader fills. `kinegen.Model` adds the readers to it."""

    #: A file reader's warnings. An attribute that older pickles lack needs a default like this one.
    _file_warnings: tuple[str, ...] = ()
    _functions: tuple[Trace, ...] = ()

    def __init__(self, name: str = "robot", **options: Unpack[ModelOptions]) -> None:
        self.name = values.name_of(name, "the robot's name")
        self._links: dict[str, Link] = {}
        self._joints: dict[str, Joint] = {}
        self._first_order: dict[str, tuple[float, ...]] = {}
        self._flexible: dict[str, Flexible] = {}
        self._assembly = Assembly()
        self._options = Options()
        self._warned: list[str] = []
        self._configure(options)

    @property
    def links(self) -> tuple[Link, ...]:
        return tuple(self._links.values())

    @property
    def joints(self) -> tuple[Joint, ...]:
        return tuple(self._joints.values())

    @property
    def fingerprint(self) -> str:
        """A hash of the content, whatever file or program it came from."""
        digests = [function.digest for function in self._functions]
        mechanics = self._mechanics_fingerprint
        return fingerprint((mechanics, digests)) if digests else mechanics

    @property
    def _mechanics_fingerprint(self) -> str:
        """Without the user's functions, on which no other kernel depends."""
        assembly, bodies = self._assembly, (self.links, self.joints, self._flexible)
        items = self._first_order, assembly.markers, assembly.items
        return fingerprint((self.name, self._options, bodies, items))

    def add_link(
        self,
        name: str,
        *,
        mass: Constant = 0.0,
        com: Constants = ZERO,
        inertia: Constants = ZERO,
        rpy: ArrayLike | None = None,
        quat_xyzw: ArrayLike | None = None,
        where: str = "",
    ) -> str:
        """Add a rigid body and return its name.

        `inertia` is about the centre of mass `com`: a 3x3 matrix, its diagonal, or ixx, ixy, ixz,
        iyy, iyz, izz. It is in the link's axes, or in axes turned by `rpy` or `quat_xyzw`.
        `where`, such as "arm.urdf:12", starts every error about the link.
        """
        with about(f'link "{name}"', where):
            self._check_new(name, self._links)
            if name in self._assembly.markers:
                raise ModelError("a marker has this name, and links and markers share their names")
            if len(self._links) == MAX_LINKS:
                raise ModelError(f"a model is limited to {MAX_LINKS} links")
            axes = np.array(values.placement(ZERO, rpy, quat_xyzw).rotation)
            tensor = axes @ values.inertia_tensor(defaults(inertia)) @ axes.T
            link = Link(
                str(name),
                values.amount(defaults(mass), "mass"),
                values.triple(defaults(com), "the centre of mass"),
                values.rows((tensor + tensor.T) / 2),
                where=where,
            )
            is_turned = rpy is not None or quat_xyzw is not None
            self._links[name] = link_variables(link, mass, com, inertia, is_turned=is_turned)
        return name

    def add_joint(
        self,
        name: str,
        type: JointType,
        parent: str | Ground,
        child: str,
        *,
        xyz: Constants = ZERO,
        rpy: Constants | None = None,
        quat_xyzw: ArrayLike | None = None,
        axis: ArrayLike = (1.0, 0.0, 0.0),
        limits: ArrayLike = (-math.inf, math.inf),
        effort_limit: float = math.inf,
        velocity_limit: float = math.inf,
        damping: float = 0.0,
        friction: float = 0.0,
        armature: float = 0.0,
        mimic: Mimic | None = None,
        reference: ArrayLike | None = None,
        where: str = "",
    ) -> str:
        """Add a joint and return its name. As in URDF, the child's frame is at `xyz` and `rpy` in
        the parent when the joint is at zero, and `axis` (a planar joint's normal) is in that frame.

        `reference` is the joint's position in `robot.neutral()`. The parent may also be a
        `MarkerSuperElementRigid`, which mounts the joint on a flexible link's deformed shape.
        `where` starts every error about the joint.
        """
        with about(f'joint "{name}"', where):
            self._check_new(name, self._joints)
            if type not in JOINT_SIZES:
                raise ModelError(f'"{type}" is not a type of joint; use {listing(JOINT_SIZES)}')
            positions, velocities = JOINT_SIZES[type]
            if armature and velocities != 1 and type not in ("ball", "floating"):
                raise ModelError("armature needs a joint with one axis, or a ball or floating one")
            lower, upper = values.array(limits, "limits", (2,), bound=True).tolist()
            if type not in ("revolute", "prismatic"):
                lower, upper = -math.inf, math.inf
            if lower > upper:
                raise ModelError(f"the lower limit {lower:g} is above the upper {upper:g}")
            if mimic is not None:
                mimic = Mimic(
                    values.name_of(mimic.leader, "the mimic's leader"),
                    values.number(mimic.multiplier, "the mimic's multiplier"),
                    values.number(mimic.offset, "the mimic's offset"),
                )
            has_axis = velocities == 1 or type == "planar"
            joint = Joint(
                str(name),
                type,
                parent if parent is GROUND else values.name_of(parent, "the parent"),
                values.name_of(child, "the child"),
                origin=values.placement(defaults(xyz), defaults(rpy), quat_xyzw),
                axis=values.direction(axis, "the axis") if has_axis else (1.0, 0.0, 0.0),
                limits=(lower, upper),
                effort_limit=values.bound(effort_limit, "the effort limit"),
                velocity_limit=values.bound(velocity_limit, "the velocity limit"),
                damping=values.number(damping, "damping"),
                friction=values.number(friction, "friction"),
                armature=values.amount(armature, "armature"),
                mimic=mimic,
                reference=() if reference is None else _reference(reference, positions, velocities),
                where=where,
            )
            mount = self._assembly.markers.get(str(parent))
            if isinstance(mount, MarkerSuperElementRigid):
                site = mount.site(cast(ModalLink, self._flexible[mount.body]))
                joint = replace(joint, parent=mount.body, site=site)
            self._joints[name] = joint_variables(joint, xyz, rpy)
        return name

    @overload
    def add(self, item: Cable) -> CableName: ...
    @overload
    def add(self, item: Item | ModalLink | AnyLoad | Function) -> str: ...
    def add(self, item: Item | ModalLink | AnyLoad | Function) -> str:
        """Add a node, flexible body, marker, connector, constraint, function, or a load that always
        acts. Returns its name. A cable's also has `node(i)` and `element(i)`.

        What the item names must be in the model already. An item whose markers do not provide what
        it needs is refused.
        """
        if isinstance(item, Flexible):
            return self._add_flexible(item)
        if isinstance(item, Function):
            return self._add_function(item)
        if not isinstance(item, Item | AnyLoad):
            raise TypeError(f"expected a node, marker, connector, constraint or load, not {item!r}")
        if not isinstance(item, PointMass | FirstOrderNode):
            name = self._assembly.add(item, self._draft)
            if isinstance(item, DryFriction) and (joint := self._joints.get(str(item.joint))):
                self._joints[joint.name] = replace(joint, friction=0.0)
            return name
        if item.name in self._joints or item.name in self._first_order:
            raise ModelError(f"{item.title}: a joint or node has this name already")
        if isinstance(item, FirstOrderNode):
            self._first_order[item.name] = item.reference
            return item.name
        self.add_link(item.name, mass=item.mass)
        return self.add_joint(item.name, "translation", GROUND, item.name, reference=item.xyz)

    def join(
        self,
        kind: closures.Closure,
        body0: str | Ground,
        body1: str | Ground,
        *,
        point: ArrayLike,
        axis: ArrayLike = (0.0, 0.0, 1.0),
        q: ArrayLike | None = None,
        name: str | None = None,
    ) -> str:
        """Add a constraint between two links, with both its markers, and return its name.

        `point` and `axis` are in the world when the robot is at `q`, by default `neutral()`. The
        markers of a named constraint are `<name>.0` and `<name>.1`.
        """
        return self.add(closures.closure(self._scope(), kind, (body0, body1), point, axis, q, name))

    def __repr__(self) -> str:
        return f"<Model {self.name!r}: {len(self._links)} links, {len(self._joints)} joints>"

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_draft"}

    def _add_function(self, function: Function) -> str:
        """Running it takes the compiler, which is above this layer."""
        raise NotImplementedError

    def _add_flexible(self, body: Flexible) -> str:
        bodies = ChainMap[str, Any](self._flexible, self._links, self._assembly.markers)
        nodes = ChainMap[str, Any](self._joints, self._first_order)
        if body.name in bodies or body.coordinates_name in nodes:
            raise ModelError(f"{body.title}: the name is taken")
        if isinstance(body, ModalLink):
            self.add_link(body.name)
        self._flexible[body.name] = body
        return CableName.of(body) if isinstance(body, Cable) else body.name

    def _layout(self) -> Layout:
        """Check the whole model, issue each warning once, and assign coordinates."""
        self._assembly.check(scope := self._scope())
        self._warn(self._warnings(scope.layout))
        return scope.layout

    def _warn(self, messages: list[str]) -> None:
        for message in messages:
            if message not in self._warned:
                self._warned.append(message)
                warnings.warn(message, ModelWarning, stacklevel=4)

    def _scene(self) -> Scene | None:
        """The soft constraints and actuators of a step, or None if the model has none."""
        if not self._assembly.makes_scene:
            return None
        # A cached build need not pay for this import.
        from kinegen.model.soft.compile_scene import compile_scene

        self._warn(self._scene_warnings(self._layout()))
        has_damping = self._options.friction is not False
        return compile_scene(self._assembly, self._scope(), has_damping=has_damping)

    def _scope(self) -> Scope:
        layout = lay_out(self._links, self._joints, self._options, self._flexible)
        return Scope(layout, self._first_order, self._assembly.items)

    @cached_property
    def _draft(self) -> Draft:
        tree = self._links, self._joints, self._options, self._flexible
        return Draft(*tree, self._first_order, self._assembly.items)

    def _warnings(self, layout: Layout) -> list[str]:
        own = (f'robot "{self.name}": {text}' for text in model_warnings(layout))
        return [*self._file_warnings, *own]

    def _scene_warnings(self, layout: Layout) -> list[str]:
        """Warnings that a later item can resolve. They wait until the scene is compiled."""
        return []

    def _configure(self, options: ModelOptions) -> None:
        """Replace the options that are given."""
        self._options = updated(self._options, options)
        vars(self).pop("_draft", None)

    @staticmethod
    def _check_new(name: str, known: Mapping[str, Link | Joint]) -> None:
        if values.name_of(name) in known:
            first = f" (first at {known[name].where})" if known[name].where else ""
            raise ModelError(f"duplicate name{first}; rename or remove one")


def _reference(value: ArrayLike, positions: int, velocities: int) -> tuple[float, ...]:
    reference = values.array(np.atleast_1d(value), "reference", (positions,))
    if positions > velocities:
        if not reference[-4:].any():
            raise ModelError("the reference has a zero quaternion")
        reference[-4:] /= np.linalg.norm(reference[-4:])
    return tuple(reference.tolist())
