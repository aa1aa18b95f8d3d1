"""Reads the <collision> elements of a URDF as shapes."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from typing import Any, Literal

import numpy as np

from kinegen.formats import mesh_files, urdf, xml_tree
from kinegen.formats.documents import UrdfDocument
from kinegen.formats.urdf import Node
from kinegen.model.builder import BaseModel
from kinegen.model.soft.shapes import Shape
from kinegen.model.values import about, chosen
from kinegen_runtime import ModelError


def read(
    model: BaseModel,
    document: UrdfDocument,
    source: str,
    links: Iterable[str] | Literal[True],
    *,
    self_collision: bool,
) -> None:
    """Add those of some links, or of all. Messages call the document `source`."""
    wanted = chosen(links, [link.name for link in model.links], "collision", "link")
    root, meshes = xml_tree.parse(document.content, source), mesh_files.MeshFiles(document)
    collisions = {
        name: _collisions(Node(element, source, f'link "{name}"'))
        for element in root.children
        if element.tag == "link" and (name := element.attributes["name"]) in wanted
    }
    if not any(collisions.values()):
        raise ModelError(f"{source}: collision is asked for, but there is no <collision>")
    load = cache(mesh_files.vertices)
    for link, nodes in collisions.items():
        for n, node in enumerate(nodes):
            urdf.refuse_macros(root, node.element, source)
            kind, numbers = geometry_of(node)
            origin, subject = urdf.origin_of(node), node.subject
            if kind == "hull":
                with about(subject, node.where):
                    path = meshes.find(numbers["file"])
                    numbers = {"vertices": load(path) * numbers["scale"]}
                subject += f": the mesh {path}"
            with about(subject, node.where):
                name = f"{link}.{n}"
                model.add(Shape(link, kind, **numbers, **origin, contype=self_collision, name=name))


def _collisions(link: Node) -> list[Node]:
    found = []
    for child in link.element.children:
        if child.tag != "collision" and urdf.misspelled(child.tag, ["collision"]):
            problem = f"<link> has no element <{child.tag}>. Did you mean the element <collision>?"
            raise link.error(problem, child)
        if child.tag == "collision" and (child.children or child.has_text):
            found.append(Node(child, link.source, link.subject))
    return found


def geometry_of(collision: Node) -> tuple[Any, dict[str, Any]]:
    """The kind of `Shape` and its size, or for a "hull" the mesh's file and scale."""
    geometry = collision.child("geometry", required=True)
    if len(geometry.element.children) != 1:
        raise geometry.error("<geometry> needs exactly one shape")
    shape = geometry.child(kind := geometry.element.children[0].tag)
    for element in collision.element, geometry.element, shape.element:
        names = [*element.attributes, *(child.tag for child in element.children)]
        if element.tag != "mesh" and any(urdf.misspelled(name, ["scale"]) for name in names):
            problem = f'<{element.tag}> has no scale; only <mesh> has, as in scale="2 2 2"'
            raise collision.error(problem, element)
    match kind:
        case "sphere":
            return kind, {"size": shape.number("radius")}
        case "cylinder" | "capsule":
            return kind, {"size": (shape.number("radius"), shape.number("length") / 2)}
        case "box":
            shape.text("size")
            return kind, {"size": np.array(shape.numbers("size", 3)) / 2}
        case "mesh":
            return "hull", {"file": shape.text("filename"), "scale": _scale(shape)}
    raise shape.error(f"<{kind}> is no shape; use box, sphere, cylinder, capsule or mesh")


def _scale(mesh: Node) -> list[float]:
    """One factor or three. A <mesh> has no other numbers, so any others are meant for these."""
    given = mesh.element.attributes
    if "scale" in given:
        return mesh.numbers("scale", 1 if len(given["scale"].split()) == 1 else 3) or []
    for name, text in given.items():
        if name != "filename" and ":" not in name and re.match(r"\s*([-+]?\.?\d|\$[{(])", text):
            raise mesh.error(
                f'<mesh> has no attribute "{name}". Did you mean the attribute "scale"?'
            )
    return [1.0]
