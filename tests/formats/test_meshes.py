"""The meshes of <collision> elements: where they are found, how they are read, and their hulls."""

import numpy as np
import pytest
import trimesh

import kinegen as kg
from kinegen.model.soft import hulls

BOX = trimesh.creation.box((1, 2, 3)).apply_translation((0, 5, 0))
PLY = b"""ply
format ascii 1.0
element vertex 3
property float x
property float y
property float z
element face 1
property list uchar int vertex_indices
end_header
0 0 0
1 0 0
0 1 0
3 0 1 7
"""


def urdf(*collisions):
    links = "".join(f"<collision>{collision}</collision>" for collision in collisions)
    return f'<robot xmlns:x="http://www.ros.org/wiki/xacro"><link name="a">{links}</link></robot>'


def mesh(filename, more=""):
    return f'<geometry><mesh filename="{filename}" {more}/></geometry>'


def hull_of(folder, *collisions, **options):
    """The first shape."""
    (path := folder / "bot.urdf").write_text(urdf(*collisions))
    model = kg.Model.from_urdf(path, collision=True, **options)
    return model._assembly.of_type(kg.Shape)[0]


def bounds(hull):
    points = np.add(hull.vertices, hull.xyz)
    return points.min(axis=0), points.max(axis=0)


@pytest.fixture
def arm(tmp_path):
    """The folder of URDFs in a package that has no manifest yet."""
    for part in "meshes", "urdf":
        (tmp_path / "ws/arm" / part).mkdir(parents=True)
    BOX.export(tmp_path / "ws/arm/meshes/base.stl")
    return tmp_path / "ws/arm/urdf"


@pytest.mark.parametrize("start", ["package://hand", "model://hand", "$(find hand)"])
def test_a_missing_package_is_not_another(arm, tmp_path, start):
    own, other = mesh("package://arm/meshes/base.stl"), mesh(f"{start}/meshes/base.stl")
    missing = "was not found: package not found: hand"
    np.testing.assert_allclose(bounds(hull_of(arm, other)), BOX.bounds)  # The folder was renamed.
    with pytest.raises(kg.ModelError, match=missing):
        hull_of(arm, other, own)
    (arm.parent / "package.xml").write_text("<package><name>arm</name></package>")
    with pytest.raises(kg.ModelError, match=missing):
        hull_of(arm, other)

    (meshes := tmp_path / "vendor/hand/meshes").mkdir(parents=True)
    with pytest.raises(kg.ModelError, match=r"was not found in .*vendor/hand"):
        hull_of(arm, other, package_paths=tmp_path / "vendor")
    trimesh.creation.box().export(meshes / "base.stl")
    found = hull_of(arm, other, own, package_paths=tmp_path / "vendor")
    np.testing.assert_allclose(bounds(found), [[-0.5] * 3, [0.5] * 3])


@pytest.mark.parametrize("name", ["box.glb", "box.GLB", "box.gltf"])
def test_gltf_has_y_up(tmp_path, name):
    scene = trimesh.Scene()
    scene.add_geometry(BOX, transform=trimesh.transformations.translation_matrix((0, 0, 1)))
    scene.export(tmp_path / name)
    hull = hull_of(tmp_path, mesh(name, 'scale="1 1 10"'))
    np.testing.assert_allclose(bounds(hull), [(-0.5, -2.5, 40), (0.5, 0.5, 60)], atol=1e-12)


