"""A whole-body controller for Go2: it shifts its weight over three feet, and lifts the fourth.

The robot's file comes from the package example-robot-data.
"""

from importlib.metadata import distribution

import numpy as np
from scipy.optimize import nnls

import kinegen as kg

GO2 = "cmeel.prefix/share/example-robot-data/robots/go2_description/urdf/go2.urdf"
FEET = ["FL_foot", "FR_foot", "RL_foot", "RR_foot"]  # The first one is lifted.
#: In seconds: a tick, when the weight has shifted, when the foot is up, and the end.
DT, SHIFTED, LIFTED, END = 1e-3, 0.8, 1.4, 1.7
#: How high the foot goes in metres, and how quickly errors die out in rad/s.
HEIGHT, BANDWIDTH = 0.08, 30
FRICTION = 0.6
#: As columns, the edges of a pyramid well inside the friction cone. Any sum of them pushes.
EDGES = np.array([[1, -1, 0, 0], [0, 0, 1, -1], [0, 0, 0, 0]]) * 0.8 * FRICTION + [[0], [0], [1]]
#: What small forces count beside the balance of the base. It spreads the load over the feet.
THRIFT = 1e-3

model = kg.Model.from_urdf(distribution("example-robot-data").locate_file(GO2), floating_base=True)
for foot in FEET:
    model.add(kg.RigidContact(foot, "point"))
robot = kg.build(model)
mass = robot.total_mass

stance = robot.neutral()
stance[7:] = np.tile([0, 0.8, -1.6], 4)
stance[2] = -robot.forward_kinematics(stance, FEET[0]).translation[2]
footholds = np.array([robot.forward_kinematics(stance, foot).translation for foot in FEET])
centred = robot.center_of_mass(stance)
over_three = np.append(footholds[1:, :2].mean(axis=0), centred[2])


def glide(start: np.ndarray, end: np.ndarray, t: float, duration: float) -> np.ndarray:
    """The position, velocity and acceleration on the way of least jerk."""
    s = np.clip(t / duration, 0, 1)
    part = 10 * s**3 - 15 * s**4 + 6 * s**5
    rate = 30 * (s * (1 - s)) ** 2 / duration
    bend = 60 * s * (1 - s) * (1 - 2 * s) / duration**2
    return np.outer([part, rate, bend], end - start) + np.outer([1, 0, 0], start)


def correction(error: np.ndarray, velocity_error: np.ndarray) -> np.ndarray:
    """The acceleration that takes an error out, critically damped."""
    return BANDWIDTH**2 * error + 2 * BANDWIDTH * velocity_error


def track(plan: np.ndarray, position: np.ndarray, velocity: np.ndarray) -> np.ndarray:
    return plan[2] + correction(plan[0] - position, plan[1] - velocity)


def controller(t: float, q: np.ndarray, qd: np.ndarray, standing: np.ndarray) -> np.ndarray:
    terms = robot.whole_body_terms(q, qd, [*FEET, "base"])
    J, A = terms.jacobians, terms.centroidal_momentum_matrix

    # Eighteen tasks fix qdd: the feet, the trunk's attitude, and the centre of mass.
    feet = np.zeros((4, 3))
    if not standing[0]:
        plan = glide(
            footholds[0], np.add(footholds[0], (0, 0, HEIGHT)), t - SHIFTED, LIFTED - SHIFTED
        )
        feet[0] = track(plan, terms.poses[0].translation, terms.velocities[0, 3:])
    trunk = correction(terms.poses[4].error(kg.Pose())[:3], -terms.velocities[4, :3])
    centre = track(glide(centred, over_three, t, SHIFTED), terms.center_of_mass, A[3:] @ qd / mass)
    rows = np.vstack([*J[:4, 3:], J[4, :3], A[3:]])
    drifts = np.hstack([*terms.drifts[:4, 3:], terms.drifts[4, :3], terms.centroidal_drift[3:]])
    qdd = np.linalg.solve(rows, np.hstack([*feet, trunk, mass * centre]) - drifts)

    # No motor drives the base, so the standing feet must supply its part of the efforts.
    needed = terms.mass_matrix @ qdd + terms.bias
    pushes = np.hstack([foot[3:].T @ EDGES for foot in J[:4][standing]])
    count = pushes.shape[1]
    amounts, _ = nnls(
        np.vstack([pushes[:6], THRIFT * np.eye(count)]), np.append(needed[:6], np.zeros(count))
    )
    efforts = needed - pushes @ amounts
    efforts[:6] = 0
    return efforts


q, qd, states, forces = stance, np.zeros(robot.generalized_count), [], []
for t in np.arange(0, END, DT):
    standing = np.array([t < SHIFTED, True, True, True])
    qdd, wrenches = robot.contact_dynamics(q, qd, controller(t, q, qd, standing), standing)
    qd = qd + DT * qdd
    q = robot.integrate(q, DT * qd)
    states.append(q)
    forces.extend(wrenches[standing, 3:])

moved = np.array([robot.forward_kinematics(states, foot).translation for foot in FEET])
moved -= footholds[:, None]
rise, slip = moved[0, -1, 2], np.linalg.norm(moved[1:], axis=-1).max()
sideways, upward = np.linalg.norm(np.array(forces)[:, :2], axis=1), np.array(forces)[:, 2]
print(f"the foot rises {1000 * rise:.0f} mm, and the others move at most {1000 * slip:.2f} mm")
print(f"they push with {upward.min():.1f} N or more, at a friction of {max(sideways / upward):.2f}")
assert abs(rise - HEIGHT) < 1e-3 and slip < 1e-3
assert (upward > 0).all() and (sideways < FRICTION * upward).all()
