"""The costs that Crocoddyl's FDDP reaches on the benchmark's problems."""

import pytest

from support.exports import need
from support.optimal_control import CROCODDYL, crocoddyl, go2_jump, panda_reach


@pytest.mark.parametrize("problem", [panda_reach, go2_jump])
def test_the_cost_is_crocoddyls(problem):
    need(CROCODDYL)
    solve, described = problem()
    plan = solve()
    with crocoddyl(described) as peer:
        theirs = peer(1e-8 * plan.cost)
    assert plan.converged and theirs["converged"]
    assert plan.cost == pytest.approx(theirs["cost"], rel=1e-3)
