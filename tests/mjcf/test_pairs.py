"""Which pairs of shapes are selected, and with which margins and gaps."""

import itertools
import time
import warnings

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import kinegen as kg
from kinegen.cli import main
from kinegen.model.soft.pairs import select

INERTIA = {"mass": 1, "inertia": (0.1, 0.1, 0.1)}
CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))


def names(model):
    return [(pair.first.name, pair.second.name) for pair in model._scene().pairs]


def random_tree(rng):
    """Balls that all overlap, with random masks, an exclusion and an explicit pair."""
    spec = mujoco.MjSpec()
    bodies = [spec.worldbody]
    for b in range(8):
        bodies.append(bodies[rng.integers(len(bodies))].add_body(name=f"b{b}"))
        if b == 0 or rng.random() < 0.7:
            bodies[-1].add_joint()
    for g, body in enumerate(2 * bodies):
        contype, conaffinity = rng.integers(4, size=2)
        numbers = {"margin": rng.random(), "gap": rng.random(), "pos": rng.random(3)}
        body.add_geom(
            name=f"g{g}", size=[2, 0, 0], contype=contype, conaffinity=conaffinity, **numbers
        )
    spec.add_exclude(bodyname1="b2", bodyname2="b5")
    spec.add_pair(geomname1="g0", geomname2="g1", margin=0.25, gap=0.5)
    return spec.compile()


@pytest.mark.parametrize("seed", range(8))
def test_pairs_and_their_margins_are_mujocos(seed):
    m = random_tree(np.random.default_rng(seed))
    mujoco.mj_forward(m, d := mujoco.MjData(m))
    theirs = {frozenset(m.geom(g).name for g in c.geom): c.includemargin for c in d.contact}
    explicit, *filtered = pairs = kg.Model.from_mjcf(m)._scene().pairs
    assert len(pairs) == len(theirs)
    assert {frozenset((x.first.name, x.second.name)): x.margin for x in pairs} == theirs
    assert explicit.gap == 0.5
    assert all(x.gap == m.geom(x.first.name).gap + m.geom(x.second.name).gap for x in filtered)


def test_selection_takes_no_time_for_shapes_that_cannot_touch():
    model = kg.Model()
    model.add_link("ball", **INERTIA)
    model.add_joint("ball", "floating", kg.GROUND, "ball")
    model.add(kg.Shape("ball", "sphere", 1))
    for _ in range(3000):
        model.add(kg.Shape(kg.GROUND, "sphere", 1))
    start = time.thread_time()
    assert len(select(model._assembly, model._layout())) == 3000
    assert time.thread_time() - start < 1  # Trying each two of them takes several seconds.


@pytest.mark.parametrize(("joint", "count"), [("floating", 1), ("translation", 1), ("planar", 0)])
def test_a_loose_body_touches_its_parent(joint, count):
    model = kg.Model()
    model.add_link("table")
    model.add_link("cube", **INERTIA)
    model.add_joint("cube", joint, "table", "cube")
    for link in "table", "cube":
        model.add(kg.Shape(link, "box", (1, 1, 1)))
    assert len(names(model)) == count


def chain():
    """A URDF of three links at one place. The first and the last may touch."""
    inertial = """<inertial><mass value="1"/>
      <inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial>"""
    links = "".join(f'<link name="{name}">{inertial}</link>' for name in "abc")
    joints = "".join(
        f'<joint name="{b}" type="continuous"><parent link="{a}"/><child link="{b}"/></joint>'
        for a, b in ("ab", "bc")
    )
    return f'<robot name="chain">{links}{joints}</robot>'


def overlap_warnings(model):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model._scene()
    return [str(warning.message) for warning in caught]


#: Each reaches 0.3 along its z.
SOLIDS = {
    "sphere": {"size": 0.3},
    "capsule": {"size": (0.1, 0.2)},
    "ellipsoid": {"size": (0.5, 0.1, 0.3)},
    "cylinder": {"size": (0.2, 0.3)},
    "box": {"size": (0.1, 0.5, 0.3)},
    "hull": {"vertices": CORNERS * (0.4, 0.2, 0.3)},
}


@pytest.mark.parametrize("kinds", list(itertools.combinations_with_replacement(SOLIDS, 2)))
def test_links_of_a_urdf_that_overlap_at_neutral_are_named(kinds, rng):
    turn = Rotation.random(rng=rng)
    for depth, count in (0.02, 1), (0.0, 0):
        model = kg.Model.from_urdf(chain())
        for link, kind, z in zip("ac", kinds, (0, 0.6 - depth), strict=True):
            place = {"xyz": turn.apply((0, 0, z)), "quat_xyzw": turn.as_quat()}
            model.add(kg.Shape(link, kind, **SOLIDS[kind], **place))
        found = overlap_warnings(model)
        assert len(found) == count and all('"a" and "c"' in text for text in found)
        assert len(names(model)) == 1


def test_overlaps_that_are_excluded_or_with_loose_bodies_are_not_named():
    model = kg.Model.from_urdf(chain())
    model.add_link("loose", **INERTIA)
    model.add_joint("loose", "floating", "a", "loose")
    for link in "a", "c", "loose", kg.GROUND:
        model.add(kg.Shape(link, "sphere", 1))
    model.add(kg.NoContact("a", "c"))
    assert not overlap_warnings(model)


def test_the_size_of_the_pool_is_an_option(tmp_path, capsys):
    model = kg.Model.from_urdf(chain())
    model.add(kg.StepOptions(max_contacts=7))
    model.add(kg.StepOptions(cone="elliptic"))
    assert model._scene().max_contacts == 7
    (path := tmp_path / "chain.urdf").write_text(chain())
    assert main(["info", str(path), "--ground", "--max-contacts", "0"]) != 0
    assert "max_contacts must be a whole number from 1" in capsys.readouterr().err


def test_two_flat_hulls_need_a_margin():
    def cards(margin):
        model = kg.Model()
        model.add(kg.PointMass("card", mass=1))
        for body in "card", kg.GROUND:
            model.add(kg.Shape(body, "hull", vertices=np.eye(3), margin=margin))
        return model

    assert len(names(cards(0.01))) == 1
    with pytest.raises(kg.ModelError, match='"shape0" and "shape1" are both flat'):
        names(cards(0))


def test_a_vertex_inside_a_merged_face_does_not_collide():
    points = " ".join(map(str, [*CORNERS.ravel(), 0, 0, -1.0001]))
    m = mujoco.MjModel.from_xml_string(f"""<mujoco><asset><mesh name="m" vertex="{points}"/></asset>
      <worldbody><geom type="plane" size="1 1 1"/><body pos="0 0 1.00005"><freejoint/>
      <geom type="mesh" mesh="m"/></body></worldbody></mujoco>""")
    mujoco.mj_forward(m, d := mujoco.MjData(m))
    assert m.mesh_graph[0] == 9 and d.ncon == 0
    assert len(kg.Model.from_mjcf(m)._scene().pairs[0].second.vertices) == 8


def test_a_hull_keeps_to_maxhullvert(rng):
    points = " ".join(map(str, Rotation.random(60, rng=rng).apply((1, 0, 0)).ravel()))
    text = f"""<mujoco><asset><mesh name="m" maxhullvert="12" vertex="{points}"/></asset>
      <worldbody><geom size="1"/><body><freejoint/><geom type="mesh" mesh="m"/></body></worldbody>
      </mujoco>"""
    hull = kg.Model.from_mjcf(text)._scene().pairs[0].second
    assert len(hull.vertices) == 12 and len(hull.faces) == 20
