"""The visuals that the viewer reads from files."""

import copy
import pickle
import warnings

import mujoco
import numpy as np
import pytest
import trimesh

import kinegen as kg
from kinegen.viewer.looks import looks_of
from support.peers import PANDA, assert_close

#: A COLLADA triangle in centimetres, whose up axis ROS does not heed.
COLLADA = """<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
<asset><unit meter="0.01" name="cm"/><up_axis>Y_UP</up_axis></asset>
<library_geometries><geometry id="g"><mesh>
<source id="p"><float_array id="a" count="9">0 0 0 10 0 0 0 20 30</float_array><technique_common>
<accessor source="#a" count="3" stride="3"><param name="X"/><param name="Y"/><param name="Z"/>
</accessor></technique_common></source>
<vertices id="v"><input semantic="POSITION" source="#p"/></vertices>
<triangles count="1"><input semantic="VERTEX" source="#v" offset="0"/><p>0 1 2</p></triangles>
</mesh></geometry></library_geometries>
<library_visual_scenes><visual_scene id="s"><node id="n"><translate>0 0 10</translate>
<instance_geometry url="#g"/></node></visual_scene></library_visual_scenes>
<scene><instance_visual_scene url="#s"/></scene></COLLADA>"""

MJCF = """<mujoco><asset><material name="red" rgba="1 0 0 1"/>
<mesh name="wedge" vertex="0 0 0  1 0 0  0 2 0  0 0 3"/></asset>
<worldbody><geom type="plane" size="0 0 1" pos="0 0 -1"/><body name="a" pos="5 0 0"><joint/>
<geom type="mesh" mesh="wedge" pos="0 0 1" material="red" contype="0" conaffinity="0"/>
<geom type="capsule" fromto="0 0 0 1 0 0" size="0.1" group="3"/></body></worldbody></mujoco>"""


def urdf(*visuals):
    content = "".join(f"<visual>{visual}</visual>" for visual in visuals)
    material = '<material name="blue"><color rgba="0 0 1 1"/></material>'
    return f'<robot name="r">{material}<link name="a">{content}</link></robot>'


def mesh(filename, more=""):
    return f'<geometry><mesh filename="{filename}" {more}/></geometry>'


def box_of(surfaces):
    vertices = np.concatenate([surface.vertices for surface in surfaces])
    return np.array([vertices.min(axis=0), vertices.max(axis=0)])


def silent_looks(model):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return looks_of(model)


@pytest.fixture
def package(tmp_path):
    """Without a package.xml. Its cube is one metre wide."""
    folder = tmp_path / "bot"
    for part in "meshes", "urdf":
        (folder / part).mkdir(parents=True)
    trimesh.creation.box().export(folder / "meshes/a cube.STL")
    return folder


def model_in(package, *visuals, **options):
    (package / "urdf/bot.urdf").write_text(urdf(*visuals))
    return kg.Model.from_urdf(package / "urdf/bot.urdf", **options)


@pytest.mark.parametrize(
    ("shape", "corner"),
    [
        ('box size="1 2 3"', (1, 0.5, 1.5)),
        ('sphere radius="2"', (2, 2, 2)),
        ('cylinder radius="1" length="4"', (1, 1, 2)),
        ('capsule radius="1" length="4"', (1, 1, 3)),
    ],
)
def test_shapes_have_their_size_place_and_colour(shape, corner):
    origin = '<origin xyz="10 0 0" rpy="0 0 1.5707963"/>'
    text = urdf(f'{origin}<geometry><{shape}/></geometry><material name="blue"/>')
    (surface,) = silent_looks(kg.Model.from_urdf(text)).visuals["a"]
    assert_close(box_of([surface]) - (10, 0, 0), np.outer([-1, 1], corner), 1e-2)
    assert surface.color == (0, 0, 1, 1)


@pytest.mark.parametrize(
    "filename",
    [
        "../meshes/a cube.STL",
        "meshes\\a cube.STL",
        "package://bot/meshes/a cube.STL",
        "package:///renamed/meshes/a%20cube.STL",
        "$(find bot)/meshes/a cube.STL",
        "file://{package}/meshes/a cube.STL",
        "{package}/meshes/a cube.STL",
    ],
)
def test_meshes_are_found_and_mirrored(filename, package, monkeypatch):
    monkeypatch.chdir(package)
    (package / "urdf/bot.urdf").write_text(
        urdf(mesh(filename.format(package=package), 'scale="1 -2 3"'))
    )
    model = kg.Model.from_urdf("urdf/bot.urdf")
    monkeypatch.chdir(package.parent)
    (surface,) = silent_looks(model).visuals["a"]
    assert trimesh.Trimesh(surface.vertices, surface.faces).volume == pytest.approx(6)


def test_a_package_in_another_folder(package):
    text = urdf(mesh("package://bot/meshes/a cube.STL"))
    assert silent_looks(kg.Model.from_urdf(text, package_paths=package.parent)).complete == {"a"}