@pytest.mark.parametrize(
    ("collision", "message"),
    [
        *((mesh("a.stl", f'{name}="2 2 2"'), '"scale"') for name in ("Scale", "skale", "size")),
        (mesh("a.stl", 'scale="${k} 1 1"'), "unexpanded xacro"),
        ('<geometry><mesh filename="a.stl"><scale>2 2 2</scale></mesh></geometry>', '"scale"'),
        ('<geometry scale="2 2 2"><mesh filename="a.stl"/></geometry>', "only <mesh> has"),
        ('<geometry><box size="1 1 1" scale="2 2 2"/></geometry>', "only <mesh> has"),
        ('<x:insert_block name="origin"/>' + mesh("a.stl"), "unexpanded xacro"),
        ('<insert_block name="origin"/>' + mesh("a.stl"), "unexpanded xacro"),
        ("<geometry><xacro:shape/></geometry>", "unexpanded xacro"),
        ('<geometry><sphere radius="1"><xacro:more/></sphere></geometry>', "unexpanded xacro"),
        ("</collision><colision/><collision>", "Did you mean the element <collision>"),
    ],
)
def test_nothing_in_a_collision_is_dropped(collision, message):
    kg.Model.from_urdf(urdf(collision))
    with pytest.raises(kg.ModelError, match=f"URDF text:1: .*{message}"):
        kg.Model.from_urdf(urdf(collision), collision=True)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cut.stl", BOX.export(file_type="stl")[:-9], "has no triangles"),
        ("cut.glb", BOX.export(file_type="glb")[:-9], "cannot be read"),
        ("pointer.dae", b"version 1 of a pointer to a large file", "cannot be read"),
        ("empty.obj", b"", "has no triangles"),
        ("nan.obj", b"v 0 0 nan\nv 1 0 0\nv 0 1 0\nf 1 2 3", "not finite"),
        ("lost.ply", PLY, "missing vertex"),
        ("line.obj", b"v 0 0 0\nv 1 1 1\nv 2 2 2\nf 1 2 3", "on one line"),
    ],
    ids=lambda value: value if "." in str(value)[:9] else "",
)
def test_a_damaged_mesh_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(kg.ModelError, match=f'bot.urdf:1: link "a": the mesh .*{name}.*{message}'):
        hull_of(tmp_path, mesh(name))


def test_a_flat_hull_is_its_polygon(rng):
    """A trapezoid in a tilted plane, with inner points, and rounded as a file rounds it."""
    corners = np.array([(0, 0, 0), (3, 0, 0), (1, 1, 0), (0, 1, 0)])
    R = kg.Pose(rotation_xyzw=rng.normal(size=4)).rotation
    points = np.vstack([corners, rng.dirichlet(np.ones(4), 20) @ corners]) @ R.T
    centroid, vertices, faces = hulls.convex_hull(points.round(6))
    np.testing.assert_allclose(centroid @ R, (13 / 12, 5 / 12, 0), atol=1e-5)
    assert len(vertices) == 4
    assert sorted(round(face.normal @ R[:, 2], 5) for face in faces) == [-1, 1]
    for face in faces:
        a, b, c, d = vertices[list(face.corners)]
        assert np.cross(c - a, d - b) @ face.normal / 2 == pytest.approx(2, abs=1e-5)


@pytest.mark.parametrize("turn", [(0, 0, 0, 1), (1, 0, 0, 0)], ids=["upright", "upside down"])
def test_a_flat_sole_rests_on_all_its_corners(unoptimised, turn):
    """Its load is off centre, so it tilts a little. It rests as four points at its corners do."""

    def rest(shapes):
        model = kg.Model("foot", floating_base=True)
        model.add_link("foot", mass=0.5, com=(0.03, 0.01, 0), inertia=(0.002, 0.002, 0.003))
        for shape in kg.Shape(kg.GROUND, "plane"), *shapes:
            model.add(shape)
        return kg.build(model).simulate([0, 0, 0.005, *turn], None, duration=1)

    corners = [(x, y, 0) for x in (-0.1, 0.1) for y in (-0.05, 0.05)]
    sole = rest([kg.Shape("foot", "hull", vertices=corners)])
    points = rest([kg.Shape("foot", "sphere", 1e-9, corner) for corner in corners])
    np.testing.assert_allclose(sole.q[-1], points.q[-1], atol=1e-7)
