"""The lines, dots and labels that show a robot. `figures` puts them on a figure."""

from __future__ import annotations

import itertools
import math
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kinegen_runtime.mechanism import calls
from kinegen_runtime.mechanism.mechanics import Mechanics
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.manifest import CableOutline, MeshOutline
from kinegen_runtime.package.terrain import spaced_indices

LINK, JOINT, CONNECTOR, CONSTRAINT, MARKER = "#4a6785", "#22313f", "#e08a1e", "#1a9c6b", "#b0308f"
_AXIS_COLORS = "#d62728", "#2ca02c", "#1f5fd6"
_POINTS_PER_ELEMENT = 9
_TERRAIN = "#a39578"
#: The most lines of a height field's grid that are drawn each way.
_TERRAIN_LINES = 24


@dataclass(frozen=True)
class Style:
    """What to draw. Sizes are in metres, and by default a fraction of the scene."""

    show_links: bool = True
    show_connectors: bool = True
    show_constraints: bool = True
    show_markers: bool = True
    show_terrain: bool = True
    marker_size: float | None = None
    marker_color: Any = MARKER
    simplified: bool = True
    show_basis: bool = False
    basis_size: float | None = None
    show_numbers: bool = False
    show_names: bool = False
    #: Elevation and azimuth of the eye, in degrees.
    view: tuple[float, float] = (20.0, -60.0)

    def __post_init__(self) -> None:
        for name in "marker_size", "basis_size":
            if (size := getattr(self, name)) is not None and not 0 < size < math.inf:
                raise ValueError(f"{name} must be a positive length or None, not {size}")
        if np.shape(self.view) != (2,) or not np.isfinite(self.view).all():
            raise ValueError(f"view must be an elevation and an azimuth, not {self.view}")


class Stroke(NamedTuple):
    """A polyline in each state: `points` is (states, points, 3). A point of NaN makes a gap."""

    #: Such as "link" and "forearm". Together they are the gid of matplotlib's artist.
    kind: str
    name: str
    points: Array
    #: Keywords of matplotlib's `plot`.
    look: dict[str, Any]


class Label(NamedTuple):
    text: str
    #: (states, 3).
    position: Array


