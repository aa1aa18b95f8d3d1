"""Reads the links and joints of a URDF into a `Model`."""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from kinegen.formats import xml_tree
from kinegen.formats.xml_tree import Element
from kinegen.model.builder import BaseModel
from kinegen.model.records import ZERO, Mimic
from kinegen_runtime import ModelError
from kinegen_runtime.errors import listing

#: The attributes and children that are read. Others are extensions, and are ignored unless they
#: look like a typo: dropping `<Inertial>` would silently lose a mass.
_KNOWN = {
    "robot": ("", "link joint"),
    "link": ("name", "inertial"),
    "inertial": ("", "origin mass inertia"),
    "joint": ("name type", "origin parent child axis limit dynamics mimic"),
    "collision": ("", "origin geometry"),
    "mesh": ("filename scale", ""),
    "origin": ("xyz rpy quat_xyzw", ""),
    "axis": ("xyz", ""),
    "inertia": ("ixx ixy ixz iyy iyz izz", ""),
    "limit": ("lower upper effort velocity", ""),
    "dynamics": ("damping friction", ""),
    "mimic": ("joint multiplier offset", ""),
}
#: The names in SDF or MJCF of what is optional in URDF, where a default would hide the mistake.
_POSITION = dict.fromkeys(("x", "y", "z", "pos", "position", "translation", "value"), "xyz")
_FOREIGN = {
    "link": {"mass": "inertial"},
    "inertial": {"pose": "origin", "pos": "origin", "xyz": "origin", "com": "origin"},
    "joint": {"pose": "origin", "pos": "origin", "xyz": "origin", "range": "limit"},
    "collision": {"pose": "origin", "pos": "origin", "xyz": "origin"},
    "origin": _POSITION
    | dict.fromkeys(("roll", "pitch", "yaw", "euler", "rotation"), "rpy")
    | dict.fromkeys(("quat", "quaternion", "wxyz", "xyzw"), "quat_xyzw"),
    "axis": _POSITION,
    "limit": {"min": "lower", "max": "upper"},
}
#: By parent: the elements that would be ignored there, and the parent that each belongs in.
_MISPLACED = {
    "robot": {"inertial": "<link>"},
    "link": {"mass": "<inertial>", "inertia": "<inertial>", "joint": "<robot>", "link": "<robot>"},
    "joint": {"inertial": "<link>", "joint": "<robot>", "link": "<robot>"},
}
_UNPREFIXED_XACRO = {"macro", "include", "if", "unless", "insert_block"}
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)", re.ASCII | re.IGNORECASE)
EXPAND = "If you trust the file, pass xacro=True (--xacro) or name it *.xacro to have it expanded"


def read(model: BaseModel, data: bytes | str, name: str) -> list[str]:
    """Add the document's links and joints, and return warnings. Messages call it `name`."""
    root = xml_tree.parse(data, name)
    if root.tag != "robot":
        hint = ". Read MJCF with Model.from_mjcf, or name it *.xml" if root.tag == "mujoco" else ""
        raise ModelError(f"{name}:{root.line}: a URDF starts with <robot>, not <{root.tag}>{hint}")
    refuse_macros(root, root, name)
    Node(root, name, "<robot>")
    model.name = root.attributes.get("name") or model.name
    unlimited: list[str] = []
    for element in root.children:
        subject = f'{element.tag} "{element.attributes.get("name", "")}"'
        if element.tag == "link":
            _add_link(model, Node(element, name, subject))
        elif element.tag == "joint":
            _add_joint(model, Node(element, name, subject), unlimited)
    if not model.links:
        raise ModelError(f"{name}:{root.line}: <robot> has no links")
    if not unlimited:
        return []
    return [
        f"{name}: the lower limit is above the upper for {listing(unlimited, most=len(unlimited))}"
        " (one that is left out is 0). As in Bullet, this is read as no limits."
    ]


def _add_link(model: BaseModel, link: Node) -> None:
    inertial = link.child("inertial")
    if not inertial.element.children and not inertial.element.has_text:
        model.add_link(link.text("name"), where=link.where)
        return
    inertia = inertial.child("inertia", required=True)
    origin = origin_of(inertial)
    model.add_link(
        link.text("name"),
        mass=inertial.child("mass", required=True).number("value"),
        com=origin.pop("xyz"),
        inertia=[
            inertia.number(entry, None if entry[1] == entry[2] else 0.0)
            for entry in ("ixx", "ixy", "ixz", "iyy", "iyz", "izz")
        ],
        where=link.where,
        **origin,
    )


def _add_joint(model: BaseModel, joint: Node, unlimited: list[str]) -> None:
    """The joint's name joins `unlimited` if its limits are reversed."""
    kind: Any = joint.text("type").strip()
    motion: dict[str, Any] = {}
    if kind != "fixed":
        limit, dynamics, mimic = map(joint.child, ("limit", "dynamics", "mimic"))
        lower, upper = _limits(limit)
        if lower > upper and kind in ("revolute", "prismatic"):
            unlimited.append(joint.text("name"))
            lower, upper = -math.inf, math.inf
        motion = {
            "axis": joint.child("axis").numbers("xyz", 3) or (1.0, 0.0, 0.0),
            "limits": (lower, upper),
            "effort_limit": limit.number("effort", math.inf),
            "velocity_limit": limit.number("velocity", math.inf),
            "damping": dynamics.number("damping", 0.0),
            "friction": dynamics.number("friction", 0.0),
        }
        if mimic.element.attributes:
            motion["mimic"] = Mimic(
                mimic.text("joint"), mimic.number("multiplier", 1.0), mimic.number("offset", 0.0)
            )
    parent, child = (joint.child(end, required=True).text("link") for end in ("parent", "child"))
    model.add_joint(
        joint.text("name"), kind, parent, child, where=joint.where, **origin_of(joint), **motion
    )


