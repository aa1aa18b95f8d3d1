"""SRDF: which pairs of shapes remain."""

import re
from itertools import pairwise

import numpy as np
import pytest

import kinegen as kg
from kinegen.cli import main
from kinegen.model.soft.pairs import select
from support.shelf import Coal, panda_at_shelf

LINKS = "abcde"
#: A chain with a sphere in each link. Neighbours never touch.
CHAIN = "".join(
    [
        '<robot name="chain">',
        *(
            f'<link name="{link}"><collision><origin xyz="0.3 0 0"/><geometry>'
            '<sphere radius="0.1"/></geometry></collision></link>'
            for link in LINKS
        ),
        *(
            f'<joint name="{a}{b}" type="continuous"><origin xyz="1 0 0"/>'
            f'<parent link="{a}"/><child link="{b}"/></joint>'
            for a, b in pairwise(LINKS)
        ),
        "</robot>",
    ]
)
ALL = {"ac", "ad", "ae", "bd", "be", "ce"}
AC = '<disable_collisions link1="a" link2="c"/>'


def pairs(model):
    return {frozenset((x.name, y.name)) for x, y, _ in select(model._assembly, model._layout())}


def remaining(srdf, **options):
    model = kg.Model.from_urdf(CHAIN, srdf=srdf, **options)
    return {"".join(sorted(name[0] for name in pair)) for pair in pairs(model)}


def srdf(body):
    return f'<robot name="chain">\n{body}\n</robot>'


def test_the_panda_has_pinocchios_pairs():
    assert pairs(panda_at_shelf()) == set(map(frozenset, Coal().pairs))


@pytest.mark.parametrize(
    ("body", "disabled"),
    [
        ("", set()),
        (AC + AC + '<disable_collisions link2=" b " link1="e" reason="Never"/>', {"ac", "be"}),
        ('<disable_collisions link1="a" link2="a"/><!-- ' + AC + " -->", set()),
        ('<disable_default_collisions link="a"/>', {"ac", "ad", "ae"}),
        (
            '<enable_collisions link1="d" link2="a"/><disable_default_collisions link="a"/>',
            {"ac", "ae"},
        ),
        (AC + '<enable_collisions link1="a" link2="c"/>', {"ac"}),
        ('<group name="arm"><link name="a"/></group><virtual_joint name="j"/>' + AC, {"ac"}),
    ],
)
def test_rules(body, disabled):
    assert remaining(srdf(body)) == ALL - disabled


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(tmp_path, encoding):
    path = tmp_path / "chain.SRDF"
    path.write_text('<?xml version="1.0"?>\n' + srdf(AC), encoding=encoding, newline="\r\n")
    assert remaining(path) == ALL - {"ac"}


def test_xacro(tmp_path):
    path = tmp_path / "chain.srdf.xacro"
    path.write_text(
        '<robot xmlns:xacro="http://www.ros.org/wiki/xacro">'
        '<xacro:property name="tip" value="d"/>'
        '<disable_collisions link1="a" link2="${tip}"/></robot>'
    )
    assert remaining(path) == ALL - {"ad"}


def test_a_link_that_is_off_by_default_still_touches_obstacles():
    model = kg.Model.from_urdf(CHAIN, srdf=srdf('<disable_default_collisions link="e"/>'))
    model.add(kg.Shape(kg.GROUND, "sphere", 0.1, name="ball"))
    assert {"e.0", "ball"} in pairs(model)


def test_it_applies_to_shapes_that_are_added_later():
    model = kg.Model.from_urdf(CHAIN, self_collision=False, srdf=srdf(AC))
    for link in "acd":
        model.add(kg.Shape(link, "sphere", 0.1, np.zeros(3), name=link))
    assert pairs(model) == {frozenset("ad")}


def test_an_unknown_link_is_a_warning():
    model = kg.Model.from_urdf(CHAIN, srdf=srdf(AC + '<disable_collisions link1="a" link2="E"/>'))
    assert len(pairs(model)) == len(ALL) - 1
    assert 'no link "E", so those pairs are skipped. Did you mean "e"?' in model._file_warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (srdf('<disable_collisions link1="x_a" link2="x_c"/>'), 'none of the links "x_a", "x_c"'),
        (srdf('<disable_collisions link1="a"/>'), 'SRDF text:2: .*needs a "link2"'),
        (srdf(AC.replace("collisions", "collision")), "Did you mean <disable_collisions>"),
        (srdf(f'<group name="g">{AC}</group>'), "belongs in <robot>, not in <group>"),
        (srdf(AC.replace('"a"', '"${prefix}a"')), "unexpanded xacro"),
        (srdf('<xacro:include filename="arm.xacro"/>'), "unexpanded xacro"),
        (CHAIN, "<link> belongs in a URDF"),
        (AC, "an SRDF starts with <robot>"),
        ("missing.srdf", "missing.srdf: cannot be read"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(kg.ModelError, match=message):
        remaining(text)


def test_the_command_line(tmp_path, capsys):
    (tmp_path / "chain.urdf").write_text(CHAIN)
    (tmp_path / "chain.srdf").write_text(srdf(AC))
    assert main(["info", str(tmp_path / "chain.urdf"), "--srdf", str(tmp_path / "chain.srdf")]) == 0
    listed = re.findall(r'sphere "(.).0" with sphere "(.).0"', capsys.readouterr().out)
    assert set(map("".join, listed)) == ALL - {"ac"}