class Sketch:
    """A robot in several states: q is (states, position_count)."""

    def __init__(self, robot: Mechanics, q: Array, style: Style, size: float = 0.0) -> None:
        self.robot, self.q, self.style = robot, q, style
        targets = calls.manifest(robot).targets
        self.links = targets[: robot.link_count]
        self.markers = [t for t in targets[robot.link_count :] if "position" in t.provides]
        self.positions: dict[str, Array] = {}
        self.rotations: dict[str, Array] = {}
        #: Each link's centre of mass, in the world.
        self.centres: dict[str, Array] = {}
        poses, parameters = robot.forward_kinematics_all(q).matrix, robot.parameters
        for i, link in enumerate(self.links):
            self.positions[link.name] = poses[:, i, :3, 3]
            self.rotations[link.name] = poses[:, i, :3, :3]
            com = np.tile([*link.com, 1.0], (len(q), 1))
            for axis, name in enumerate(link.com_parameters):
                com[:, axis] = parameters.get(name, link.com[axis])
            self.centres[link.name] = np.einsum("sij,sj->si", poses[:, i, :3], com)
        for marker in self.markers:
            state = robot.marker(marker.name, q)
            self.positions[marker.name] = state.position
            if "orientation" in marker.provides:
                self.rotations[marker.name] = state.rotation

        bodies = [*self._bodies(), *self._flexible_bodies()]
        places = [*self.positions.values(), *(stroke.points for stroke in bodies)]
        low, high = _bounds(places)
        #: The length that symbols scale with. By default, the largest extent of these states.
        self.size = size or float((high - low).max()) or 1.0
        self.strokes = [*(bodies if style.show_links else ()), *self._items(), *self._symbols()]
        if style.show_terrain:
            self.strokes += self._terrains(low - self.size / 4, high + self.size / 4)
        self.labels = list(self._labels())
        #: The corners of a box that holds everything in every state.
        self.bounds = _bounds([*places, *(stroke.points for stroke in self.strokes)])

    def lines(self, kind: str, hidden: Container[str] = ()) -> list[Array]:
        """The points of the strokes of one kind, apart from those with some names."""
        return [s.points for s in self.strokes if s.kind == kind and s.name not in hidden]

    def _bodies(self) -> Iterator[Stroke]:
        """Bars from each link's origin to its children and markers, or else its centre of mass."""
        ends: dict[str, list[Array]] = {link.name: [] for link in self.links}
        for target in *self.links, *self.markers:
            if target.parent in ends and target.attached:
                ends[target.parent].append(self.positions[target.name])
        deforming = {body.name for body in calls.manifest(self.robot).flexible}
        for link in (link for link in self.links if link.name not in deforming):
            name, origin = link.name, self.positions[link.name]
            tips = [end for end in ends[name] if np.abs(end - origin).max() > 1e-12]
            tips = tips or [self.centres[name]]
            bars = _joined([np.stack([origin, tip], axis=1) for tip in tips])
            yield Stroke("link", name, bars, {"color": LINK, "lw": 4, "solid_capstyle": "round"})
        for link in self.links:
            if link.moves:
                look = {"marker": "o", "ms": 6, "mec": JOINT, "mew": 1.5}
                look["mfc"] = "white" if link.attached else JOINT
                yield Stroke("joint", link.name, self.positions[link.name][:, None], look)

    def _flexible_bodies(self) -> Iterator[Stroke]:
        """Deformed: a cable as a curve, and a modal link as its nodes."""
        for body in calls.manifest(self.robot).flexible:
            name = body.name
            if body.cable:
                axis = _cable_axis(body.cable, self.q)
                yield Stroke("cable", name, axis, {"color": LINK, "lw": 2})
            if body.mesh:
                nodes = _mesh_nodes(body.mesh, self.q) @ self.rotations[name].swapaxes(1, 2)
                look = {"color": LINK, "ls": "", "marker": "o", "ms": 2.5}
                yield Stroke("nodes", name, self.positions[name][:, None] + nodes, look)

    def _terrains(self, low: Array, high: Array) -> Iterator[Stroke]:
        """The grid of each height field. One that stands still is cut to a box's x and y."""
        scene = calls.manifest(self.robot).scene
        for terrain in scene.terrains if scene else ():
            nodes, R, p = terrain.nodes, np.eye(3)[None], np.zeros((len(self.q), 3))
            if terrain.link is not None:
                R, p = self.rotations[terrain.link], self.positions[terrain.link]
            if (R[0] == R).all() and (p[0] == p).all():
                nodes = nodes[_patch(nodes @ R[0].T + p[0], low, high)]
            rows, columns = (spaced_indices(n, _TERRAIN_LINES) for n in nodes.shape[:2])
            grid = _joined([*nodes[rows], *nodes.swapaxes(0, 1)[columns]])
            points = grid @ R.swapaxes(1, 2) + p[:, None]
            yield Stroke(
                "terrain", terrain.name, points, {"color": _TERRAIN, "lw": 0.6, "zorder": 1}
            )

    def _items(self) -> Iterator[Stroke]:
        for item in calls.manifest(self.robot).items:
            if not all(end in self.positions for end in item.ends):
                continue  # A coordinate marker has no position.
            a, b = (self.positions[end] for end in item.ends)
            if not item.is_constraint and self.style.show_connectors:
                coil = _coil(a, b, 0.018 * self.size)
                yield Stroke("connector", item.name, coil, {"color": CONNECTOR, "lw": 1.4})
            if item.is_constraint and self.style.show_constraints:
                look = {"color": CONSTRAINT, "ls": "--", "marker": "o", "ms": 11, "mfc": "none"}
                yield Stroke("constraint", item.name, np.stack([a, b], 1), look | {"mew": 2})

    def _shown(self) -> list[str]:
        return [m.name for m in self.markers if m.show and self.style.show_markers]

    def _symbols(self) -> Iterator[Stroke]:
        style = self.style
        size = style.marker_size or self.size * (0.06 if style.simplified else 0.035)
        shape = size * (_CROSS if style.simplified else _CUBE)
        for name in self._shown():
            at = self.positions[name][:, None]
            axes = self.rotations[name].swapaxes(1, 2) if name in self.rotations else None
            symbol = at + (shape if axes is None else shape @ axes)
            yield Stroke("marker", name, symbol, {"color": style.marker_color, "lw": 1.3})
            for i, color in enumerate(_AXIS_COLORS):
                if style.show_basis and axes is not None:
                    tip = at + (style.basis_size or 0.12 * self.size) * axes[:, i : i + 1]
                    axis = np.concatenate([at, tip], axis=1)
                    yield Stroke(f"basis {'xyz'[i]}", name, axis, {"color": color, "lw": 1.5})

    def _labels(self) -> Iterator[Label]:
        """Markers that stay together share a label, so that their names do not overprint."""
        style, labels = self.style, list[Label]()
        for name in self._shown() if style.show_numbers or style.show_names else ():
            words = [str(int(self.robot.marker_id(name)))] if style.show_numbers else []
            if style.show_names:
                words.append(name)
            text, at = " ".join(words), self.positions[name]
            for i, other in enumerate(labels):
                if np.abs(other.position - at).max() < 0.01 * self.size:
                    labels[i] = other._replace(text=f"{other.text}, {text}")
                    break
            else:
                labels.append(Label(text, at))
        yield from labels


