"""Every URDF of example-robot-data. `make corpus` runs this; it is too slow for `make test`."""

import numpy as np
import pytest

import kinegen as kg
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
