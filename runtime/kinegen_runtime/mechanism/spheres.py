"""`Spheres`: obstacles that a call is given, such as a point cloud."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.native.arrays import as_floats
from kinegen_runtime.native.spheres import sorted_spheres
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.sphere_tree import LARGEST, MOST_SPHERES


class Spheres:
    """Spheres that stand still in the world, for `collides`, `distance` and `solve_ik`.

    `centres` has the shape (n, 3), and `radii` is one number or n. They are copied and sorted into
    a bounding volume hierarchy, so make one for each cloud, and use it in many calls and robots.
    """

    def __init__(self, centres: ArrayLike, radii: ArrayLike = 0) -> None:
        # No other thread can change these copies once they are checked.
        points, sizes = as_floats(centres, "centres").copy(), as_floats(radii, "radii").copy()
        points = points.reshape(0, 3) if points.shape == (0,) else points
        if points.ndim != 2 or points.shape[1] != 3:
            raise ValueError(f"centres must have the shape (n, 3), not {points.shape}")
        if sizes.shape not in ((), (len(points),)):
            raise ValueError(f"radii must be one number or {len(points)}, not shape {sizes.shape}")
        if len(points) > MOST_SPHERES:
            raise ValueError(f"{len(points)} spheres are more than the limit of {MOST_SPHERES}")
        if not (is_fine := abs(points) <= LARGEST).all():
            row = is_fine.argmin() // 3
            raise ValueError(
                f"centres[{row}] is {points[row]}, and must be finite and within {LARGEST:g}. "
                "Leave out the points that a sensor did not measure"
            )
        if not np.all((sizes >= 0) & (sizes <= LARGEST)):
            raise ValueError(f"radii must be from 0 to {LARGEST:g}")
        self._count = len(points)
        self._trees = {False: sorted_spheres(points, sizes)}

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<Spheres: {self._count}>"

    def _in_precision(self, is_float32: bool) -> Array:
        if is_float32 not in self._trees:
            self._trees.setdefault(True, self._trees[False].astype(np.float32))
        return self._trees[is_float32]


def checked_spheres(spheres: object) -> Spheres:
    if not isinstance(spheres, Spheres):
        raise TypeError(f"give spheres as kg.Spheres(centres, radii), not {type(spheres).__name__}")
    return spheres
