"""Run-time parameters by name, and payloads in terms of them."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.errors import suggestion
from kinegen_runtime.native.arrays import as_floats
from kinegen_runtime.package.abi import Status
from kinegen_runtime.package.coordinates import Array
from kinegen_runtime.package.manifest import Manifest


def updated(current: Mapping[str, ArrayLike], values: Mapping[str, ArrayLike]) -> dict[str, Array]:
    """All the parameters, in order, after checking the new values."""
    if not isinstance(values, Mapping):
        raise TypeError(f"give the parameters as a dict by name, not {type(values).__name__}")
    merged = {name: np.asarray(value, dtype=float) for name, value in current.items()}
    for name, value in values.items():
        if name not in merged:
            hint = suggestion(name, merged) or " Mark it with kinegen.Parameter, and build again."
            raise ValueError(f'there is no parameter "{name}".{hint}')
        merged[name] = _finite(name, value)
    return merged


def refuse_negative(manifest: Manifest, values: Mapping[str, Array]) -> None:
    """A moment that is negative in the model itself has been warned of, and is used as given."""
    own = dict(zip(manifest.parameters, manifest.parameter_values, strict=True))
    for what, names in (
        ("a mass", manifest.masses),
        ("a moment of inertia", manifest.moments),
        ("a shape's size", manifest.scene.size_parameters if manifest.scene else ()),
    ):
        for name in names:
            if name in values and own[name] >= 0 and (values[name] < 0).any():
                raise ValueError(f'the parameter "{name}" is {what}, and cannot be negative')


def stacked(values: Mapping[str, Array]) -> Array:
    """The parameters along the last axis, after the dimensions of those that vary by row."""
    try:
        return np.stack(np.broadcast_arrays(*values.values()), axis=-1)
    except ValueError:
        shapes = ", ".join(f"{name} {x.shape}" for name, x in values.items() if x.ndim)
        raise ValueError(f"the parameters' rows do not broadcast: {shapes}") from None


def payload(
    manifest: Manifest, link: int, mass: ArrayLike, com: ArrayLike, inertia: ArrayLike | None
) -> dict[str, Array]:
    """The parameters of a link that carries a payload."""
    target = manifest.targets[link]
    if not (names := target.inertia_parameters):
        raise ValueError(
            f'the inertia of "{target.name}" is compiled in. To change it at run time, '
            f'make the model with variable_inertia=["{target.name}"]'
        )
    own = np.array([manifest.parameter_values[manifest.parameters.index(name)] for name in names])
    m, c = _finite("mass", mass)[..., None], _finite("com", com)
    I = np.zeros(3) if inertia is None else _finite("inertia", inertia)
    I = np.diag(I) if I.shape == (3,) else I
    if (m < 0).any() or c.shape[-1:] != (3,) or I.shape[-2:] != (3, 3):
        raise ValueError(
            "a payload has a mass of 0 or more, a com of 3, and a 3x3 inertia or its diagonal"
        )
    if not np.allclose(I, np.swapaxes(I, -1, -2), rtol=1e-9, atol=1e-15):
        raise ValueError("the inertia is not symmetric")
    moments = np.linalg.eigvalsh(I)
    if (moments[..., 0] < -1e-9 * moments[..., 2]).any():
        raise ValueError("the inertia has a negative principal moment")

    total, apart = own[0] + m, c - own[1:4]
    share = np.divide(m, total, out=np.zeros_like(total), where=total > 0)
    # Two bodies about their common centre: the parallel-axis term has their reduced mass.
    outer = apart[..., :, None] * apart[..., None, :]
    spread = (apart**2).sum(-1)[..., None, None] * np.eye(3) - outer
    tensor = own[4:] + (I + (own[0] * share)[..., None] * spread)[..., *np.triu_indices(3)]
    parts = (np.moveaxis(part, -1, 0) for part in (total, own[1:4] + share * apart, tensor))
    return dict(zip(names, (entry for part in parts for entry in part), strict=True))


def _finite(name: str, value: ArrayLike) -> Array:
    if (dtype := np.asarray(value).dtype).kind not in "fiu":
        raise TypeError(f"{name} must hold real numbers, not {dtype}")
    array = as_floats(value, name).copy()
    if not np.isfinite(array).all():
        raise Status.NOT_FINITE.error(name)
    return array
