"""The geoms that MuJoCo shows by default, from its compiled model."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from kinegen.formats.mjcf.compiled import Compiled, xyzw
from kinegen.formats.mjcf.geoms import KINDS, elevation
from kinegen.viewer.surfaces import Looks, Surface, height_field, linear_color, primitive
from kinegen_runtime import Pose

_SHOWN_GROUPS = range(3)
#: A geom takes its material's colour only while its own rgba has this default.
_DEFAULT_RGBA = (0.5, 0.5, 0.5, 1.0)


def read(source: Compiled) -> Looks:
    m, looks = source.m, Looks(shapes=set(source.geoms))
    for g in range(m.ngeom):
        kind, link = source.enum("mjtGeom", m.geom_type[g]), source.link(m.geom_bodyid[g])
        pose = Pose(m.geom_pos[g], xyzw(m.geom_quat[g])).matrix
        rgba, picture = _paint(source, g)
        if m.geom_group[g] not in _SHOWN_GROUPS or not rgba[3]:
            continue
        if kind == "plane" and not m.geom_bodyid[g]:
            looks.planes.append(pose)
        elif kind in KINDS:
            surface = _surface(m, g, kind, picture)
            looks.has_terrain |= kind == "hfield"
            if picture is not None and surface.texture is None:
                rgba[:3] *= picture[..., :3].mean(axis=(0, 1)) / 255
            surface = replace(surface.moved(pose), color=linear_color(rgba.tolist()))
            looks.visuals.setdefault(link, []).append(surface)
        else:
            looks.problems.append(f"the {kind} {source.geoms[g]!r} cannot be shown")
    if any(isinstance(link, str) for link in looks.visuals):
        # The links between the joints of one body are invisible too.
        looks.complete = {*source.bodies, *(f"{joint}.frame" for joint in source.joints)}
    return looks


def _surface(m: Any, g: int, kind: str, picture: Any) -> Surface:
    if kind == "hfield":
        return height_field(**elevation(m, m.geom_dataid[g]))
    return _mesh(m, g, picture) if kind == "mesh" else primitive(kind, m.geom_size[g])


def _paint(source: Compiled, g: int) -> tuple[Any, Any]:
    """The colour, and the texture's pixels if there is one."""
    m, material, rgba = source.m, source.m.geom_matid[g], np.array(source.m.geom_rgba[g], float)
    if material < 0:
        return rgba, None
    if tuple(rgba) == _DEFAULT_RGBA:
        rgba = np.array(m.mat_rgba[material], float)
    texture = m.mat_texid[material, int(source.mujoco.mjtTextureRole.mjTEXROLE_RGB)]
    if texture < 0 or m.tex_nchannel[texture] < 3:
        return rgba, None
    shape = m.tex_height[texture], m.tex_width[texture], m.tex_nchannel[texture]
    return rgba, m.tex_data[m.tex_adr[texture] :][: np.prod(shape)].reshape(shape)


def _mesh(m: Any, g: int, picture: Any) -> Surface:
    """Unindexed, since MuJoCo indexes vertices, normals and uv coordinates separately."""
    mesh = m.geom_dataid[g]
    faces = slice(m.mesh_faceadr[mesh], m.mesh_faceadr[mesh] + m.mesh_facenum[mesh])

    def at_corners(values: Any, starts: Any, indices: Any) -> Any:
        return values[starts[mesh] + indices[faces].ravel()].astype(float)

    vertices = at_corners(m.mesh_vert, m.mesh_vertadr, m.mesh_face)
    normals = at_corners(m.mesh_normal, m.mesh_normaladr, m.mesh_facenormal)
    surface = Surface(vertices, np.arange(len(vertices)).reshape(-1, 3), normals)
    if picture is None or m.mesh_texcoordadr[mesh] < 0:
        return surface
    uv = at_corners(m.mesh_texcoord, m.mesh_texcoordadr, m.mesh_facetexcoord)
    # MuJoCo counts from the picture's top, and trimesh from its bottom.
    return replace(surface, texture=(Image.fromarray(picture), uv * (1, -1) + (0, 1)))
