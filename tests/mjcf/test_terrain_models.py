"""Height fields from MJCF and from arrays."""

import pickle

import mujoco
import numpy as np
import pytest
from PIL import Image

import kinegen as kg

#: Rows along y, and columns along x.
HEIGHTS = np.array([[0, 0.2, 0.4], [1, 0.8, 0.6]])


def scene(asset):
    return f"""<mujoco><asset><hfield name="h" size="3 2 0.5 0.1" {asset}/></asset><worldbody>
      <geom type="hfield" hfield="h"/><body pos="0 0 9"><freejoint/><geom size="0.1"/></body>
      </worldbody></mujoco>"""


def on_terrain(heights=HEIGHTS, size=(3, 2, 0.1), kind="height_field", **options):
    model = kg.Model()
    model.add(kg.PointMass("ball", mass=1))
    model.add(kg.Shape("ball", "sphere", 0.1))
    model.add(kg.Shape(kg.GROUND, kind, size, heights=heights, **options))
    return model


def field_of(model):
    return model._scene().pairs[0].first


@pytest.mark.parametrize("form", ["inline", "png", "binary"])
def test_each_form_of_mjcf_has_the_surface_that_rays_meet(form, tmp_path):
    Image.fromarray((255 * HEIGHTS[::-1]).round().astype(np.uint8)).save(tmp_path / "h.png")
    (tmp_path / "h.bin").write_bytes(np.int32([2, 3]).tobytes() + np.float32(HEIGHTS).tobytes())
    inline = 'nrow="2" ncol="3" elevation="1 0.8 0.6  0 0.2 0.4"'
    asset = {"inline": inline, "png": 'file="h.png"', "binary": 'file="h.bin"'}[form]
    (path := tmp_path / "scene.xml").write_text(scene(asset))
    field = field_of(kg.Model.from_mjcf(path))
    assert field.size == (3, 2, 0.1)
    np.testing.assert_allclose(field.heights.array, 0.5 * HEIGHTS, atol=1e-7)
    m = mujoco.MjModel.from_xml_path(str(path))
    mujoco.mj_forward(m, d := mujoco.MjData(m))
    drop = mujoco.mj_rayHfield(m, d, 0, np.array([-3 + 1e-9, 2 - 1e-9, 1]), np.array([0.0, 0, -1]))
    assert 1 - drop == pytest.approx(field.heights.array[-1, 0])


def test_heights_that_were_set_in_a_compiled_model_count():
    m = mujoco.MjModel.from_xml_string(scene('nrow="2" ncol="3"'))
    flat = kg.Model.from_mjcf(m)
    m.hfield_data[:] = HEIGHTS.ravel()
    assert not field_of(flat).heights.array.any()
    assert field_of(kg.Model.from_mjcf(m)).heights.array.max() == 0.5


def test_negative_heights_keep_their_place():
    field = field_of(on_terrain(HEIGHTS - 4, xyz=(1, 2, 3), rpy=(np.pi / 2, 0, 0)))
    np.testing.assert_allclose(field.heights.array, HEIGHTS)
    np.testing.assert_allclose(field.placement.xyz, (1, 6, 3))


def test_the_fingerprint_and_pickles_have_every_height():
    heights = np.zeros((300, 200))
    model = on_terrain(heights)
    before, heights[150, 100] = model.fingerprint, 1e-12
    others = on_terrain(heights), on_terrain(np.zeros((200, 300)))
    assert len({before, *(other.fingerprint for other in others)}) == 3
    same = model, pickle.loads(pickle.dumps(model)), on_terrain(np.zeros((200, 300), int).T)
    assert {each.fingerprint for each in same} == {before}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"heights": [[0, 1], [np.nan, 0]]}, r"heights\[1, 0\] is nan"),
        ({"heights": np.ma.masked_equal([[0, 9], [0, 0]], 9)}, r"heights\[0, 1\].*masked"),
        ({"heights": [[0, 1, 2]]}, r"at least 2 rows and 2 columns, not the shape \(1, 3\)"),
        ({"heights": np.zeros((4, 4, 3))}, r"not the shape \(4, 4, 3\)"),
        ({"heights": [[0, 1], [0]]}, "rows of equal length"),
        ({"heights": "terrain.png"}, "must be numbers"),
        ({"heights": None}, "needs heights"),
        ({"kind": "box"}, "no other kind has them"),
        ({"size": (3, 2, 0.5, 0.1)}, "half its two sides and the thickness of its base"),
        ({"gap": -1}, "gap is negative"),
    ],
)
def test_refusals(given, message):
    with pytest.raises(kg.ModelError, match=message):
        on_terrain(**given)
