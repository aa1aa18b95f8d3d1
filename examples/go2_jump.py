"""A jump of Go2, found by iterative LQR: it pushes off, flies, strikes the ground, and stands.

One build serves all phases, and one batched call differentiates the dynamics of the whole horizon.
The robot's file comes from the package example-robot-data.
"""

import time
from contextlib import suppress
from importlib.metadata import distribution
from typing import NamedTuple

import numpy as np

import kinegen as kg

GO2 = "cmeel.prefix/share/example-robot-data/robots/go2_description/urdf/go2.urdf"
FEET = ["FL_foot", "FR_foot", "RL_foot", "RR_foot"]

model = kg.Model.from_urdf(distribution("example-robot-data").locate_file(GO2), floating_base=True)
for foot in FEET:
    model.add(kg.RigidContact(foot, "point"))
robot = kg.build(model)
G = robot.generalized_count
MOTORS = np.eye(G)[:, 6:]  # None drives the base.

stance = robot.neutral()
stance[7:] = np.tile([0, 0.8, -1.6], 4)
stance[2] = -robot.forward_kinematics(stance, FEET[0]).translation[2]

# The schedule: the steps in which the feet are on the ground.
DT, TAKEOFF, TOUCHDOWN, STEPS = 0.01, 20, 52, 80
knots = np.arange(STEPS)
active = np.tile((knots < TAKEOFF) | (knots >= TOUCHDOWN), (4, 1)).T

# The feet follow an arc of this height, in metres, and come down where they stood.
HEIGHT = 0.15
flown = np.clip((knots - TAKEOFF) / (TOUCHDOWN - TAKEOFF), 0, 1)
footholds = np.array([robot.forward_kinematics(stance, foot).translation for foot in FEET])
arcs = footholds + np.outer(np.sin(np.pi * flown) ** 2, (0, 0, HEIGHT))[:, None]

# A foot's force is to stay this many newtons inside each face of a pyramid in the friction cone.
FRICTION, MARGIN = 0.7, 2
FACES = np.array([[1, 1, FRICTION], [1, -1, FRICTION], [-1, 1, FRICTION], [-1, -1, FRICTION]])

# The cost is the sum of the squared errors, each times its weight.
POSTURE, SPEED, TORQUE = np.repeat([10, 1], [3, G - 3]), 0.05, 0.03
FOOT = np.where(knots == TOUCHDOWN, 1000, 30)[:, None, None]
FINAL = np.repeat([50, 3], G)

# Derivatives are by (q, qd, torques), side by side. These are those of q, qd and the torques.
DQ, DQD, DU = np.split(np.eye(2 * G + 12), [G, 2 * G])
STATE, CONTROL = slice(2 * G), slice(2 * G, None)


class Motion(NamedTuple):
    """The state before each step and after the last, and each step's torques and mean forces."""

    q: np.ndarray
    qd: np.ndarray
    torques: np.ndarray
    forces: np.ndarray


def roll_out(torques: np.ndarray, gains: np.ndarray, around: Motion) -> Motion:
    """By semi-implicit Euler, with feedback on how far the state is from another motion's.

    Each step starts with an impact. At touchdown that stops the feet, and later it takes out drift.
    """
    q, qd, u, forces = motion = Motion(*map(np.copy, around))
    for k in knots:
        away = np.append(robot.difference(around.q[k], q[k]), qd[k] - around.qd[k])
        u[k] = torques[k] + gains[k] @ away
        struck, impulses = robot.impact(q[k], qd[k], active[k])
        qdd, wrenches = robot.contact_dynamics(q[k], struck, MOTORS @ u[k], active[k])
        qd[k + 1] = struck + DT * qdd
        q[k + 1] = robot.integrate(q[k], DT * qd[k + 1])
        forces[k] = (wrenches + impulses / DT)[:, 3:]
    return motion


def step_derivatives(motion: Motion) -> tuple[np.ndarray, np.ndarray]:
    """Those of each step's next state and of its forces, by the chain rule on `roll_out`."""
    q, qd, efforts = motion.q[:-1], motion.qd[:-1], motion.torques @ MOTORS.T
    struck, _ = robot.impact(q, qd, active)
    impact = robot.impact_derivatives(q, qd, active)
    contact = robot.contact_dynamics_derivatives(q, struck, efforts, active)
    d_struck = np.dstack(impact[:2])

    def through_impact(by_q: np.ndarray, by_qd: np.ndarray, by_efforts: np.ndarray) -> np.ndarray:
        by_state = by_qd @ d_struck
        by_state[..., :G] += by_q
        return np.dstack([by_state, by_efforts @ MOTORS])

    def of_forces(of_wrenches: np.ndarray) -> np.ndarray:
        return of_wrenches[:, :, 3:].reshape(STEPS, 12, G)

    d_qd = DT * through_impact(*contact[:3])
    d_qd[..., STATE] += d_struck
    d_forces = through_impact(*map(of_forces, contact[3:]))
    d_forces[..., STATE] += np.dstack([*map(of_forces, impact[2:])]) / DT
    by_q, by_move = robot.integrate_derivatives(q, DT * motion.qd[1:])
    return np.hstack([by_q @ DQ + DT * by_move @ d_qd, d_qd]), d_forces.reshape(STEPS, 4, 3, -1)


