"""Shapes that collide, and the items that say which of them do."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Annotated, Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from kinegen.model import values
from kinegen.model.items.assembly import SceneItem
from kinegen.model.parameters import (
    Parameter,
    Varying,
    constant_array,
    has_time,
    nominal,
    nominally,
    within,
)
from kinegen.model.records import ZERO, Ground, Placement
from kinegen.model.soft.hulls import convex_hull
from kinegen.model.soft.item import SoftConstraint
from kinegen.model.soft.scene import Face, Geom, Heights, ShapeKind, ShapeVariables
from kinegen.model.tree.scope import Scope
from kinegen.model.values import Amount, Name, Numbers
from kinegen_runtime import ModelError

_SIZES = {
    "sphere": (1, "its positive radius"),
    "capsule": (2, "its positive radius and half the length of its axis"),
    "cylinder": (2, "its positive radius and half its length"),
    "ellipsoid": (3, "its three positive radii"),
    "box": (3, "half of each of its three positive sides"),
    "height_field": (3, "half its two sides and the thickness of its base, all positive"),
}
#: Sliding, torsional and rolling friction. The last two are lengths.
_FRICTION = (1.0, 0.005, 0.0001)
Condim = Annotated[int, values.one_of(1, 3, 4, 6)]


def _friction(*counts: int) -> values.Check:
    """A single number is the sliding coefficient."""

    def check(value: Any, what: str) -> tuple[Varying, ...]:
        given = np.array(value, dtype=object)
        if given.shape == ():
            given = np.array([value, *_FRICTION[1:]], dtype=object)
        if given.ndim != 1 or len(given) not in counts:
            wanted = " or ".join(map(str, counts))
            raise ModelError(f"{what} must be one number or {wanted}, not {value!r}")
        return tuple(nominally(values.amount)(entry, what) for entry in given)

    return check


def _or_parameters(check: values.Check) -> values.Check:
    """Also for entries with parameters, whose defaults must pass the check."""

    def check_defaults(value: Any, what: str) -> Any:
        entries = np.atleast_1d(np.array(value, dtype=object))
        if not any(within(entries)) and not any(hasattr(x, "free_symbols") for x in entries.flat):
            return check(value, what)
        if has_time(given := constant_array(value, what)):
            raise ModelError(f"{what} cannot vary in time: give it a Parameter, and set that")
        check(nominal(given), what)
        return given

    return check_defaults


VaryingNumbers = Annotated[Any, _or_parameters(values.numbers)]


def _integer(value: Any, what: str) -> int:
    if not isinstance(value, Integral):
        raise ModelError(f"{what} must be a whole number, not {value!r}")
    return int(value)


def _heights(value: Any, what: str) -> Heights | None:
    if value is None or isinstance(value, Heights):
        return value
    try:
        grid = np.ma.filled(np.ma.asarray(value).astype(float, casting="same_kind"), np.nan)
    except (TypeError, ValueError):
        raise ModelError(f"{what} must be numbers, in rows of equal length") from None
    if grid.ndim != 2 or min(grid.shape) < 2:
        raise ModelError(f"{what} needs at least 2 rows and 2 columns, not the shape {grid.shape}")
    if len(wrong := np.argwhere(~(abs(grid) <= values.LARGEST))):
        row, column = wrong[0]
        raise ModelError(
            f"{what}[{row}, {column}] is {grid[row, column]:g}; every height must be finite "
            f"(not NaN or masked, at most {values.LARGEST:g})"
        )
    return Heights.of(grid + 0.0)


@dataclass(frozen=True)
class Shape(SoftConstraint):
    """A shape in a link or on GROUND, which touches others in `step` and `simulate`.

    It is MuJoCo's geom, with the same sizes and numbers. A plane's normal, and a capsule's or
    cylinder's axis, is its z. A "hull" is that of its `vertices`. `friction` is the sliding
    coefficient, or the sliding, torsional and rolling ones. Two shapes may touch if the `contype`
    of one shares a bit with the `conaffinity` of the other.

    A "height_field" is terrain. `heights[row, column]` is its z on a regular grid, whose columns
    go from x = -size[0] to size[0] and whose rows go from y = -size[1] to size[1]. It is solid down
    to size[2] below z = 0, or below its lowest point if that is lower.

    The pose and the size of any other kind may have parameters. A size that has one is for
    `collides` and `distance`, and its model steps only with `StepOptions(contact=False)`.
    """

    body: str | Ground
    kind: ShapeKind
    size: VaryingNumbers = ()
    xyz: Annotated[Any, _or_parameters(values.triple)] = ZERO
    rpy: VaryingNumbers | None = None
    _: KW_ONLY
    quat_xyzw: VaryingNumbers | None = None
    vertices: Numbers = ()
    #: A hull's faces, which are computed when it is added.
    faces: tuple[Face, ...] = ()
    heights: Annotated[ArrayLike | Heights | None, _heights] = None
    friction: Annotated[Varying, _friction(3)] = _FRICTION
    condim: Condim = 3
    margin: float = 0.0
    gap: Amount = 0.0
    priority: Annotated[int, _integer] = 0
    contype: Annotated[int, _integer] = 1
    conaffinity: Annotated[int, _integer] = 1

    noun = "shape"

    def resolved(self, scope: Scope) -> Self:
        scope.link(self.body)
        placement, size, vertices = (
            self._placement,
            np.array(nominal(self.size)),
            np.array(self.vertices),
        )
        count, meaning = _SIZES.get(self.kind, (0, "left out"))
        if size.shape != (count,) or np.any(size <= 0):
            raise ModelError(f"the size of a {self.kind} is {meaning}, not {self.size}")
        if (self.kind == "height_field") != (self.heights is not None):
            raise ModelError('a "height_field" needs heights, and no other kind has them')
        if self.heights is not None and self.variables:
            raise ModelError(
                "the pose and size of a height field cannot have parameters. To move it, put it on "
                "a link whose fixed joint has them"
            )
        if isinstance(self.heights, Heights) and (lowest := self.heights.array.min()) < 0:
            xyz = placement.xyz + lowest * np.array(placement.rotation)[:, 2]
            return replace(self, xyz=xyz, heights=self.heights.array - lowest).resolved(scope)
        if self.kind != "hull":
            if vertices.size:
                raise ModelError('only a "hull" has vertices')
        elif vertices.shape[1:] != (3,):
            raise ModelError(f"a hull needs vertices of shape (n, 3), not {vertices.shape}")
        elif not self.faces:
            centre, vertices, faces = convex_hull(vertices)
            if self.variables:  # Then `geom` moves its origin.
                return replace(self, vertices=vertices + centre, faces=faces)
            xyz = placement.xyz + placement.rotation @ centre
            return replace(self, xyz=xyz, vertices=vertices, faces=faces)
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """It is immutable, and a hull's thousands of faces are slow to copy."""
        return self

    @property
    def parameters(self) -> Iterator[Parameter]:
        """It spares walking a hull's vertices."""
        return within((self.friction, self.size, self.xyz, self.rpy, self.quat_xyzw))

    @property
    def has_time(self) -> bool:
        return has_time(self.friction)

    @property
    def _placement(self) -> Placement:
        return values.placement(*nominal((self.xyz, self.rpy, self.quat_xyzw)))

    @property
    def variables(self) -> ShapeVariables | None:
        """Its pose and size, if they have parameters."""
        size = (*self.size, 0.0, 0.0)[:3] if any(within(self.size)) else ()
        turns = self.rpy or ZERO, self.quat_xyzw or (*ZERO, 1.0)
        found = ShapeVariables(self.xyz, *turns, size, ZERO)
        return found if any(within(found)) else None

    @property
    def geom(self) -> Geom:
        size = values.triple([*np.ravel(nominal(self.size)), 0, 0, 0][:3], "size")
        points, faces = np.reshape(self.vertices, (-1, 3)), self.faces
        placement, variables = self._placement, self.variables
        if variables and faces:
            centre, points, faces = convex_hull(points)
            variables = variables._replace(origin=values.triple(centre, "centre"))
            xyz = values.triple(placement.xyz + placement.rotation @ centre, "xyz")
            placement = replace(placement, xyz=xyz)
        vertices = tuple((x, y, z) for x, y, z in points.tolist())
        surface = vertices, faces, cast(Heights | None, self.heights)
        return Geom(str(self.name), self.body, self.kind, placement, size, *surface, variables)


@dataclass(frozen=True)
class ShapePair(SoftConstraint):
    """Lets two shapes touch whatever the filters say, with numbers of its own.

    `friction` may also have five entries: two sliding, one torsional and two rolling.
    """

    shape0: Name
    shape1: Name
    _: KW_ONLY
    friction: Annotated[Varying, _friction(3, 5)] = _FRICTION
    condim: Condim = 3
    margin: float = 0.0
    gap: Amount = 0.0

    noun = "pair"

    def resolved(self, scope: Scope) -> Self:
        if scope.item(self.shape0, Shape.noun) is scope.item(self.shape1, Shape.noun):
            raise ModelError(f'both shapes are "{self.shape0}"')
        return self


@dataclass(frozen=True)
class NoContact(SceneItem):
    """Turns off collision between two links, except for shapes that a `ShapePair` names."""

    body0: str | Ground
    body1: str | Ground

    noun = "exclusion"

    def resolved(self, scope: Scope) -> Self:
        scope.link(self.body0)
        scope.link(self.body1)
        return self
