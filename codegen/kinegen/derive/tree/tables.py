"""The tree as constant tables, for the algorithms that loop over it at run time.

A column is one axis of one joint. A mimic joint's column has its leader's coordinate.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from kinegen.derive.tree.bodies import Body, BodyFrame, path
from kinegen.derive.tree.parts import CablePart, Part
from kinegen.model.records import Link
from kinegen.program.arrays import Table
from kinegen_runtime.package.redundancy import Redundancy


def flat_pose(frame: BodyFrame) -> list[float]:
    return [*frame.offset[:3, :3].ravel().tolist(), *frame.offset[:3, 3].tolist()]


class Tables:
    """Each of the `targets` comes with the link whose mass it stands for, if any."""

    def __init__(
        self,
        bodies: Sequence[Body],
        flexible: Iterable[Part],
        inertia_scales: Sequence[float],
        targets: Sequence[tuple[BodyFrame, Link | None]],
        moving_links: Sequence[int],
        redundancy: Redundancy,
    ) -> None:
        owners, coordinates, previous = list[int](), [], []
        starts, last = [0], list[int]()
        for i, body in enumerate(bodies):
            last.append(last[body.parent] if i else -1)
            for coordinate in body.coordinates:
                previous.append(last[i])
                last[i] = len(owners)
                owners.append(i)
                coordinates.append(coordinate)
            starts.append(len(owners))
        parents = [body.parent for body in bodies]
        self.parent = Table("parent", "Each body's parent.", parents, noun="inboard_body")
        self.first_column = Table(
            "first_column", "Where each body's own columns start.", starts, noun="column"
        )
        self.last_column = Table(
            "last_column", "The last column that moves each body.", last, noun="column"
        )
        self.owner = Table("owner", "The body of each column.", owners, noun="body")
        self.coordinate = Table(
            "coordinate", "The velocity coordinate of each column.", coordinates, noun="dof"
        )
        self.previous = Table(
            "previous", "The next column towards the ground.", previous, noun="column"
        )
        meets_first = [
            j >= 0 and owners[j] == 1 and i != 1 for i, j in zip(owners, previous, strict=True)
        ]
        self.previous_in_limb = Table(
            "previous_in_limb",
            "The same, but a limb ends where it meets the first body.",
            np.where(meets_first, -1, previous),
            noun="column",
        )

        groups, in_cables = [], set[int]()
        for part in flexible:
            columns = [j for i in path(bodies, part.body) for j in range(starts[i], starts[i + 1])]
            carriers = [coordinates[j] for j in columns]
            part.carry(columns, carriers)
            groups += [block + carriers for block in part.blocks]
            in_cables.update(*part.blocks if isinstance(part, CablePart) else ())
        order, inboard = _elimination_tree(len(inertia_scales), coordinates, previous, groups)
        self.elimination_order = Table(
            "elimination_order", "Coordinates, inboard first.", order, noun="dof"
        )
        self.inboard_coordinate = Table(
            "inboard_coordinate",
            "Links the entries in each row of M's factor.",
            inboard,
            noun="inboard_dof",
        )
        beside = [k for k in order if k not in in_cables]
        self.beside_cables = Table(
            "beside_cables", "The coordinates that no cable has, inboard first.", beside, noun="dof"
        )
        places = np.full(len(order), len(beside))
        places[beside] = range(len(beside))
        self.place_beside_cables = Table(
            "place_beside_cables", "Each one's place there, or else the end.", places, noun="place"
        )
        self.inertia_scale = Table(
            "inertia_scale", "What each pivot is measured by.", inertia_scales
        )
        self.equation_scale = Table(
            "equation_scale",
            "What each equation of a constraint or contact is measured by.",
            redundancy.equation_scales + redundancy.contact_scales,
        )
        self.coordinate_scale = Table(
            "coordinate_scale",
            "What constraints measure each coordinate by.",
            redundancy.coordinate_scales,
        )
        scales, golden = enumerate(redundancy.coordinate_scales, start=1), (1 + 5**0.5) / 2
        self.generic_motion = Table(
            "generic_motion",
            "A velocity in no special direction.",
            [scale * (0.5 + k * golden % 1) for k, scale in scales],
        )
        self.body_inertia = Table(
            "body_inertia",
            "Each body's mass, first moment and inertia tensor, in its own frame.",
            [body.mass.entries for body in bodies],
        )

        frames = [frame for frame, _ in targets]
        masses = [(link.mass, *link.com) if link else (0, 0, 0, 0) for _, link in targets]
        self.target_body = Table(
            "target_body", "Each target's body.", [f.body for f in frames], noun="body"
        )
        self.moving_link = Table(
            "moving_link", "The links that joints move.", moving_links, noun="target"
        )
        self.target_offset = Table(
            "target_offset",
            "Each target's rotation and position in its body.",
            np.reshape([flat_pose(frame) for frame in frames], (-1, 12)),
        )
        self.target_mass = Table(
            "target_mass",
            "Each target's own mass, and its centre in the target's frame.",
            np.reshape(masses, (-1, 4)),
        )


def _elimination_tree(
    count: int, coordinates: list[int], previous: list[int], groups: list[list[int]]
) -> tuple[list[int], list[int]]:
    """An order of the coordinates, and each one's parent in the mass matrix's elimination tree.

    Without mimic joints, that is the kinematic tree. Flexible bodies also couple `groups`.
    """
    order = list(dict.fromkeys([*coordinates, *range(count)]))
    rank = {coordinate: position for position, coordinate in enumerate(order)}
    coupled: list[set[int]] = [set() for _ in range(count)]
    for column, coordinate in enumerate(coordinates):
        while (column := previous[column]) >= 0:
            earlier, later = sorted((coordinate, coordinates[column]), key=rank.__getitem__)
            coupled[later].add(earlier)
    for group in groups:
        *earlier_ones, last = sorted(group, key=rank.__getitem__)
        coupled[last].update(earlier_ones)
    inboard = [-1] * count
    for coordinate in reversed(order):
        if others := coupled[coordinate] - {coordinate}:
            inboard[coordinate] = max(others, key=rank.__getitem__)
            coupled[inboard[coordinate]] |= others
    return order, inboard