def feet(q: np.ndarray) -> np.ndarray:
    return np.stack([robot.forward_kinematics(q, foot).translation for foot in FEET], axis=1)


def shortfalls(forces: np.ndarray) -> np.ndarray:
    return np.minimum(forces @ FACES.T - MARGIN, 0) * active[..., None]


def errors(motion: Motion) -> tuple[np.ndarray, np.ndarray]:
    """With their weights: a row for each step, and those at the end."""
    away = robot.difference(stance, motion.q)
    parts = [
        POSTURE * away[:-1],
        SPEED * motion.qd[:-1],
        TORQUE * motion.torques,
        FOOT * (feet(motion.q[:-1]) - arcs),
        shortfalls(motion.forces),
    ]
    running = np.hstack([part.reshape(STEPS, -1) for part in parts])
    return running, FINAL * np.append(away[-1], motion.qd[-1])


def error_derivatives(motion: Motion, d_forces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    d_away = robot.difference_derivatives(stance, motion.q)[1] @ DQ
    jacobians = np.hstack([robot.jacobian(motion.q[:-1], foot)[:, 3:] for foot in FEET])
    parts = [
        POSTURE[:, None] * d_away[:-1],
        np.broadcast_to(SPEED * DQD, (STEPS, *DQD.shape)),
        np.broadcast_to(TORQUE * DU, (STEPS, *DU.shape)),
        FOOT * jacobians @ DQ,
        (shortfalls(motion.forces) < 0)[..., None] * (FACES @ d_forces),
    ]
    running = np.hstack([part.reshape(STEPS, -1, part.shape[-1]) for part in parts])
    return running, FINAL[:, None] * np.vstack([d_away[-1], DQD])[:, STATE]


def cost(motion: Motion) -> float:
    return sum(np.sum(part**2) for part in errors(motion))


def improve(motion: Motion) -> Motion:
    """One iteration: Riccati's recursion on the Gauss-Newton model, then a line search."""
    F, d_forces = step_derivatives(motion)
    (error, last_error), (J, last_J) = errors(motion), error_derivatives(motion, d_forces)
    slope, curvature = last_J.T @ last_error, last_J.T @ last_J
    changes, gains = np.zeros((STEPS, 12)), np.zeros((STEPS, 12, 2 * G))
    x, u = STATE, CONTROL
    for k in reversed(knots):
        g, H = J[k].T @ error[k] + F[k].T @ slope, J[k].T @ J[k] + F[k].T @ curvature @ F[k]
        softness = np.linalg.inv(H[u, u])
        changes[k], gains[k] = -softness @ g[u], -softness @ H[u, x]
        slope, curvature = g[x] + H[x, u] @ changes[k], H[x, x] + H[x, u] @ gains[k]
        curvature = (curvature + curvature.T) / 2
    so_far = cost(motion)
    for halvings in range(12):
        with suppress(kg.SolverError):  # Too long a step can diverge.
            trial = roll_out(motion.torques + changes / 2**halvings, gains, motion)
            if cost(trial) < so_far:
                return trial
    return motion


# The first guess only keeps its legs bent by springs. It does not jump, so in flight it falls.
q, qd = np.tile(stance, (STEPS + 1, 1)), np.zeros((STEPS + 1, G))
standing = Motion(q, qd, torques=np.zeros((STEPS, 12)), forces=np.zeros((STEPS, 4, 3)))
springs = np.where(active[:, :1, None], 60, 10) * -np.hstack([MOTORS.T, 0.02 * MOTORS.T])
motion, seconds = roll_out(standing.torques, springs, standing), []
for _ in range(50):
    start, earlier = time.perf_counter(), motion
    motion = improve(earlier)
    seconds.append(time.perf_counter() - start)
    if cost(motion) > 0.999 * cost(earlier):
        break

clearance = feet(motion.q)[..., 2].min(axis=1).max()
rise = robot.center_of_mass(motion.q)[:, 2].max() - robot.center_of_mass(stance)[2]
miss = np.linalg.norm(feet(motion.q[TOUCHDOWN:]) - footholds, axis=-1).max()
sideways, upward = np.hypot(*motion.forces[active].T[:2]), motion.forces[active][:, 2]
print(f"{len(seconds)} iterations over {STEPS} steps, {1000 * np.median(seconds):.1f} ms each")
print(
    f"the feet clear {1000 * clearance:.0f} mm, and the centre of mass rises {1000 * rise:.0f} mm"
)
print(f"they land and stay within {1000 * miss:.1f} mm of where they stood")
print(f"they push with {upward.min():.1f} N or more, at a friction of {max(sideways / upward):.2f}")
assert clearance > 0.9 * HEIGHT and rise > 0.1
assert miss < 3e-3 and np.abs(motion.qd[-1]).max() < 0.1
assert (upward > 0).all() and (sideways < FRICTION * upward).all()
assert (np.abs(motion.torques) < robot.effort_limits[6:]).all()
