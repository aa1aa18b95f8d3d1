"""The poses of mocap bodies: (..., bodies, 7) to a caller, and one row among the settings."""

from __future__ import annotations

from typing import Any

from kinegen_runtime.errors import listing
from kinegen_runtime.package.manifest import Manifest
from kinegen_runtime.package.settings import POSE_SIZE


def flat(model: Manifest, poses: Any) -> Any:
    """An array of NumPy, JAX or PyTorch, with its last two dimensions checked and joined."""
    count, shape = len(model.mocap_bodies), tuple(poses.shape)
    if shape[-2:] != (count, POSE_SIZE):
        bodies = listing(model.mocap_bodies) or "none"
        raise ValueError(
            f"mocap must have shape (..., {count}, {POSE_SIZE}), not {shape}: a position and a "
            f"quaternion for each mocap body. This robot has {bodies}"
        )
    return poses.reshape((*shape[:-2], count * POSE_SIZE))
