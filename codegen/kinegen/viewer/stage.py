"""The nodes of the 3D scene, for one robot or several side by side.

Scene nodes are named by numbers: viser reads a slash in a name as a path.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from kinegen.model.records import GROUND, Ground, Matrix
from kinegen.viewer.surfaces import Looks, Surface, as_glb, primitive
from kinegen_runtime import Robot
from kinegen_runtime.drawing.sketch import CONNECTOR, CONSTRAINT, JOINT, LINK, MARKER, Sketch, Style

VISUALS, FRAMES, MARKERS, CENTRES = "Visuals", "Frames", "Markers", "Centres of mass"
COLLISIONS, CONNECTORS, FORCES = "Collision shapes", "Connectors", "Contact forces"

_BAR, _JOINT, _CONNECTOR, _CONSTRAINT, _MARKER = (
    tuple(bytes.fromhex(color[1:])) for color in (LINK, JOINT, CONNECTOR, CONSTRAINT, MARKER)
)
_CENTRE, _FORCE, _COLLISION = (240, 190, 20), (214, 39, 40), (0.05, 0.45, 0.2, 0.45)
#: Radii and lengths, as fractions of the robot's size.
_BAR_RADIUS, _CABLE_RADIUS, _NODE_RADIUS, _CENTRE_RADIUS = 0.014, 0.006, 0.01, 0.04
_AXIS_LENGTH = 0.1
_STYLE = Style(show_names=True, show_terrain=False)


class Stage:
    def __init__(
        self, scene: Any, robot: Robot, looks: Looks, masses: Mapping[str, Any], size: float
    ) -> None:
        self._scene, self._robot, self._looks = scene, robot, looks
        self._masses, self._size = masses, size
        self._nodes: dict[object, Any] = {}
        self._ball, self._rod = primitive("sphere", [1]), primitive("cylinder", [1, 0.5])
        #: Each switch by its label.
        self.switches = {
            VISUALS: True,
            FRAMES: False,
            MARKERS: False,
            CENTRES: False,
            COLLISIONS: bool(looks.collisions and not looks.visuals),
            CONNECTORS: True,
            FORCES: False,
        }
        self._shown: set[object] = set()

    def show(self, q: Matrix, places: Matrix, arrows: Matrix | None = None) -> None:
        """A robot for each row of q, shifted to its place. `arrows` is (robots, count, 2, 3)."""
        sketch, on = Sketch(self._robot, q, _STYLE, self._size), self.switches
        self._shown, self._places = set(), places
        poses = self._link_poses(sketch)
        if on[VISUALS]:
            self._surfaces(VISUALS, self._looks.visuals, poses)
        if on[COLLISIONS]:
            self._surfaces(COLLISIONS, self._looks.collisions, poses, color=_COLLISION)
        self._bars(sketch, self._looks.complete if on[VISUALS] else ())
        if on[FRAMES]:
            self._frames([poses[link.name] for link in sketch.links])
        if on[CENTRES]:
            self._centres(sketch, q)
        if on[CONNECTORS]:
            self._connectors(sketch)
        if on[MARKERS]:
            self._markers(sketch)
        if on[FORCES] and arrows is not None:
            self._arrows(arrows)
        for key, node in self._nodes.items():
            node.visible = key in self._shown

    def _node(self, key: object, add: Callable[..., Any], **moving: Any) -> None:
        """Create a node on first use, and afterwards update the properties in `moving`."""
        self._shown.add(key)
        if key not in self._nodes:
            self._nodes[key] = add(f"/robot/{len(self._nodes)}", **moving)
            return
        for name, value in moving.items():
            setattr(self._nodes[key], name, value)

    def _link_poses(self, sketch: Sketch) -> dict[str | Ground, tuple[Matrix, Matrix]]:
        """By link or marker: its orientation and position in each robot."""
        turns = _wxyz(np.stack(list(sketch.rotations.values()))) if sketch.rotations else ()
        poses: dict[str | Ground, tuple[Matrix, Matrix]] = {
            name: (turn, sketch.positions[name] + self._places)
            for name, turn in zip(sketch.rotations, turns, strict=True)
        }
        return poses | {GROUND: (np.tile([1.0, 0, 0, 0], (len(self._places), 1)), self._places)}

    def _surfaces(
        self,
        layer: str,
        surfaces: Mapping[str | Ground, list[Surface]],
        poses: Mapping[str | Ground, tuple[Matrix, Matrix]],
        **look: Any,
    ) -> None:
        for link, own in surfaces.items():

            def add(name: str, own: list[Surface] = own, **moving: Any) -> Any:
                glb = as_glb([replace(s, texture=None, **look) if look else s for s in own])
                return self._scene.add_batched_glb(name, glb, lod="off", **moving)

            if own and link in poses:
                turns, positions = poses[link]
                self._node((layer, link), add, batched_wxyzs=turns, batched_positions=positions)

    def _bars(self, sketch: Sketch, hidden: Container[str]) -> None:
        """The stick figure: links and their joints, cables, and the nodes of modal links."""
        self._rods("bars", sketch.lines("link", hidden), _BAR_RADIUS)
        self._rods("cables", sketch.lines("cable", hidden), _CABLE_RADIUS)
        self._balls("joints", sketch.lines("joint", hidden), _JOINT, 1.7 * _BAR_RADIUS)
        self._balls("nodes", sketch.lines("nodes"), _BAR, _NODE_RADIUS)

    def _frames(self, poses: Sequence[tuple[Matrix, Matrix]]) -> None:
        length = _AXIS_LENGTH * self._size
        add = partial(self._scene.add_batched_axes, axes_length=length, axes_radius=length / 30)
        if poses:
            turns, positions = map(np.concatenate, zip(*poses, strict=True))
            self._node(FRAMES, add, batched_wxyzs=turns, batched_positions=positions)

    def _centres(self, sketch: Sketch, q: Matrix) -> None:
        """A ball at each link's centre of mass, of a volume ∝ its mass, and one at the robot's."""
        masses = np.array([np.broadcast_to(x, len(q)) for x in self._masses.values()]).T
        if (total := np.reshape(self._robot.total_mass, (-1, 1))).all():
            centres = [sketch.centres[name][:, None] for name in self._masses]
            self._balls("centres", centres, _CENTRE, _CENTRE_RADIUS * np.cbrt(masses / total))
            self._balls("centre", [self._robot.center_of_mass(q)[:, None]], _FORCE, _CENTRE_RADIUS)

    def _connectors(self, sketch: Sketch) -> None:
        self._lines("connector", sketch, _CONNECTOR)
        self._lines("constraint", sketch, _CONSTRAINT)
        self._balls("closures", sketch.lines("constraint"), _CONSTRAINT, 1.7 * _BAR_RADIUS)

    def _markers(self, sketch: Sketch) -> None:
        """Only the first robot has their names."""
        self._lines("marker", sketch, _MARKER)
        add = partial(self._scene.add_label, anchor="bottom-center")
        for i, (text, at) in enumerate(sketch.labels):
            above = at[0] + self._places[0] + (0, 0, 2 * _BAR_RADIUS * self._size)
            self._node(("label", i), add, text=text, position=above)

    def _arrows(self, arrows: Matrix) -> None:
        radius = _CABLE_RADIUS * self._size
        shape = {"shaft_radius": radius, "head_radius": 2.5 * radius, "head_length": 6 * radius}
        ends = (arrows + self._places[:, None, None]).reshape(-1, 2, 3)
        if len(ends := ends[(ends[:, 0] != ends[:, 1]).any(axis=1)]):
            self._node(FORCES, partial(self._scene.add_arrows, colors=_FORCE, **shape), points=ends)

    def _lines(self, kind: str, sketch: Sketch, color: object) -> None:
        look = {"colors": color, "thickness": 2.5, "thickness_units": "screen"}
        if len(ends := self._segments(sketch.lines(kind))):
            self._node(kind, partial(self._scene.add_line_segments, **look), points=ends)

    def _rods(self, key: str, lines: Sequence[Matrix], radius: float) -> None:
        ends = self._segments(lines)
        along = ends[:, 1] - ends[:, 0]
        along[along[:, 2] < 0] *= -1
        length = np.linalg.norm(along, axis=1)
        # A rotation by π about the bisector of z and the rod maps z on to the rod.
        bisector = along + np.outer(np.where(length > 0, length, 1), (0, 0, 1))
        turns = np.insert(bisector / np.linalg.norm(bisector, axis=1, keepdims=True), 0, 0, axis=1)
        scales = np.column_stack([np.full((len(ends), 2), radius * self._size), length])
        self._instances(key, self._rod, _BAR, turns, ends.mean(axis=1), scales)

    def _balls(self, key: str, points: Sequence[Matrix], color: object, radii: Any) -> None:
        if points:
            centres = np.concatenate(points, axis=1) + self._places[:, None]
            scales = np.broadcast_to(radii * self._size, centres.shape[:2]).ravel()
            turns = np.tile([1.0, 0, 0, 0], (len(scales), 1))
            self._instances(key, self._ball, color, turns, centres.reshape(-1, 3), scales)

    def _instances(self, key: str, shape: Surface, color: object, *placed: Matrix) -> None:
        mesh = {"vertices": shape.vertices, "faces": shape.faces, "batched_colors": color}
        add = partial(self._scene.add_batched_meshes_simple, lod="off", **mesh)
        if len(placed[0]):
            names = "batched_wxyzs", "batched_positions", "batched_scales"
            self._node(key, add, **dict(zip(names, placed, strict=True)))

    def _segments(self, lines: Sequence[Matrix]) -> Matrix:
        """The two ends of each piece of some strokes, in every robot: (pieces, 2, 3)."""
        shifted = (line + self._places[:, None] for line in lines)
        pieces = [np.stack([x[:, :-1], x[:, 1:]], axis=2).reshape(-1, 2, 3) for x in shifted]
        ends = np.concatenate([np.empty((0, 2, 3)), *pieces])
        return np.asarray(ends[np.isfinite(ends).all(axis=(1, 2))])


def bounds(robot: Robot, looks: Looks, q: Matrix) -> tuple[Matrix, Matrix]:
    """The corners of a box around the robot in each of some states."""
    sketch = Sketch(robot, q, Style(show_connectors=False, show_markers=False, show_terrain=False))
    points = [*sketch.bounds]
    for link, surfaces in (looks.visuals or looks.collisions).items():
        if link is GROUND or link not in sketch.rotations:
            continue
        for surface in surfaces:
            some = surface.vertices[:: math.ceil(len(surface.vertices) / 500)]
            placed = some @ sketch.rotations[link].swapaxes(1, 2) + sketch.positions[link][:, None]
            points += [placed.min(axis=(0, 1)), placed.max(axis=(0, 1))]
    return np.min(points, axis=0), np.max(points, axis=0)


def add_floors(scene: Any, looks: Looks, height: float, size: float) -> None:
    """A grid on each of the model's planes, or one at a height if it has no planes or terrain."""
    level = np.eye(4)
    level[2, 3] = height
    cell = 10.0 ** math.floor(math.log10(size / 3))
    look = {"cell_size": cell, "section_size": 10 * cell, "section_color": (170, 170, 170)}
    for i, pose in enumerate(looks.planes or ([] if looks.has_terrain else [level])):
        place = {"wxyz": _wxyz(pose[:3, :3]), "position": pose[:3, 3]}
        scene.add_grid(f"/floor/{i}", infinite_grid=True, fade_distance=12 * size, **look, **place)


def _wxyz(rotations: Matrix) -> Matrix:
    xyzw = Rotation.from_matrix(rotations.reshape(-1, 3, 3)).as_quat()
    return np.reshape(np.roll(xyzw, 1, axis=1), (*rotations.shape[:-2], 4))