def _limits(limit: Node) -> tuple[float, float]:
    """URDF lets each default to zero. With neither, that would lock the joint, so it is free."""
    if limit.element.attributes.keys().isdisjoint(("lower", "upper")):
        return -math.inf, math.inf
    return limit.number("lower", 0.0), limit.number("upper", 0.0)


def origin_of(node: Node) -> dict[str, Any]:
    origin = node.child("origin")
    return {
        "xyz": origin.numbers("xyz", 3) or ZERO,
        "rpy": origin.numbers("rpy", 3),
        "quat_xyzw": origin.numbers("quat_xyzw", 4),
    }


def refuse_macros(root: Element, element: Element, source: str) -> None:
    """Refuse xacro, under whatever prefix, that could stand for something read from `element`."""
    bound = (key for key, value in root.attributes.items() if "xacro" in value)
    prefixes = ("xacro:", *(f"{key[6:]}:" for key in bound if key.startswith("xmlns:")))
    macros = chain(
        (child for child in element.children if child.tag in _UNPREFIXED_XACRO),
        (child for child in _children_of_read(element) if child.tag.startswith(prefixes)),
    )
    if macro := next(macros, None):
        raise ModelError(f"{source}:{macro.line}: <{macro.tag}> is unexpanded xacro. {EXPAND}")


def _children_of_read(element: Element) -> Iterator[Element]:
    """The element's children, and those of each element in it that is read."""
    yield from element.children
    read = _KNOWN.get(element.tag, ("", ""))[1].split()
    for child in element.children:
        if child.tag in read or element.tag == "geometry":
            yield from _children_of_read(child)


def misspelled(name: str, known: Sequence[str]) -> str | None:
    """The known name that this one equals, or is a typo of. One with a prefix is an extension."""
    if ":" in name:
        return None
    shuffled = [other for other in known if sorted(other) == sorted(name.lower())]
    return next(iter(shuffled or difflib.get_close_matches(name.lower(), known, 1, 0.85)), None)


class Node:
    """An element of one link or joint, whose errors name the file, line and subject."""

    def __init__(self, element: Element, source: str, subject: str) -> None:
        self.element, self.source, self.subject = element, source, subject
        if element.tag in _KNOWN:
            self._refuse_typos()

    @property
    def where(self) -> str:
        return f"{self.source}:{self.element.line}"

    def _refuse_typos(self) -> None:
        element, tag = self.element, self.element.tag
        attributes, children = (names.split() for names in _KNOWN[tag])
        first = {child.tag: child for child in reversed(element.children)}
        if element.has_text and not children and not element.attributes:
            raise self.error(f'<{tag}> takes attributes, not text: <{tag} {attributes[0]}="..."/>')
        for stray, home in _MISPLACED.get(tag, {}).items():
            if stray in first:
                raise self.error(f"<{stray}> belongs in {home}, not in <{tag}>", first[stray])

        def check(name: str, problem: str, at: Element) -> None:
            meant = misspelled(name, attributes + children) or _FOREIGN.get(tag, {}).get(
                name.lower()
            )
            if meant in attributes and meant not in element.attributes:
                raise self.error(f'{problem}. Did you mean the attribute "{meant}"?', at)
            # <robot> has many links and joints, so a typo there is one even beside a right name.
            if meant in children and (meant not in first or tag == "robot"):
                raise self.error(f"{problem}. Did you mean the element <{meant}>?", at)

        for name in element.attributes:
            if name not in attributes:
                check(name, f'<{tag}> has no attribute "{name}"', element)
        for name, child in first.items():
            if name not in children:
                check(name, f"<{tag}> has no element <{name}>", child)

    def error(self, problem: str, at: Element | None = None) -> ModelError:
        return ModelError(f"{self.source}:{(at or self.element).line}: {self.subject}: {problem}")

    def child(self, tag: str, *, required: bool = False) -> Node:
        """The only child with this tag, or an empty element if there is none."""
        found = [child for child in self.element.children if child.tag == tag]
        if required and not found:
            raise self.error(f"<{self.element.tag}> needs a <{tag}> element")
        for other in found[1:]:
            if other.children or other.attributes != found[0].attributes:
                raise self.error(f"there is a second <{tag}>; keep one", other)
        element = found[0] if found else Element(tag, {}, self.element.line)
        return Node(element, self.source, self.subject)

    def text(self, attribute: str) -> str:
        if attribute not in self.element.attributes:
            raise self.error(f'<{self.element.tag}> needs a "{attribute}" attribute')
        return self.element.attributes[attribute]

    def number(self, attribute: str, default: float | None = None) -> float:
        if default is not None and attribute not in self.element.attributes:
            return default
        return self._parse(attribute, 1)[0]

    def numbers(self, attribute: str, count: int) -> list[float] | None:
        return self._parse(attribute, count) if attribute in self.element.attributes else None

    def _parse(self, attribute: str, count: int) -> list[float]:
        text = self.text(attribute)
        words = text.split()
        if len(words) == count and all(map(_NUMBER.fullmatch, words)):
            return [float(word) for word in words]
        if "${" in text or "$(" in text:
            advice = f"This is unexpanded xacro. {EXPAND}"
        elif "," in text:
            advice = "Use a decimal point, not a comma, and separate numbers with spaces"
        else:
            advice = f"Write {count} finite number(s), such as 0.25 or -1e-3"
        raise self.error(f'<{self.element.tag} {attribute}="{text[:80]}"> cannot be read. {advice}')
