"""Reads the <visual> and <collision> elements of a URDF. None of them is reason to refuse it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from kinegen.formats import xml_tree
from kinegen.formats.documents import UrdfDocument
from kinegen.formats.mesh_files import MeshFiles
from kinegen.formats.xml_tree import Element
from kinegen.model import values
from kinegen.viewer.surfaces import Color, Looks, Surface, linear_color, primitive, read_mesh
from kinegen_runtime import ModelError


def read(document: UrdfDocument) -> Looks:
    root, looks = xml_tree.parse(document.content, str(document.path)), Looks()
    reader = _Reader(document, root)
    for link in _children(root, "link"):
        name = link.attributes["name"]
        looks.complete.add(name)
        for tag, surfaces in ("visual", looks.visuals), ("collision", looks.collisions):
            for element in _children(link, tag):
                try:
                    found = reader.surfaces(element)
                except ModelError as error:
                    looks.problems.append(f"{document.path.name}:{element.line}: {error}")
                    if tag == "visual":
                        looks.complete.discard(name)
                else:
                    surfaces.setdefault(name, []).extend(found)
    if not looks.visuals:
        looks.complete.clear()
    return looks


class _Reader:
    def __init__(self, document: UrdfDocument, root: Element) -> None:
        self._files, self._read_mesh = MeshFiles(document), cache(read_mesh)
        visuals = (v for link in _children(root, "link") for v in _children(link, "visual"))
        #: A material is defined once, in the robot or in any visual, and used by its name.
        self._colors = {
            material.attributes.get("name"): color
            for parent in (*visuals, root)
            for material in _children(parent, "material")
            for color in _children(material, "color")
        }

    def surfaces(self, element: Element) -> list[Surface]:
        origin = _child(element, "origin")
        turns = (_numbers(origin, name, count) for name, count in (("rpy", 3), ("quat_xyzw", 4)))
        pose = values.placement(_numbers(origin, "xyz", 3) or (0, 0, 0), *turns).matrix
        color, shapes = self._color(_child(element, "material")), _child(element, "geometry")
        return [
            replace(surface.moved(pose), color=surface.color or color)
            for shape in shapes.children
            for surface in self._shape(shape)
        ]

    def _color(self, material: Element) -> Color | None:
        named = self._colors.get(material.attributes.get("name") or "")
        color = next(_children(material, "color"), named)
        with contextlib.suppress(ModelError):
            if color and (rgba := _numbers(color, "rgba", 4)):
                return linear_color(rgba)
        return None

    def _shape(self, shape: Element) -> list[Surface]:
        def size(attribute: str, count: int = 1) -> list[float]:
            if (numbers := _numbers(shape, attribute, count)) is None:
                raise ModelError(f'<{shape.tag}> needs a "{attribute}" attribute')
            return numbers

        match shape.tag:
            case "mesh":
                is_uniform = len(shape.attributes.get("scale", "").split()) == 1
                scale = _numbers(shape, "scale", 1 if is_uniform else 3) or 1.0
                path = self._files.find(shape.attributes.get("filename", ""))
                return [surface.scaled(scale) for surface in self._read_mesh(path)]
            case "box":
                return [primitive("box", [side / 2 for side in size("size", 3)])]
            case "sphere":
                return [primitive("sphere", size("radius"))]
            case "cylinder" | "capsule":
                return [primitive(shape.tag, [*size("radius"), size("length")[0] / 2])]
        raise ModelError(f"<{shape.tag}> is no shape that can be shown")


def _children(element: Element, tag: str) -> Iterator[Element]:
    return (child for child in element.children if child.tag == tag)


def _child(element: Element, tag: str) -> Element:
    return next(_children(element, tag), Element(tag, {}, element.line))


def _numbers(element: Element, attribute: str, count: int) -> list[float] | None:
    if (text := element.attributes.get(attribute)) is None:
        return None
    with contextlib.suppress(ValueError):
        numbers = [float(word) for word in text.split()]
        if len(numbers) == count and all(abs(x) <= values.LARGEST for x in numbers):
            return numbers
    raise ModelError(f"{attribute}={text[:80]!r} of <{element.tag}> is not {count} number(s)")
