"""What the runtime needs to know about a package. docs/packages.md describes the format."""

from __future__ import annotations

import math
from dataclasses import replace

from kinegen.derive.tree.tables import flat_pose
from kinegen.derive.tree.tree import Tree
from kinegen.emit.c_function import Unit
from kinegen.emit.inertias import masses, moments
from kinegen.emit.outlines import flexible_body
from kinegen.emit.scenes import keyframes, scene
from kinegen.model import records
from kinegen.model.items.assembly import PermanentLoad, SceneItem
from kinegen.model.items.connectors import Pair
from kinegen.model.items.constraints import Constraint, FrameJoint
from kinegen.model.items.contacts import RigidContact
from kinegen.model.parameters import within
from kinegen.program.statements import Program
from kinegen_runtime.package import manifest as described
from kinegen_runtime.package.catalog import KernelSpec
from kinegen_runtime.package.manifest import Manifest


def manifest(tree: Tree, *, float32: bool = False) -> Manifest:
    """What it says of the model, without any kernel."""
    layout = tree.layout
    return Manifest(
        format=described.FORMAT,
        name=tree.model.name,
        fingerprint=tree.model.fingerprint,
        float32=float32,
        has_base_frame=layout.fixed_root is not None,
        gravity=tree.model._options.gravity,
        joints=joints(tree),
        aux=tree.settings.layout.aux.defaults,
        parameters=tuple(tree.parameters),
        parameter_values=tree.settings.layout.parameters.defaults,
        has_time=tree.assembly.has_time,
        masses=masses(tree),
        moments=moments(tree),
        moving_links=tuple(layout.moving_links),
        constraints=tuple(_constraint(tree, name) for name in tree.constraint_rows),
        contacts=tuple(str(contact.name) for contact in tree.contacts),
        redundancy=tree.redundancy,
        items=tuple(map(_item, tree.assembly.of_type(Pair))),
        permanent_load_count=len(tree.assembly.of_type(PermanentLoad)),
        scene=scene(tree),
        keyframes=keyframes(tree),
        flexible=tuple(flexible_body(tree, name) for name in tree.flexible),
        targets=tuple(_target(tree, name) for name in tree.targets),
        link_count=len(layout.links),
    )


def joints(tree: Tree) -> tuple[described.Joint, ...]:
    has_friction = tree.model._options.friction
    return tuple(
        described.Joint(
            name=joint.name,
            type=joint.type,
            neutral=tuple(joint.neutral),
            velocity_count=joint.velocity_count,
            limits=tuple(
                limit if math.isfinite(limit) else None
                for limit in (*joint.limits, joint.velocity_limit, joint.effort_limit)
            ),
            damping=joint.damping if has_friction else 0.0,
            friction=joint.friction if has_friction else 0.0,
            armature=joint.armature,
        )
        for joint in tree.layout.independent
    )


def _constraint(tree: Tree, name: str) -> described.Constraint:
    item = tree.scope.item(name)
    parallel = item.parallel_axes if isinstance(item, FrameJoint) else ()
    return described.Constraint(name, tree.constraint_rows[name], parallel)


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
    has_items = any(others) or tree.assembly.has_time
    return described.Kernel(
        family=kernel.family.name,
        parameters=program.parameters,
        variant=kernel.variant,
        work=unit.work,
        operations=unit.operations,
        needs_result_check=bool(has_items or tree.flexible or tree.scene or tree.parameters),
    )
