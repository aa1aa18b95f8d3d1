"""Run-time parameters by name, and payloads in terms of them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.coordinates import Array
from kinegen_runtime.errors import suggestion


def updated(names: list[str], current: Array, values: Mapping[str, ArrayLike]) -> Array:
    """All the parameters along the last axis, with leading dimensions if any varies by row."""
    if not isinstance(values, Mapping):
        raise TypeError(f"give the parameters as a dict by name, not {type(values).__name__}")
    columns = dict(zip(names, np.moveaxis(current, -1, 0), strict=True))
    for name, value in values.items():
        if name not in columns:
            hint = suggestion(name, names) or " Mark it with kinegen.Parameter, and build again."
            raise ValueError(f'there is no parameter "{name}".{hint}')
        columns[name] = _finite(name, value)
    # A parameter that is the same in every row does not keep the rows alive.
    kept = [x if name in values else _collapsed(x) for name, x in columns.items()]
    return np.stack(np.broadcast_arrays(*kept), axis=-1) if kept else current


def payload(
    manifest: dict[str, Any], link: int, mass: ArrayLike, com: ArrayLike, inertia: ArrayLike | None
) -> dict[str, Array]:
    """The parameters of a link that carries a payload."""
    target = manifest["targets"][link]
    if not (names := target.get("inertia_parameters")):
        raise ValueError(
            f'the inertia of "{target["name"]}" is compiled in. To change it at run time, '
            f'make the model with variable_inertia=["{target["name"]}"]'
        )
    defaults = manifest["settings"][-len(manifest["parameters"]) :]
    own = np.array([defaults[manifest["parameters"].index(name)] for name in names])
    m, c = _finite("mass", mass)[..., None], _finite("com", com)
    I = np.zeros(3) if inertia is None else _finite("inertia", inertia)
    I = np.diag(I) if I.shape == (3,) else I
    if (m < 0).any() or c.shape[-1:] != (3,) or I.shape[-2:] != (3, 3):
        raise ValueError(
            "a payload has a mass of 0 or more, a com of 3, and a 3x3 inertia or its diagonal"
        )
    if not np.allclose(I, np.swapaxes(I, -1, -2), rtol=1e-9, atol=1e-15):
        raise ValueError("the inertia is not symmetric")

    total, apart = own[0] + m, c - own[1:4]
    share = np.divide(m, total, out=np.zeros_like(total), where=total > 0)
    # Two bodies about their common centre: the parallel-axis term has their reduced mass.
    spread = (apart**2).sum(-1)[..., None, None] * np.eye(3) - apart[..., None] * apart[
        ..., None, :
    ]
    tensor = own[4:] + (I + (own[0] * share)[..., None] * spread)[..., *np.triu_indices(3)]
    parts = (np.moveaxis(part, -1, 0) for part in (total, own[1:4] + share * apart, tensor))
    return dict(zip(names, (entry for part in parts for entry in part), strict=True))


def _finite(name: str, value: ArrayLike) -> Array:
    array = np.asarray(value)
    if array.dtype.kind not in "fiu":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but holds NaN or infinity")
    return array.astype(float)


def _collapsed(values: Array) -> Any:
    return values.flat[0] if values.size and (values == values.flat[0]).all() else values
