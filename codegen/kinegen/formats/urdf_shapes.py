"""Reads the <collision> elements of a URDF as shapes."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import Any, Literal

import numpy as np

from kinegen.formats import mesh_files, xml_tree
from kinegen.formats.mesh_files import MeshFinder
from kinegen.formats.urdf import Node, origin_of
from kinegen.model.builder import BaseModel
from kinegen.model.soft.shapes import Shape
from kinegen.model.values import about, chosen
from kinegen_runtime import ModelError


def read(
    model: BaseModel,
    document: tuple[bytes | str, str],
    meshes: MeshFinder,
    links: Iterable[str] | Literal[True],
    *,
    self_collision: bool,
) -> None:
    """Add those of some links, or of all. `document` is the text, and its name in messages."""
    wanted = chosen(links, [link.name for link in model.links], "collision", "link")
    root, load, count = xml_tree.parse(*document), cache(mesh_files.vertices), 0
    for element in (child for child in root.children if child.tag == "link"):
        link = element.attributes["name"]
        collisions = [c for c in element.children if c.tag == "collision" and c.children]
        for n, collision in enumerate(collisions if link in wanted else ()):
            node = Node(collision, document[1], f'link "{link}"')
            kind, numbers = _geometry(node.child("geometry", required=True))
            origin, name = origin_of(node), f"{link}.{n}"
            with about(f'link "{link}"', node.where):
                if kind == "hull":
                    numbers = {"vertices": load(meshes.find(numbers["file"])) * numbers["scale"]}
                model.add(Shape(link, kind, **numbers, **origin, contype=self_collision, name=name))
            count += 1
    if not count:
        raise ModelError(f"{document[1]}: collision is asked for, but there is no <collision>")


def _geometry(geometry: Node) -> tuple[Any, dict[str, Any]]:
    if len(geometry.element.children) != 1:
        raise geometry.error("<geometry> needs exactly one shape")
    shape = geometry.child(kind := geometry.element.children[0].tag)
    match kind:
        case "sphere":
            return kind, {"size": shape.number("radius")}
        case "cylinder" | "capsule":
            return kind, {"size": (shape.number("radius"), shape.number("length") / 2)}
        case "box":
            shape.text("size")
            return kind, {"size": np.array(shape.numbers("size", 3)) / 2}
        case "mesh":
            is_uniform = len(shape.element.attributes.get("scale", "").split()) == 1
            scale = shape.numbers("scale", 1 if is_uniform else 3) or 1.0
            return "hull", {"file": shape.text("filename"), "scale": scale}
    raise shape.error(f"<{kind}> is no shape; use box, sphere, cylinder, capsule or mesh")
