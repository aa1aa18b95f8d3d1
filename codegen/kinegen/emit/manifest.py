"""What the runtime needs to know about a package. docs/packages.md describes the format."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kinegen.derive.tree.tables import flat_pose
from kinegen.derive.tree.tree import Tree
from kinegen.emit.c_function import Unit
from kinegen.emit.scenes import keyframes, scene
from kinegen.model import records
from kinegen.model.flexible.cables import Cable
from kinegen.model.functions import Trace
from kinegen.model.items.assembly import PermanentLoad, SceneItem
from kinegen.model.items.connectors import Pair
from kinegen.model.items.constraints import Constraint, FrameJoint
from kinegen.model.items.contacts import RigidContact
from kinegen.model.items.loops import Loop
from kinegen.model.limits import PositionLimits, position_limits
from kinegen.model.parameters import within
from kinegen.program.statements import Program
from kinegen_runtime.package import manifest as described
from kinegen_runtime.package.catalog import KernelSpec
from kinegen_runtime.package.functions import FunctionRecord
from kinegen_runtime.package.manifest import Manifest

#: Indices of a link's ten variables: mass, centre, and the upper triangle of the tensor by rows.
_MASS, _MOMENTS = (0,), (4, 7, 9)
#: A drawing shows no more of a mesh than this.
_MOST_NODES = 200


def manifest(tree: Tree, *, float32: bool = False) -> Manifest:
    """What it says of the model, without any kernel."""
    layout, limits = tree.layout, position_limits(tree.assembly, tree.scope)
    model = Manifest(
        format=described.FORMAT,
        name=tree.model.name,
        fingerprint=tree.model.fingerprint,
        float32=float32,
        has_base_frame=layout.fixed_root is not None,
        gravity=tree.model._options.gravity,
        joints=tuple(_joint(tree, joint, limits) for joint in layout.independent),
        ball_limits=limits.balls,
        tendon_limits=limits.tendons,
        limited_spatial_tendons=tuple(dict.fromkeys(x.name for x in limits.spatial_tendons)),
        aux=tree.settings.layout.aux.defaults,
        parameters=tuple(tree.parameters),
        parameter_values=tree.settings.layout.parameters.defaults,
        has_time=tree.assembly.has_time,
        masses=_inertial_parameters(tree, _MASS),
        moments=_inertial_parameters(tree, _MOMENTS),
        moving_links=tuple(layout.moving_links),
        constraints=tuple(_constraint(tree, item) for item in tree.constraints),
        contacts=tuple(str(contact.name) for contact in tree.contacts),
        redundancy=tree.redundancy,
        items=tuple(map(_item, tree.assembly.of_type(Pair))),
        permanent_load_count=len(tree.assembly.of_type(PermanentLoad)),
        scene=scene(tree),
        has_step_friction=bool(tree.damping.joints),
        keyframes=keyframes(tree),
        mocap_bodies=tuple(layout.mocap),
        mocap=tree.settings.layout.mocap.defaults,
        flexible=tuple(_flexible_body(tree, name) for name in tree.flexible),
        targets=tuple(_target(tree, name) for name in tree.targets),
        link_count=len(layout.links),
        functions=tuple(map(_function, tree.functions)),
    )
    for function in tree.functions:
        function.check(model)
    return model


def _function(trace: Trace) -> FunctionRecord:
    shapes = tuple(result.shape for result in trace.results)
    return FunctionRecord(trace.name, trace.arguments, shapes, trace.digest, trace.returns_tuple)


def _joint(tree: Tree, joint: records.Joint, positions: PositionLimits) -> described.Joint:
    has_friction = tree.model._options.friction
    ends = positions.ranges[tree.layout.drives[joint.child].position]
    limits = *ends, joint.velocity_limit, joint.effort_limit
    return described.Joint(
        name=joint.name,
        type=joint.type,
        neutral=tuple(joint.neutral),
        velocity_count=joint.velocity_count,
        limits=tuple(limit if math.isfinite(limit) else None for limit in limits),
        damping=joint.damping if has_friction else 0.0,
        friction=joint.friction if has_friction else 0.0,
        armature=joint.armature,
    )


def _inertial_parameters(tree: Tree, indices: Sequence[int]) -> tuple[str, ...]:
    """The run-time parameters at these indices of any link's variables."""
    links = (link for link in tree.layout.links.values() if link.variables)
    variables = [link.variables[index] for link in links for index in indices]
    return tuple(sorted({parameter.name for parameter in within(variables)}))


def _flexible_body(tree: Tree, name: str) -> described.FlexibleBody:
    body, part = tree.layout.flexible[name], tree.flexible[name]
    start, blocks = part.drive.position, _tuples(part.blocks)
    if isinstance(body, Cable):
        constant, weight, index = body.nodal_map
        nodal_map = map(_tuples, (constant, weight, start + index))
        cable = described.CableOutline(body.dimension, body.element_length, *nodal_map)
        return described.FlexibleBody(name, blocks, cable=cable)
    nodes = np.sort(np.random.default_rng(0).permutation(len(body.positions))[:_MOST_NODES])
    mesh = described.MeshOutline(start, *map(_tuples, (body.positions[nodes], body._shapes[nodes])))
    return described.FlexibleBody(name, blocks, mesh=mesh)


def _tuples(values: ArrayLike) -> tuple[Any, ...]:
    array = np.asarray(values)
    return tuple(array.tolist() if array.ndim == 1 else map(_tuples, array))


def _constraint(tree: Tree, item: Constraint | Loop) -> described.Constraint:
    name, parallel = str(item.name), item.parallel_axes if isinstance(item, FrameJoint) else ()
    return described.Constraint(name, tree.constraint_rows[name], parallel, isinstance(item, Loop))


def _item(item: Pair) -> described.Item:
    kind = type(item).__name__
    return described.Item(str(item.name), kind, tuple(item.ends), isinstance(item, Constraint))


def _target(tree: Tree, name: str) -> described.Target:
    frame = tree.targets[name]
    target = described.Target(name, tuple(tree.provides[name]), frame.body, tuple(flat_pose(frame)))
    if marker := tree.assembly.markers.get(name):
        parent = _link_name(tree.target_links[name])
        return replace(target, parent=parent, type=type(marker).__name__, show=marker.show)
    link, joint = tree.layout.links[name], tree.scope.inboard(name)
    parameters = tuple(parameter.name for parameter in within(link.variables))
    return replace(
        target,
        parent=_link_name(joint.parent) if joint else None,
        attached=joint is not None and joint.type not in ("floating", "translation"),
        moves=joint is not None and name in tree.layout.drives,
        com=tuple(link.com),
        com_parameters=tuple(getattr(x, "name", "") for x in link.variables[1:4]),
        # A link can take a payload if each of its ten numbers is a parameter of its own.
        inertia_parameters=parameters if len(set(parameters)) == 10 else (),
    )


def _link_name(link: str | records.Ground) -> str | None:
    return None if link is records.GROUND else link


def kernel_description(
    tree: Tree, kernel: KernelSpec, program: Program, unit: Unit
) -> described.Kernel:
    # Items, cables and shapes bring square roots and users' formulas. Parameters can be anything.
    others = (not isinstance(x, RigidContact | SceneItem) for x in tree.assembly.items.values())
    has_items = any(others) or tree.assembly.has_time or kernel.functions
    return described.Kernel(
        family=kernel.family.name,
        parameters=program.parameters,
        variant=kernel.variant,
        work=unit.work,
        operations=unit.operations,
        needs_result_check=bool(has_items or tree.flexible or tree.scene or tree.parameters),
    )
