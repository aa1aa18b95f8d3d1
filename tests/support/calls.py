"""Each array method of `Robot`, with arguments for the hopper."""

import numpy as np
import pytest

SIGNATURES = {
    "integrate": "q dq",
    "difference": "q0 q1",
    "forward_kinematics": "q target",
    "forward_kinematics_all": "q",
    "forward_velocity_kinematics": "q qd target",
    "forward_acceleration_kinematics": "q qd qdd target",
    "jacobian": "q target",
    "jacobian_derivative": "q qd target",
    "mass_matrix": "q",
    "coriolis_matrix": "q qd",
    "velocity_product_forces": "q qd",
    "gravity": "q",
    "passive_forces": "q qd",
    "inverse_dynamics": "q qd qdd",
    "forward_dynamics": "q qd forces",
    "center_of_mass": "q",
    "center_of_mass_jacobian": "q",
    "centroidal_momentum_matrix": "q",
    "kinetic_energy": "q qd",
    "potential_energy": "q",
}
every_method = pytest.mark.parametrize("method", SIGNATURES)


def states(robot, method, rng, lead=()):
    """Random array arguments by name. Quaternions are left unnormalised."""
    sizes = dict.fromkeys(("q", "q0", "q1"), robot.position_count)
    names = [name for name in SIGNATURES[method].split() if name != "target"]
    return {n: rng.normal(size=(*lead, sizes.get(n, robot.generalized_count))) for n in names}


def call(robot, method, arguments, **options):
    target = {"target": "foot"} if "target" in SIGNATURES[method] else {}
    return np.asarray(getattr(robot, method)(**arguments, **target, **options))
