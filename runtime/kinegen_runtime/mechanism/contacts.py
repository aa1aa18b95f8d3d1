"""The methods of a robot for its rigid contacts. `contact_dynamics` is `Core`'s."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.mechanism.description import Description
from kinegen_runtime.native.arguments import Given, Loads, Outs
from kinegen_runtime.native.arrays import as_floats
from kinegen_runtime.package.coordinates import Array


class Contacts(Description):
    """`active` holds a boolean for each of the C `contact_names`, and may differ by row."""

    __slots__ = ()

    def impact(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        active: ArrayLike,
        restitution: ArrayLike = 0,
        *,
        time: ArrayLike = 0,
        out: Outs = None,
    ) -> tuple[Array, Array]:
        """The velocities (G,) after the `active` contacts strike, and the impulses (C, 6).

        Each one's velocity becomes -`restitution` times what it was.
        """
        return self._call("impact", (q, qd, active, _by_row(restitution)), None, None, out, time)

    def contact_dynamics_derivatives(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        forces: ArrayLike,
        active: ArrayLike,
        loads: Loads = None,
        *,
        aux: Given = None,
        time: ArrayLike = 0,
        out: Outs = None,
    ) -> tuple[Array, Array, Array, Array, Array, Array]:
        """Those of qdd by q, qd and the efforts, each (G, G), then the wrenches', (C, 6, G)."""
        arguments = q, qd, forces, active
        return self._call("contact_dynamics_derivatives", arguments, loads, aux, out, time)

    def impact_derivatives(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        active: ArrayLike,
        restitution: ArrayLike = 0,
        *,
        time: ArrayLike = 0,
        out: Outs = None,
    ) -> tuple[Array, Array, Array, Array]:
        """Those of qd after an impact by q and qd, each (G, G), then the impulses', (C, 6, G)."""
        arguments = q, qd, active, _by_row(restitution)
        return self._call("impact_derivatives", arguments, None, None, out, time)


def _by_row(restitution: ArrayLike) -> Array:
    return as_floats(restitution, "restitution")[..., np.newaxis]
