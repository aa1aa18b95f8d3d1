"""Reads from an SRDF which pairs of links are not checked for collision."""

from __future__ import annotations

from kinegen.formats import urdf, xml_tree
from kinegen.formats.urdf import Node
from kinegen.model.builder import BaseModel
from kinegen.model.soft.shapes import NoContact
from kinegen_runtime import ModelError
from kinegen_runtime.errors import listing, suggestion

_DISABLE, _ENABLE, _DEFAULT = (
    "disable_collisions",
    "enable_collisions",
    "disable_default_collisions",
)
#: The elements that are read, with the attributes that name their links. Others are ignored.
_RULES = {_DISABLE: ("link1", "link2"), _ENABLE: ("link1", "link2"), _DEFAULT: ("link",)}


def read(model: BaseModel, data: bytes | str, name: str) -> list[str]:
    """Add a `NoContact` for each disabled pair, and return warnings. Messages call it `name`.

    As in MoveIt, <enable_collisions> overrides <disable_default_collisions> and nothing else.
    """
    rules, links = _rules(xml_tree.parse(data, name), name), [link.name for link in model.links]
    named = dict.fromkeys(link for own in rules.values() for ends in own for link in ends)
    unknown = [link for link in named if link not in links]
    if unknown and len(unknown) == len(named):
        raise ModelError(
            f'{name}: robot "{model.name}" has none of the links {listing(unknown, most=3)}. '
            f"Is the SRDF for another robot, or for another prefix?{suggestion(unknown[0], links)}"
        )
    pairs = {frozenset((link, other)) for (link,) in rules[_DEFAULT] for other in links}
    pairs = pairs - set(map(frozenset, rules[_ENABLE])) | set(map(frozenset, rules[_DISABLE]))
    for pair in sorted(map(sorted, pairs)):
        if len(pair) == 2 and set(pair).isdisjoint(unknown):
            model.add(NoContact(*pair))
    if not unknown:
        return []
    return [
        f"{name}: the robot has no link {listing(unknown)}, so those pairs are skipped."
        f"{suggestion(unknown[0], [link for link in links if link not in named])}"
    ]


def _rules(root: xml_tree.Element, name: str) -> dict[str, list[list[str]]]:
    """By tag, the links that each element names."""
    if root.tag != "robot":
        raise ModelError(f"{name}:{root.line}: an SRDF starts with <robot>, not <{root.tag}>")
    urdf.refuse_macros(root, root, name)
    rules: dict[str, list[list[str]]] = {tag: [] for tag in _RULES}
    for element in root.children:
        node = Node(element, name, "SRDF")
        if element.tag == "link":
            raise node.error("<link> belongs in a URDF. Give srdf= the robot's *.srdf file")
        if stray := next((x for x in element.descendants() if x.tag in _RULES), None):
            raise node.error(f"<{stray.tag}> belongs in <robot>, not in <{element.tag}>", stray)
        if element.tag in _RULES:
            rules[element.tag].append([_link(node, end) for end in _RULES[element.tag]])
        elif meant := urdf.misspelled(element.tag, [*_RULES]):
            raise node.error(f"there is no element <{element.tag}>. Did you mean <{meant}>?")
    return rules


def _link(rule: Node, attribute: str) -> str:
    link = rule.text(attribute).strip()
    if "${" in link or "$(" in link:
        raise rule.error(f'"{link}" is unexpanded xacro. {urdf.EXPAND}')
    return link
