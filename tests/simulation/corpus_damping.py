"""The default step is stable with the <dynamics> of every URDF in example-robot-data."""

import numpy as np
import pinocchio as pin
import pytest

import kinegen as kg
from kinegen.reference.flexible import FlexibleReference
from kinegen.reference.soft.drives import added_inertias
from kinegen_runtime.package.integrators import DEFAULT_DT
from kinegen_runtime.package.settings import FRICTION_SPEED
from support.peers import ROBOTS

FILES = sorted(path for path in ROBOTS.rglob("*.urdf") if "<dynamics" in path.read_text())
#: RK4 is stable on the negative real axis up to this h λ.
RK4_BOUND = 2.785


def read(path):
    return kg.Model.from_urdf(path, mimic=path.stem != "alex_psyonic_hands")


def stiffest_modes(path, rng, samples=200):
    """The largest h λ at rest, by Pinocchio's M: without the added inertia, and with it."""
    reference, peer = FlexibleReference(read(path)), pin.buildModelFromUrdf(str(path))
    layout, rest, data = reference.layout, np.zeros(reference.dof), peer.createData()
    T, offsets, slopes = np.zeros((peer.nv, len(rest))), np.zeros(peer.nv), np.zeros(peer.nv)
    for joint in layout.joints:
        if (drive := layout.drives.get(joint.child)) and joint.velocity_count == 1:
            k = peer.joints[peer.getJointId(joint.name)].idx_v
            T[k, drive.velocity], offsets[k] = drive.multiplier, drive.offset
            slopes[k] = joint.damping + joint.friction / FRICTION_SPEED
    hD, neutral = DEFAULT_DT * T.T * slopes @ T, np.array(layout.neutral)
    added = np.diag(added_inertias(reference, "rk4", neutral, rest, np.zeros(0), DEFAULT_DT))
    reach = np.full(len(rest), np.pi)
    for joint, _, velocity in reference.joint_slices():
        if joint.type == "prismatic":
            reach[velocity] = min(1, np.abs(joint.limits).max())
    largest = np.zeros(2)
    for _ in range(samples):
        q = pin.integrate(peer, pin.neutral(peer), T @ rng.uniform(-reach, reach) + offsets)
        M = T.T @ pin.crba(peer, data, q) @ T + 1e-14 * np.eye(len(rest))
        rates = [np.linalg.eigvals(np.linalg.solve(x, hD)) for x in (M, M + added)]
        largest = np.maximum(largest, np.abs(rates).max(axis=1))
    return largest


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_the_stiffest_mode_is_stable(path, rng):
    assert stiffest_modes(path, rng)[1] < RK4_BOUND


@pytest.mark.parametrize("name", ["allegro_right_hand", "icub", "tiago_no_hand", "xarm7"])
def test_the_stiffest_robots_lose_energy(name, rng):
    (path,) = (path for path in FILES if path.stem == name)
    robot = kg.build(read(path))
    q, qd = robot.random_configuration(rng), rng.normal(size=robot.generalized_count)
    for method in "auto", "semi_implicit_euler", "implicit":
        run = robot.simulate(q, qd, 2, method=method, record_every=100)
        energy = robot.kinetic_energy(run.q, run.qd) + robot.potential_energy(run.q)
        assert np.diff(energy).max() < 1e-2 * np.ptp(energy)
