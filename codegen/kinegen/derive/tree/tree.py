"""`Tree`: a model as the algorithms see it."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from kinegen.derive.algebra.spatial import Inertia, Transform
from kinegen.derive.algebra.vectors import Vector
from kinegen.derive.joints.mount import Mount, mocap_rotation
from kinegen.derive.tree import frames
from kinegen.derive.tree.bodies import Body, BodyFrame, fold, path
from kinegen.derive.tree.mobility import inertia_scales
from kinegen.derive.tree.parts import CablePart, ModalPart, Part, parts
from kinegen.derive.tree.tables import Tables
from kinegen.model.builder import BaseModel
from kinegen.model.formulas import TIME, Formula
from kinegen.model.items.connectors import Connector
from kinegen.model.items.constraints import Constraint
from kinegen.model.items.contacts import RigidContact
from kinegen.model.items.markers import Anchor
from kinegen.model.items.scales import redundancy
from kinegen.model.material_points import MaterialPoint, MeshPoint
from kinegen.model.parameters import Parameter
from kinegen.model.records import GROUND, ZERO, Ground, Joint, Link, Placement
from kinegen.model.soft.sensors import Sensor
from kinegen.model.soft.step_damping import StepDamping
from kinegen.program.operands import Scalar, constant
from kinegen.program.recorder import let_formula
from kinegen.program.settings import SettingArrays
from kinegen.program.statements import Program
from kinegen_runtime.package.settings import POSE_SIZE, SettingsLayout


class Tree:
    #: Whether constraints are solved by the range-space method before the rank-revealing one.
    tries_range_space = True
    #: What the names of its programs start with.
    prefix = ""

    def __init__(self, model: BaseModel) -> None:
        self.model, self.functions = model, model._functions
        self.layout = layout = model._layout()
        self.assembly, self.scope = model._assembly, model._scope()
        self.parameters = self.assembly.parameters(self.scope)
        defaults = self.scope.aux, list(self.parameters.values())
        has_time, gravity = self.assembly.has_time, model._options.gravity
        mocap = [x for pose in layout.mocap.values() for x in pose]
        settings = SettingsLayout(*defaults, has_time=has_time, gravity=gravity, mocap=mocap)
        self.settings = SettingArrays(settings)
        anchors = [marker.anchor(self.scope) for marker in self.assembly.markers.values()]
        self.bodies, self.places = fold(layout, Mount(self.settings), self._origin, anchors)
        self.flexible = parts(layout, self.places)
        self.cables = [part for part in self.flexible.values() if isinstance(part, CablePart)]
        self.modal_links = [part for part in self.flexible.values() if isinstance(part, ModalPart)]
        #: What a target's id stands for: the links, then the markers, as they were declared.
        self.targets: dict[str, BodyFrame] = {name: self.places[name] for name in layout.links}
        #: The link that each target is fixed in, if any.
        self.target_links: dict[str, str | Ground] = {name: name for name in layout.links}
        for name, marker in self.assembly.markers.items():
            link, placement = marker.attachment(self.scope) or (GROUND, Placement())
            self.targets[name] = self.fixed_in(link, placement)
            if isinstance(link, MaterialPoint):
                link = link.link if isinstance(link, MeshPoint) else GROUND
            self.target_links[name] = link
        self.target_ids = {name: i for i, name in enumerate(self.targets)}
        self.provides = {name: self.assembly.provides(name) for name in self.targets}
        #: Those that are hard in a step come first. MJCF's equalities follow, which are soft there.
        self.constraints = self.assembly.constraints(self.scope)
        self.hard_constraints = self.assembly.of_type(Constraint)
        self.contacts = self.assembly.of_type(RigidContact)
        #: The number of equations in each constraint.
        self.constraint_rows = {
            str(item.name): item.row_count(self.assembly.sizes(item, self.scope))
            for item in self.constraints
        }
        self.redundancy = redundancy(self.assembly, self.scope, model._options.rounding)
        #: The number of velocity coordinates.
        self.nv = layout.velocity_count
        #: The number of coordinates of flexible bodies, which end both q and qd.
        self.flexible_count = sum(len(body.neutral) for body in layout.flexible.values())
        #: Every program derived so far.
        self.programs: dict[object, Program] = {}
        #: What later layers make of the tree once, by its class.
        self.companions: dict[type, Any] = {}
        self.scene = model._scene()
        self.damping = StepDamping(self.layout, model._assembly, model._options, self.scene)

    @cached_property
    def stepped(self) -> Tree:
        """The tree whose constraints are those that a step holds exactly: its `hard_constraints`.

        Their rows are the first of this tree's, so the two share their tables. Give it only to the
        routines that read constraints, since each is derived again for it.
        """
        count = len(self.hard_constraints)
        if count == len(self.constraints):
            return self
        other = copy.copy(self)
        vars(other).pop("sizes", None)
        other.tables, other.inertia_scales = self.tables, self.inertia_scales
        other.prefix, other.programs, other.companions = "hard_", {}, {}
        other.constraints, other.contacts = self.constraints[:count], []
        other.constraint_rows = dict(list(self.constraint_rows.items())[:count])
        scales = self.redundancy.equation_scales[: sum(other.constraint_rows.values())]
        other.redundancy = replace(self.redundancy, equation_scales=scales, contact_scales=())
        return other

    def fixed_in(self, link: Anchor, placement: Placement) -> BodyFrame:
        place = self.places[link]
        return BodyFrame(place.body, frames.compose(place.offset, placement.matrix))

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The dimensions that routines name in their signatures."""
        return {
            "aux": self.settings.aux.size,
            "parameters": self.settings.parameters.size,
            "nq": self.layout.position_count,
            "nv": self.nv,
            "state": 2 * self.nv + self.settings.aux.size,
            "inertial": 10 * len(self.layout.moving_links),
            "links": len(self.layout.links),
            "bodies": len(self.bodies),
            "columns": sum(body.joint.velocity_count for body in self.bodies),
            "element_entries": sum(
                len(block) ** 2 for part in self.flexible.values() for block in part.blocks
            ),
            "connectors": len(self.assembly.of_type(Connector)),
            "marker_rates": sum(m.size(self.scope) for m in self.assembly.with_rates.values()),
            "constraints": len(self.constraint_rows),
            "contacts": len(self.contacts),
            "contact_results": self.nv + 6 * len(self.contacts),
            "pairs": len(self.scene.query_pairs) if self.scene else 0,
            "controls": len(self.scene.actuators) if self.scene else 0,
            "sensordata": sum(sensor.size for sensor in self.assembly.of_type(Sensor)),
            **self._row_sizes,
        } | {
            f"coordinates_{self.target_ids[name]}": marker.size(self.scope)
            for name, marker in self.assembly.markers.items()
        }

    @property
    def _row_sizes(self) -> dict[str, int]:
        """For the equations of the constraints, of the contacts, and of both."""
        rows = sum(self.constraint_rows.values())
        contact_rows, sizes = sum(len(contact.axes) for contact in self.contacts), {}
        for kind, count, contacts in (
            ("rows", rows, 0),
            ("contact_rows", contact_rows, len(self.contacts)),
            ("all_rows", rows + contact_rows, len(self.contacts)),
        ):
            sizes[kind], sizes[f"contacts_in_{kind}"] = count, contacts
            sizes[f"pivots_of_{kind}"] = min(count, self.nv)
        return sizes

    @cached_property
    def tables(self) -> Tables:
        masses = [self.own_link(t) if "mass" in self.provides[t] else None for t in self.targets]
        return Tables(
            self.bodies,
            self.flexible.values(),
            self.inertia_scales,
            list(zip(self.targets.values(), masses, strict=True)),
            [self.target_ids[link] for link in self.layout.moving_links],
            self.redundancy,
        )

    @property
    def outward(self) -> list[tuple[int, Body]]:
        """Each body but the ground, after its parent."""
        return list(enumerate(self.bodies))[1:]

    @property
    def inward(self) -> list[tuple[int, Body]]:
        return self.outward[::-1]

    @cached_property
    def owners(self) -> list[tuple[int, Body]]:
        """The bodies whose joints have coordinates of their own, in the order of those."""
        links = (joint.child for joint in self.layout.independent)
        indices = (self.places[link].body for link in links if link in self.layout.links)
        return [(i, self.bodies[i]) for i in indices]

    def path(self, body: int) -> Iterator[int]:
        return path(self.bodies, body)

    @cached_property
    def path_total(self) -> int:
        """The summed length of all paths, which is what unrolling an O(n²) algorithm costs."""
        depths = [0]
        for _, body in self.outward:
            depths.append(depths[body.parent] + 1)
        return sum(depths)

    def value(self, constants: Any) -> Any:
        """An item's constant, or nested tuples of them, in numbers, parameters and time."""
        if isinstance(constants, tuple):
            return tuple(map(self.value, constants))
        if isinstance(constants, Parameter):
            return self.settings.parameters[list(self.parameters).index(constants.name)]
        if isinstance(constants, Formula):
            return let_formula(constants.of(self.time, self.value))
        return constant(constants)

    def _origin(self, joint: Joint) -> tuple[Any, Any, Any]:
        """A variable origin's position, rotation, and further roll, pitch and yaw."""
        own = joint.origin
        xyz, rotation, rpy = self.value(joint.variables or (own.xyz, own.rotation, ZERO))
        if joint.child not in (bodies := list(self.layout.mocap)):
            return xyz, rotation, rpy
        start = POSE_SIZE * bodies.index(joint.child)
        pose = list(self.settings.mocap[start : start + POSE_SIZE])
        shift = Vector(xyz) - Vector(self.value(own.xyz))
        return (Vector(pose[:3]) + shift).bound(), mocap_rotation(pose[3:]), rpy

    @property
    def time(self) -> dict[str, Scalar]:
        """The time by its name in formulas, if the model has any that use it."""
        return {TIME: self.settings.time[0]} if self.settings.time.size else {}

    def own_link(self, target: str) -> Link:
        link = self.target_links[target]
        return Link("ground") if link is GROUND else self.layout.links[link]

    def own_part(self, target: str) -> Part | None:
        """The flexible body whose mass a target stands for."""
        body = getattr(self.assembly.markers.get(target), "body", target)
        return self.flexible.get(body) if "mass" in self.provides[target] else None

    def own_mass(self, target: str) -> tuple[Scalar, Vector]:
        """The mass and first moment of a target's link alone, in the link's frame."""
        link = self.own_link(target)
        mass, *com = self.value(link.variables[:4] or (link.mass, *link.com))
        return mass, Vector(com) * mass

    def inertia(self, body: int) -> Inertia:
        return Inertia.of(self.bodies[body].mass.entries) + self.variable_inertia(body)

    def regrouped_inertia(self, body: int) -> Inertia:
        """Gives the joint efforts of `inertia` in fewer operations, but not its momentum."""
        fixed = Inertia.of(self.bodies[body].regrouped.entries)
        return (fixed + self.variable_inertia(body)).bound()

    def variable_inertia(self, body: int) -> Inertia:
        """That of a body's links whose inertias are parameters."""
        total = Inertia.of([0] * 10)
        for link, offset in self.bodies[body].variable_links:
            mass, x, y, z, *tensor = self.value(link.variables)
            centre = frames.exact(offset).then(Transform(Vector((x, y, z))))
            total += centre.inertia_to_parent(Inertia.of((mass, 0, 0, 0, *tensor)))
        return total.bound()

    @cached_property
    def armature(self) -> list[float]:
        """Rotor inertia, by coordinate."""
        rotors = [0.0] * self.nv
        for joint in self.layout.joints:
            if drive := self.layout.drives.get(joint.child):
                for k in range(drive.velocity, drive.velocity + joint.velocity_count):
                    rotors[k] += joint.armature * drive.multiplier**2
        return rotors

    @cached_property
    def inertia_scales(self) -> list[float]:
        """By coordinate, the inertia relative to which a pivot of the mass matrix is singular."""
        parts, is_open = list(self.flexible.values()), not self.constraint_rows
        return inertia_scales(self.bodies, parts, self.armature, is_open=is_open)
