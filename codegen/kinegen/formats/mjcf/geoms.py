"""MuJoCo's geoms, pairs and excludes."""

from __future__ import annotations

from collections.abc import Container, Iterator
from itertools import chain
from typing import Any

from kinegen.formats.mjcf.compiled import Compiled, xyzw
from kinegen.model.items.assembly import SceneItem
from kinegen.model.parameters import Parameter
from kinegen.model.records import Matrix
from kinegen.model.soft.scene import Face, ShapeKind, Softness
from kinegen.model.soft.shapes import NoContact, Shape, ShapePair
from kinegen.model.values import array

#: The kind of shape that each type of geom becomes, and how many entries of `geom_size` it takes.
KINDS: dict[str, tuple[ShapeKind, int]] = {
    "plane": ("plane", 0),
    "hfield": ("height_field", 0),
    "sphere": ("sphere", 1),
    "capsule": ("capsule", 2),
    "ellipsoid": ("ellipsoid", 3),
    "cylinder": ("cylinder", 2),
    "box": ("box", 3),
    "mesh": ("hull", 0),
}


def contact_items(source: Compiled, variable: Container[str]) -> Iterator[SceneItem]:
    """The geoms and pairs that are named in `variable` have their friction as a parameter."""
    if not source.has_rows("contact"):
        return
    m = source.m
    for g in source.colliding:
        yield _shape(source, g, variable)
    for p, name in enumerate(source.pairs):
        friction = m.pair_friction[p].tolist()
        if name in variable:
            friction[:2] = _sliding_parameters(source, name, *friction[:2])
        yield ShapePair(
            source.geoms[m.pair_geom1[p]],
            source.geoms[m.pair_geom2[p]],
            friction=friction,
            condim=m.pair_dim[p],
            margin=m.pair_margin[p],
            gap=m.pair_gap[p],
            name=name,
            **softness(m.pair_solref[p], m.pair_solimp[p]),
        )
    for signature in m.exclude_signature.tolist():
        yield NoContact(source.link(signature >> 16 & 0xFFFF), source.link(signature & 0xFFFF))
    if source.has("filterparent"):
        yield from _mocap_children(source)


def softness(solref: Matrix, solimp: Matrix) -> dict[str, Any]:
    """MuJoCo takes its default for a `solref` of mixed signs."""
    is_mixed = (solref[0] > 0) != (solref[1] > 0)
    return {"solref": Softness.solref if is_mixed else solref, "solimp": solimp}


def _shape(source: Compiled, g: int, variable: Container[str]) -> Shape:
    m, name = source.m, source.geoms[g]
    kind, sizes = KINDS[source.enum("mjtGeom", m.geom_type[g])]
    geometry = {"size": m.geom_size[g, :sizes]}
    if kind in ("hull", "height_field"):
        geometry = (_hull if kind == "hull" else elevation)(m, m.geom_dataid[g])
    friction = m.geom_friction[g].tolist()
    if name in variable:
        friction[0] = Parameter(f"{name}.friction", friction[0])
    return Shape(
        source.link(m.geom_bodyid[g]),
        kind,
        xyz=m.geom_pos[g],
        quat_xyzw=xyzw(m.geom_quat[g]),
        friction=friction,
        condim=m.geom_condim[g],
        margin=m.geom_margin[g],
        gap=m.geom_gap[g],
        priority=m.geom_priority[g],
        contype=m.geom_contype[g],
        conaffinity=m.geom_conaffinity[g],
        name=name,
        **softness(m.geom_solref[g], m.geom_solimp[g]),
        **geometry,
    )


def _sliding_parameters(source: Compiled, pair: str, mu1: float, mu2: float) -> list[Parameter]:
    """A pair's two coefficients. Numbers share a parameter only if they are equal."""
    namesakes = [g for g in source.colliding if source.geoms[g] == pair]
    owner = f"{pair}.pair" if (source.m.geom_friction[namesakes, 0] != mu1).any() else pair
    first = Parameter(f"{owner}.friction", mu1)
    return [first, first if mu2 == mu1 else Parameter(f"{owner}.friction2", mu2)]


def _hull(m: Any, mesh: int) -> dict[str, Any]:
    """A hull's graph starts with its numbers of vertices and faces, and then two lists by vertex.

    The second of those has the vertices' places in the mesh. Only the corners of polygons collide,
    and not the vertices inside a polygon that was merged from triangles.
    """
    kept = list(range(m.mesh_vertnum[mesh]))
    if (start := m.mesh_graphadr[mesh]) >= 0:
        count = m.mesh_graph[start]
        kept = m.mesh_graph[start + 2 + count :][:count].tolist()
    own = slice(m.mesh_polyadr[mesh], m.mesh_polyadr[mesh] + m.mesh_polynum[mesh])
    spans = zip(m.mesh_polyvertadr[own].tolist(), m.mesh_polyvertnum[own].tolist(), strict=True)
    polygons = [m.mesh_polyvert[first : first + size].tolist() for first, size in spans]
    if corners := set(chain.from_iterable(polygons)):
        kept = [vertex for vertex in kept if vertex in corners]
    places = {vertex: place for place, vertex in enumerate(kept)}
    normals = array(m.mesh_polynormal[own], "a normal").tolist()
    faces = tuple(
        Face(tuple(normal), tuple(places[vertex] for vertex in polygon))
        for normal, polygon in zip(normals, polygons, strict=True)
    )
    return {"vertices": m.mesh_vert[m.mesh_vertadr[mesh] :][kept], "faces": faces}


def elevation(m: Any, field: int) -> dict[str, Any]:
    """A height field's `size` and `heights`. MuJoCo keeps fractions of the greatest height."""
    rows, columns = m.hfield_nrow[field], m.hfield_ncol[field]
    x, y, top, base = m.hfield_size[field]
    fractions = m.hfield_data[m.hfield_adr[field] :][: rows * columns].astype(float)
    return {"size": (x, y, base), "heights": top * fractions.reshape(rows, columns)}


def _mocap_children(source: Compiled) -> Iterator[NoContact]:
    """A mocap body is fixed to the ground here, and yet does not touch its children."""
    m = source.m
    bodies = sorted({*m.geom_bodyid[source.colliding].tolist()})
    for holder in (b for b in bodies if m.body_mocapid[m.body_weldid[b]] >= 0):
        for child in bodies:
            if m.body_weldid[m.body_parentid[m.body_weldid[child]]] == m.body_weldid[holder]:
                yield NoContact(source.link(holder), source.link(child))