def _cable_axis(outline: CableOutline, q: Array) -> Array:
    """(states, points, 3). A cubic Hermite element is a Bézier curve: de Casteljau's algorithm."""
    dimension, third = outline.dimension, outline.element_length / 3
    nodal = outline.constant + q[:, list(outline.index)] * outline.weight
    r, slope = np.moveaxis(nodal.reshape(len(q), -1, 2, 1, dimension), 2, 0)
    controls = [r[:, :-1], (r + third * slope)[:, :-1], (r - third * slope)[:, 1:], r[:, 1:]]
    x = np.linspace(0, 1, _POINTS_PER_ELEMENT)[:, None]
    while len(controls) > 1:
        controls = [a + x * (b - a) for a, b in itertools.pairwise(controls)]
    return np.asarray(controls[0].reshape(len(q), -1, dimension) @ np.eye(dimension, 3))


def _mesh_nodes(outline: MeshOutline, q: Array) -> Array:
    """(states, nodes, 3), in the link's frame."""
    shapes = np.array(outline.shapes)
    amplitudes = q[:, outline.start :][:, : shapes.shape[-1]]
    return np.asarray(outline.positions + np.einsum("nak,sk->sna", shapes, amplitudes))


def _patch(nodes: Array, low: Array, high: Array) -> tuple[slice, ...]:
    """The rows and columns of a grid that cover a box's x and y, or else are nearest to them."""
    distance = np.linalg.norm((nodes - np.clip(nodes, low, high))[..., :2], axis=-1)
    nearest = np.nonzero(distance == distance.min())
    return tuple(slice(max(indices.min() - 1, 0), indices.max() + 2) for indices in nearest)


def _joined(lines: list[Array]) -> Array:
    """Several polylines as one, with a gap between them."""
    gap = np.full_like(lines[0][..., :1, :], np.nan)
    return np.concatenate([part for line in lines for part in (gap, line)][1:], axis=-2)


def _bounds(places: list[Array]) -> tuple[Array, Array]:
    points = np.concatenate([place.reshape(-1, 3) for place in places])
    return np.nanmin(points, axis=0), np.nanmax(points, axis=0)


def _coil(a: Array, b: Array, radius: float) -> Array:
    """A helix from a to b, with straight ends. If a = b, it is a ring."""
    d = b - a
    length = np.linalg.norm(d, axis=1, keepdims=True)
    along = np.where(length > 0, d / np.where(length > 0, length, 1), (0.0, 0.0, 1.0))
    # One reference direction for all states, so that an animated coil does not spin.
    helper = np.eye(3)[np.abs(along).max(axis=0).argmin()] + (1e-3, 2e-3, 3e-3)
    u = np.cross(along, helper)
    u *= radius / np.maximum(np.linalg.norm(u, axis=1, keepdims=True), 1e-12)
    s = np.linspace(0, 1, 129)[:, None]
    fraction = np.vstack([0, 0.15, 0.15 + 0.7 * s, 0.85, 1])
    cos, sin = (np.vstack([0, 0, wave(16 * np.pi * s), 0, 0]) for wave in (np.cos, np.sin))
    sideways = cos * u[:, None] + sin * np.cross(along, u)[:, None]
    return np.asarray(a[:, None] + fraction * d[:, None] + sideways)


_CROSS = _joined([np.array([-axis, axis]) / 2 for axis in np.eye(3)])
_CORNERS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))
_CUBE = _joined(
    [np.array([a, b]) for a, b in itertools.combinations(_CORNERS, 2) if np.abs(a - b).sum() == 1]
)
