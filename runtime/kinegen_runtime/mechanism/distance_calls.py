"""Runs the kernels of `DistanceMethods` on NumPy's arrays. Their results are all real numbers."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kinegen_runtime.mechanism import calls, mocap_poses
from kinegen_runtime.mechanism.description import Description
from kinegen_runtime.mechanism.spheres import checked_spheres
from kinegen_runtime.native.arguments import Given, Parameters
from kinegen_runtime.native.arrays import as_floats, delivered
from kinegen_runtime.native.core import as_distance


def query(
    robot: Description,
    kernel: str,
    arguments: tuple[ArrayLike, ...],
    mocap: Given,
    parameters: Parameters,
    out: Any,
    spheres: object = None,
) -> Any:
    """One result is a flag. Four are those of a `Distance`, whose pair is made integers."""
    if mocap is not None:
        poses = mocap_poses.flat(calls.manifest(robot), as_floats(mocap, "mocap"))
        robot = calls.with_setting(robot, "mocap", poses)
    if spheres is None:
        results = robot._call(kernel, arguments, parameters)
    else:
        name = f"{kernel}_with_spheres"
        results = robot._call_among(name, arguments, checked_spheres(spheres), parameters)
    if type(results) is not tuple:
        if out is None:
            return results > 0 if results.ndim else bool(results)
        _check(out, results.shape, np.bool_, "out")[...] = results
        return out
    distance, gradient, pair, points = results
    if out is None:
        return as_distance(results)
    if not isinstance(out, tuple | list) or len(out) != len(results):
        raise TypeError(f"out must be a tuple of {len(results)} arrays")
    _check(out[2], pair.shape, np.int_, "the pair in out")
    # That of a single call is a number, so an earlier result has no array for it.
    first = np.empty_like(distance) if isinstance(out[0], float) and not distance.ndim else out[0]
    delivered((distance, gradient, points), (first, out[1], out[3]))
    out[2][...] = pair
    return first if first is out[0] else first.item(), *out[1:]


def _check(out: Any, shape: tuple[int, ...], dtype: type, name: str) -> Any:
    if not (isinstance(out, np.ndarray) and out.dtype == dtype and out.flags.writeable):
        raise TypeError(f"{name} must be a writeable array of {np.dtype(dtype)}")
    if out.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {out.shape}")
    return out
