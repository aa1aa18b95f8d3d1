"""The terms of a whole-body controller, from Pinocchio. The benchmarks use this too."""

import numpy as np
import pinocchio as pin

from support.peers import ANGULAR_FIRST

WORLD_AXES = pin.LOCAL_WORLD_ALIGNED


def pinocchio_terms(model, data, q, v, frames):
    """With the fewest calls, and left in Pinocchio's conventions."""
    pin.computeAllTerms(model, data, q, v)  # It leaves the accelerations that zero qdd gives.
    rows = [
        (
            pin.updateFramePlacement(model, data, frame),
            pin.getFrameVelocity(model, data, frame, WORLD_AXES),
            pin.getFrameJacobian(model, data, frame, WORLD_AXES),
            pin.getFrameClassicalAcceleration(model, data, frame, WORLD_AXES),
        )
        for frame in frames
    ]
    return data.M, data.nle, rows, data.com[0], data.Ag, data.dAg @ v


def converted_terms(peer, links):
    """In the order and the conventions of `whole_body_terms`, for a `peers.Pinocchio`."""
    frames = [peer.frame(link) for link in links]
    M, bias, rows, centre, A, drift = pinocchio_terms(*peer.state, peer.v, frames)
    T, a = peer.T, peer.a(np.zeros(len(peer.qd)))
    M = np.triu(M) + np.triu(M, 1).T
    return (
        T.T @ M @ T,
        T.T @ (bias + M @ a),
        np.array([pose.homogeneous for pose, *_ in rows]),
        np.array([velocity.vector[ANGULAR_FIRST] for _, velocity, _, _ in rows]),
        np.array([J[ANGULAR_FIRST] @ T for _, _, J, _ in rows]),
        np.array([(J @ a + coasting.vector)[ANGULAR_FIRST] for _, _, J, coasting in rows]),
        np.array(centre),
        A[ANGULAR_FIRST] @ T,
        (A @ a + drift)[ANGULAR_FIRST],
    )
