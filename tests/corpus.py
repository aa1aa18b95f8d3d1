"""Every URDF of example-robot-data, and gradients of many models. `make corpus` runs this."""

import numpy as np
import pytest

import kinegen as kg
from support import driven_rigs, flexible_rigs, legged, linkages, rigs
from support.mujoco_models import mjcf_text
from support.peers import ROBOTS, Pinocchio, assert_matches_pinocchio

EMPTY = ROBOTS / "ur_description/urdf/ur3.urdf"
(WITHOUT_LEADERS,) = ROBOTS.rglob("alex_psyonic_hands.urdf")
FILES = sorted(set(ROBOTS.rglob("*.urdf")) - {EMPTY})


def test_the_corpus_is_whole():
    assert len(FILES) == 68
    with pytest.raises(kg.ModelError):
        kg.Model.from_urdf(EMPTY)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_file(path, rng):
    free = kg.Model.from_urdf(path, mimic=False)
    robot = kg.build(free)
    q = robot.random_configuration(rng)
    M = Pinocchio(path, robot, q, np.zeros(robot.generalized_count)).mass_matrix()
    is_singular = np.linalg.matrix_rank(M, tol=1e-15 * np.abs(M).max(initial=0)) < len(M)
    assert_matches_pinocchio(path, robot, rng, forward=not is_singular)
    if is_singular:
        with pytest.raises(kg.SolverError, match="singular"):
            robot.forward_dynamics(q, np.zeros(len(M)), np.zeros(len(M)))

    if path == WITHOUT_LEADERS:
        with pytest.raises(kg.ModelError, match="mimic=False"):
            kg.Model.from_urdf(path)
        return
    # Without mimic joints the option changes nothing, so the same robot serves.
    model = kg.Model.from_urdf(path) if any(joint.mimic for joint in free.joints) else free
    report = kg.verify(kg.build(model), model, samples=2)
    assert report.passed, report


DIFFERENTIATED = {
    "items": lambda: rigs.everything(
        variable_inertia=["lower"], variable_placement=["elbow"], friction=True
    ),
    "contacts": legged.one_leg,
    "contacts_and_a_loop": legged.linkage_leg,
    "bricard": linkages.bricard,
    "time": driven_rigs.restless,
    "cables": flexible_rigs.planar_items,
    "pile": lambda: kg.Model.from_mjcf(mjcf_text("pile")),
    "machine": lambda: kg.Model.from_mjcf(mjcf_text("machine")),
}


@pytest.mark.parametrize("name", DIFFERENTIATED)
def test_gradients(name):
    model = DIFFERENTIATED[name]()
    report = kg.verify(kg.build(model, features=["gradients"]), model, samples=2)
    assert report.passed, report