def test_collada_has_its_own_unit(package):
    (package / "urdf/part.dae").write_text(COLLADA)
    surfaces = silent_looks(model_in(package, mesh("part.dae"))).visuals["a"]
    assert_close(box_of(surfaces), [(0, 0, 0.1), (0.1, 0.2, 0.4)], 1e-6)


def test_gltf_has_y_up(package):
    trimesh.creation.box(bounds=[(0, 0, 0), (1, 2, 3)]).export(package / "urdf/part.glb")
    surfaces = silent_looks(model_in(package, mesh("part.glb"))).visuals["a"]
    assert_close(box_of(surfaces), [(0, -3, 0), (1, 0, 2)], 1e-6)


def test_a_flat_hull_has_its_area():
    model = kg.Model.from_urdf(urdf())
    model.add(kg.Shape("a", "hull", vertices=[(0, 0, 1), (2, 0, 1), (2, 3, 1), (0, 3, 1)]))
    (surface,) = silent_looks(model).collisions["a"]
    assert_close(box_of([surface]), [(0, 0, 1), (2, 3, 1)], 1e-6)
    mesh = trimesh.Trimesh(surface.vertices, surface.faces, process=False)
    assert mesh.area == pytest.approx(12)
    assert_close(mesh.face_normals, surface.normals[::3])


def test_all_that_is_missing_makes_one_warning(package):
    (package / "urdf/broken.stl").write_text("version 1 of a pointer to a large file")
    (package / "urdf/broken.dae").write_text("<COLLADA")
    model = model_in(
        package,
        mesh("package://nowhere/gone.stl"),
        mesh("broken.stl"),
        mesh("broken.dae"),
        mesh("../meshes"),
        '<geometry><box size="1,5 1 1"/></geometry>',
        mesh("../meshes/a cube.STL"),
    )
    with pytest.warns(kg.ModelWarning, match=r"bot.urdf:1.*gone.stl.*4 more.*Bars") as caught:
        looks = looks_of(model)
    assert len(caught) == 1 and len(looks.visuals["a"]) == 1 and not looks.complete


def test_visuals_are_kept_by_copies_and_are_not_in_the_fingerprint():
    model = kg.Model.from_urdf(urdf('<geometry><sphere radius="1"/></geometry>'))
    assert model.fingerprint == kg.Model.from_urdf(urdf()).fingerprint
    assert looks_of(pickle.loads(pickle.dumps(model))).visuals


def test_a_real_robot_has_all_its_meshes():
    looks = silent_looks(kg.Model.from_urdf(PANDA))
    assert len(looks.visuals) == len(looks.collisions) == 11
    for link in "panda_link0", "panda_link5", "panda_hand":
        assert_close(box_of(looks.visuals[link]), box_of(looks.collisions[link]), 0.01)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_mjcf_has_its_visible_geoms_and_its_shapes(is_compiled):
    model = kg.Model.from_mjcf(mujoco.MjModel.from_xml_string(MJCF) if is_compiled else MJCF)
    looks = silent_looks(copy.deepcopy(model))
    (wedge,), (plane,) = looks.visuals["a"], looks.planes
    assert_close(box_of([wedge]), [(0, 0, 1), (1, 2, 4)], 1e-6)
    assert wedge.color == (1, 0, 0, 1) and plane[2, 3] == -1
    assert_close(box_of(looks.collisions["a"]), [(-0.1, -0.1, -0.1), (1.1, 0.1, 0.1)], 1e-2)
    assert bool(looks_of(pickle.loads(pickle.dumps(model))).visuals) != is_compiled


def test_a_height_field_has_the_triangles_that_collide():
    text = """<mujoco><asset><hfield name="h" size="2 1 3 0.5" nrow="2" ncol="2"
      elevation="0 1 0 0"/></asset><worldbody><geom type="hfield" hfield="h" pos="0 0 10"/>
      <body><joint/><geom size="1"/></body></worldbody></mujoco>"""
    looks = silent_looks(kg.Model.from_mjcf(text))
    for (surface,) in looks.visuals[kg.GROUND], looks.collisions[kg.GROUND]:
        assert_close(box_of([surface]), [(-2, -1, 9.5), (2, 1, 13)])
        mesh = trimesh.Trimesh(surface.vertices, surface.faces, process=False)
        # Both triangles share the raised corner, so their mean height is a third of it.
        above_base = mesh.triangles_center[:, 2] - 9.5
        assert mesh.area_faces * mesh.face_normals[:, 2] @ above_base == pytest.approx(8 * 1.5)
    assert looks.has_terrain


def test_shapes_that_are_added_to_a_file_are_among_its_visuals():
    model = kg.Model.from_urdf(urdf('<geometry><sphere radius="1"/></geometry>'))
    model.add(kg.PointMass("loose", mass=1))
    for link in "a", "loose", kg.GROUND:
        model.add(kg.Shape(link, "box", (2, 2, 2)))
    visuals = silent_looks(model).visuals
    sizes = {link: box_of(surfaces).max().round() for link, surfaces in visuals.items()}
    assert sizes == {"a": 1, "loose": 2, kg.GROUND: 2}
