"""Triangles with a colour: simple shapes, and the content of mesh files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from numpy.typing import ArrayLike
from trimesh.visual.material import PBRMaterial

from kinegen.formats import mesh_files
from kinegen.model.records import Ground, Matrix
from kinegen.model.soft.scene import Geom
from kinegen_runtime.package.terrain import spaced_indices

#: Red, green, blue and opacity, from 0 to 1, in linear light as glTF has them.
Color = tuple[float, ...]

_GAMMA = 2.2
_UNCOLORED = (0.45, 0.48, 0.52, 1.0)
#: Faces that meet at less than this many radians are shaded as one curved surface.
_CREASE = 0.6
#: The most nodes that are shown along each side of a height field.
_MAX_NODES = 513


def linear_color(rgba: Sequence[float]) -> Color:
    """Linear light from the sRGB values that files give."""
    *rgb, alpha = np.clip(rgba, 0, 1).tolist()
    return (*(value**_GAMMA for value in rgb), alpha)


@dataclass(frozen=True)
class Surface:
    vertices: Matrix
    faces: Any
    normals: Matrix
    color: Color | None = None
    #: A Pillow image, and the uv coordinates of the vertices.
    texture: tuple[Any, Matrix] | None = None

    @staticmethod
    def of(mesh: Any, *, smooth: bool = False) -> Surface:
        if smooth:
            mesh = trimesh.graph.smooth_shade(mesh, _CREASE, facet_minarea=None)
        return Surface(np.array(mesh.vertices), np.array(mesh.faces), np.array(mesh.vertex_normals))

    def moved(self, transform: Matrix) -> Surface:
        """By a 4x4 matrix, which may stretch and mirror."""
        A = transform[:3, :3]
        normals = trimesh.unitize(self.normals @ np.linalg.pinv(A))
        faces = self.faces[:, ::-1] if np.linalg.det(A) < 0 else self.faces
        vertices = self.vertices @ A.T + transform[:3, 3]
        return replace(self, vertices=vertices, faces=faces, normals=normals)

    def scaled(self, factors: ArrayLike) -> Surface:
        return self.moved(np.diag([*np.broadcast_to(factors, 3), 1.0]))


@dataclass
class Looks:
    """What a model's file shows. Surfaces are in the frames of their links."""

    visuals: dict[str | Ground, list[Surface]] = field(default_factory=dict)
    collisions: dict[str | Ground, list[Surface]] = field(default_factory=dict)
    #: The links whose visuals were all read, or that are meant to be invisible. The rest get bars.
    complete: set[str] = field(default_factory=set)
    #: The names of the shapes that come from the file.
    shapes: set[str] = field(default_factory=set)
    #: Whether there is a height field, which makes a default floor needless.
    has_terrain: bool = False
    #: The poses of the planes that are fixed in the world. Each has its normal along z.
    planes: list[Matrix] = field(default_factory=list)
    #: Why some surfaces are missing.
    problems: list[str] = field(default_factory=list)


def primitive(kind: str, size: Sequence[float]) -> Surface:
    """`size` has a radius and a half length along z, three half sizes, or three radii."""
    make = trimesh.creation
    if kind in ("sphere", "ellipsoid"):
        ball = make.icosphere(3)
        unit = Surface(np.array(ball.vertices), np.array(ball.faces), np.array(ball.vertices))
        return unit.scaled(size[0] if kind == "sphere" else size)
    if kind == "capsule":
        return Surface.of(make.capsule(2 * size[1], size[0], count=(24, 24)))
    if kind == "cylinder":
        return Surface.of(make.cylinder(1, 2), smooth=True).scaled((size[0], size[0], size[1]))
    if kind == "plane":  # A half size of zero means infinite.
        size = size[0] or 1.0, size[1] or 1.0, 1e-4
    return Surface.of(make.box((2, 2, 2)), smooth=True).scaled(size)


def surface_of(geom: Geom) -> Surface:
    """In the frame of its link."""
    if geom.heights:
        surface = height_field(geom.size, geom.heights.array)
    else:
        surface = _hull(geom) if geom.vertices else primitive(geom.kind, geom.size)
    return surface.moved(geom.placement.matrix)


def height_field(size: Sequence[float], heights: Matrix) -> Surface:
    """Its top, with the triangles that collide, and its sides down to the base."""
    rows, columns = (spaced_indices(n, _MAX_NODES) for n in heights.shape)
    x, y = np.meshgrid(2 * columns / columns[-1] - 1, 2 * rows / rows[-1] - 1)
    z = heights[np.ix_(rows, columns)]
    # Two more rings of nodes lie on the edge: one keeps the normals apart, and one is at the base.
    x, y = (np.pad(half * grid, 2, mode="edge") for half, grid in ((size[0], x), (size[1], y)))
    z = np.pad(np.pad(z, 1, mode="edge"), 1, constant_values=-size[2])
    node = np.arange(z.size).reshape(z.shape)
    a, b, c, d = node[:-1, :-1], node[:-1, 1:], node[1:, 1:], node[1:, :-1]
    faces = np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)
    mesh = trimesh.Trimesh(np.stack([x, y, z], axis=-1).reshape(-1, 3), faces, process=False)
    mesh.update_faces(mesh.area_faces > 0)
    mesh.remove_unreferenced_vertices()
    return Surface.of(mesh)


def _hull(geom: Geom) -> Surface:
    """Each face as a fan of triangles."""
    fans = [(f, (f.corners[0], *edge)) for f in geom.faces for edge in pairwise(f.corners[1:])]
    vertices = np.array(geom.vertices)[[i for _, triangle in fans for i in triangle]]
    normals = np.repeat([face.normal for face, _ in fans], 3, axis=0)
    return Surface(vertices, np.arange(len(vertices)).reshape(-1, 3), normals)


def read_mesh(path: Path) -> list[Surface]:
    return [_painted(mesh).moved(T) for mesh, T in mesh_files.parts(path, materials=True)]


def _painted(mesh: Any) -> Surface:
    surface, visual = Surface.of(mesh), mesh.visual
    if visual.kind != "texture":
        color = linear_color(visual.main_color / 255) if visual.kind else None
        return replace(surface, color=color)
    material = visual.material
    if not isinstance(material, PBRMaterial):
        if material.image is not None and material.image.size == (2, 2):
            return surface  # This is what trimesh gives a mesh without a material.
        material = material.to_pbr()
    factor, image = material.baseColorFactor, material.baseColorTexture
    if image is not None and visual.uv is not None:
        return replace(surface, color=(1.0,) * 4, texture=(image, np.array(visual.uv)))
    return replace(surface, color=None if factor is None else (*(factor[:3] / 255), 1.0))


def as_glb(surfaces: Sequence[Surface]) -> bytes:
    """All have normals and texture coordinates, since viser joins only meshes that are alike."""
    meshes = []
    for surface in surfaces:
        color = surface.color or _UNCOLORED
        image, uv = surface.texture or (None, np.zeros((len(surface.vertices), 2)))
        material = PBRMaterial(
            baseColorFactor=np.array(color, dtype=float),
            baseColorTexture=image,
            metallicFactor=0.0,
            roughnessFactor=0.55,
            alphaMode="BLEND" if color[3] < 1 else "OPAQUE",
            doubleSided=color[3] == 1,
        )
        visual = trimesh.visual.TextureVisuals(uv=uv, material=material)
        shape = surface.vertices, surface.faces
        meshes.append(
            trimesh.Trimesh(*shape, vertex_normals=surface.normals, visual=visual, process=False)
        )
    return bytes(trimesh.exchange.gltf.export_glb(trimesh.Scene(meshes), include_normals=True))
