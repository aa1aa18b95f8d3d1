"""Reads the <visual> and <collision> elements of a URDF. A bad one is left out, with a note."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from kinegen.formats import xml_tree
from kinegen.formats.documents import UrdfDocument
from kinegen.formats.mesh_files import MeshFiles
from kinegen.formats.urdf import Node, origin_of
from kinegen.formats.urdf_shapes import geometry_of
from kinegen.formats.xml_tree import Element
from kinegen.model import values
from kinegen.viewer.surfaces import Color, Looks, Surface, linear_color, primitive, read_mesh
from kinegen_runtime import ModelError


def read(document: UrdfDocument) -> Looks:
    root, looks = xml_tree.parse(document.content, str(document.path)), Looks()
    files, load, colors = MeshFiles(document), cache(read_mesh), _colors(root)

    def surfaces(node: Node) -> list[Surface]:
        (kind, given), origin = geometry_of(node), origin_of(node)
        with values.about(node.subject, node.where):
            pose = values.placement(*origin.values()).matrix
            numbers = np.ravel(given["scale" if kind == "hull" else "size"])
            size = [values.number(x, "a size") for x in numbers]
            if kind == "hull":
                shapes = [part.scaled(size) for part in load(files.find(given["file"]))]
            else:
                shapes = [primitive(kind, size)]
        materials = _children(node.element, "material")
        color = next((_color(x) or colors.get(x.attributes.get("name")) for x in materials), None)
        return [replace(shape.moved(pose), color=shape.color or color) for shape in shapes]

    for link in _children(root, "link"):
        name = link.attributes["name"]
        looks.complete.add(name)
        looks.shapes.update(f"{name}.{n}" for n, _ in enumerate(_children(link, "collision")))
        for tag, by_link in ("visual", looks.visuals), ("collision", looks.collisions):
            for element in (x for x in _children(link, tag) if x.children):
                try:
                    found = surfaces(Node(element, document.path.name, f'link "{name}"'))
                except ModelError as error:
                    looks.problems.append(str(error))
                    if tag == "visual":
                        looks.complete.discard(name)
                else:
                    by_link.setdefault(name, []).extend(found)
    if not looks.visuals:
        looks.complete.clear()
    return looks


def _colors(root: Element) -> dict[str | None, Color]:
    """A material is defined once, in the robot or in any visual, and used by its name."""
    materials = (x for x in (*root.descendants(), *root.children) if x.tag == "material")
    return {x.attributes.get("name", ""): color for x in materials if (color := _color(x))}


def _color(material: Element) -> Color | None:
    with contextlib.suppress(ModelError):
        if rgba := Node(material, "", "").child("color").numbers("rgba", 4):
            return linear_color(rgba)
    return None


def _children(element: Element, tag: str) -> Iterator[Element]:
    return (child for child in element.children if child.tag == tag)
