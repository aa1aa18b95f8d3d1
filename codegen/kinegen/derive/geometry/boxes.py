"""The colliders that have a closed form for a box."""

from __future__ import annotations

from kinegen.derive.geometry.box_box import box_box
from kinegen.derive.geometry.box_capsule import capsule_box
from kinegen.derive.geometry.box_sphere import sphere_box, sphere_cylinder
from kinegen.derive.geometry.points import Collider, Colliders

COLLIDERS: Colliders = {
    ("sphere", "cylinder"): Collider(1, sphere_cylinder),
    ("sphere", "box"): Collider(1, sphere_box),
    ("capsule", "box"): Collider(2, capsule_box),
    ("box", "box"): Collider(8, box_box),
}
